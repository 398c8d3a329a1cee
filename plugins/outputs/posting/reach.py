"""Refuses a choice of events that nothing can match, since that would look like a quiet scene."""

import difflib
from collections.abc import Collection

from sightd.core.errors import excerpt

_LASTING = ("start", "update", "end")
_PHASES_BY_KIND = {"visit": _LASTING, "zone": _LASTING, "loiter": _LASTING, "line": ("instant",)}
_KINDS_BY_PLACE = {"zones": ("zone", "loiter"), "lines": ("line",)}
_SLIP = 0.8

_Names = Collection[str] | None


def check_reach(kinds: _Names, phases: _Names, **places: _Names) -> None:
    """A kind that is a plugin's may have any phase and place."""
    own = [kind for kind in kinds or () if kind not in _PHASES_BY_KIND]
    for kind in own:
        if meant := difflib.get_close_matches(kind.lower(), _PHASES_BY_KIND, n=1, cutoff=_SLIP):
            raise ValueError(f'kinds: unknown kind {excerpt(kind)}; did you mean "{meant[0]}"?')
    if own:
        return
    scopes = {key: _KINDS_BY_PLACE[key] for key, names in places.items() if names} or {"kinds": tuple(_PHASES_BY_KIND)}
    for key, possible in scopes.items():
        if not (chosen := [kind for kind in possible if kinds is None or kind in kinds]):
            raise ValueError(f'{key}: "kinds" leaves out all their events; add "{possible[0]}" to it')
        if phases and not any(phase in phases for kind in chosen for phase in _PHASES_BY_KIND[kind]):
            raise ValueError(
                f'{key}: "phases" leaves out all their events; add "{_PHASES_BY_KIND[chosen[0]][0]}" to it'
            )
