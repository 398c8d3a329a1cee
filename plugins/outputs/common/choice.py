"""Choosing events by their kind, phase and place."""

from collections.abc import Collection

from sightd.core.errors import excerpt, suggest
from sightd.core.messages import Message
from sightd.plugins.registry import STAGES

_LASTING = ("start", "update", "end")
_PHASES_BY_KIND = {"visit": _LASTING, "zone": _LASTING, "loiter": _LASTING, "line": ("instant",)}
_KINDS_BY_PLACE = {"zones": ("zone", "loiter"), "lines": ("line",)}

Choice = Collection[str] | None
"""None stands for all."""


def is_chosen(event: Message, kinds: Choice, zones: Choice, lines: Choice) -> bool:
    is_in_place = not (zones or lines) or event.get("zone") in (zones or ()) or event.get("line") in (lines or ())
    return is_in_place and (kinds is None or event["kind"] in kinds)


def check_choice(kinds: Choice, phases: Choice, zones: Choice, lines: Choice) -> None:
    """Raises `ValueError` for a choice that no event can match, since that would look like a quiet scene."""
    unknown = [kind for kind in kinds or () if kind not in _PHASES_BY_KIND]
    if unknown and not STAGES.has_outsiders():
        raise ValueError(f"kinds: unknown kind {excerpt(unknown[0])}; {suggest(unknown[0], _PHASES_BY_KIND)}")
    places = {key: _KINDS_BY_PLACE[key] for key, names in (("zones", zones), ("lines", lines)) if names}
    # A plugin's kind may have any phase and place.
    for key, possible in () if unknown else places.items():
        if kinds and set(kinds).isdisjoint(possible):
            raise ValueError(f'{key}: "kinds" leaves out all their events; add "{possible[0]}" to it')
        _check_phases(phases, key, possible[0])
    for kind in (kind for kind in kinds or () if kind not in unknown):
        if places and not any(kind in possible for possible in places.values()):
            raise ValueError(f'kinds: "{min(places)}" leaves out every "{kind}" event; take one of the two out')
        _check_phases(phases, "kinds", kind)


def _check_phases(phases: Choice, key: str, kind: str) -> None:
    possible = _PHASES_BY_KIND[kind]
    if phases and set(phases).isdisjoint(possible):
        raise ValueError(f'{key}: "phases" leaves out every "{kind}" event; add "{possible[0]}" to it')
