"""Refuses a choice of events that nothing can match, since that would look like a quiet scene."""

from collections.abc import Collection

from sightd.core.errors import excerpt, suggest
from sightd.plugins.registry import STAGES

_LASTING = ("start", "update", "end")
_PHASES_BY_KIND = {"visit": _LASTING, "zone": _LASTING, "loiter": _LASTING, "line": ("instant",)}
_KINDS_BY_PLACE = {"zones": ("zone", "loiter"), "lines": ("line",)}

_Names = Collection[str] | None


def check_reach(kinds: _Names, phases: _Names, **places: _Names) -> None:
    """A plugin's kind may have any name, phase and place."""
    unknown = [kind for kind in kinds or () if kind not in _PHASES_BY_KIND]
    if unknown and not STAGES.has_outsiders():
        raise ValueError(f"kinds: unknown kind {excerpt(unknown[0])}; {suggest(unknown[0], _PHASES_BY_KIND)}")
    scopes = {key: _KINDS_BY_PLACE[key] for key, names in places.items() if names}
    if not unknown:
        for key, possible in scopes.items():
            if not (chosen := [kind for kind in possible if kinds is None or kind in kinds]):
                raise ValueError(f'{key}: "kinds" leaves out all their events; add "{possible[0]}" to it')
            _check_phases(key, phases, chosen[0])
    for kind in kinds or ():
        if kind in unknown:
            continue
        if scopes and not any(kind in possible for possible in scopes.values()):
            raise ValueError(f'kinds: "{next(iter(scopes))}" leaves out every "{kind}" event; take one of the two out')
        _check_phases("kinds", phases, kind)


def _check_phases(key: str, phases: _Names, kind: str) -> None:
    possible = _PHASES_BY_KIND[kind]
    if phases and not any(phase in phases for phase in possible):
        raise ValueError(f'{key}: "phases" leaves out every "{kind}" event; add "{possible[0]}" to it')
