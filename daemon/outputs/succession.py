"""Decides which output takes over from which, at a reload and after a restart."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Self, TypeVar

from sightd.config.schema import Plugin
from sightd.core.secret import Secret

New = TypeVar("New")
Old = TypeVar("Old")


@dataclass(frozen=True)
class Identity:
    """It is saved in the state, so it has only digests of what may be secret."""

    kind: str
    place: str
    options: Mapping[str, str]

    @classmethod
    def of(cls, plugin: Plugin, place: str) -> Self:
        names = [field.name for field in fields(plugin.options)] if is_dataclass(plugin.options) else []
        return cls(plugin.name, _digest(place), {name: _digest(getattr(plugin.options, name)) for name in names})

    def count_differences(self, other: Self) -> int:
        return sum(digest != other.options.get(name) for name, digest in self.options.items())


def find_predecessors(
    added: Mapping[New, Identity], leaving: Mapping[Old, Identity], kinds_before: Collection[str]
) -> dict[New, Old]:
    """An output succeeds the one of its kind in the same place, or the only one of its kind that there was."""
    found: dict[New, Old] = {}
    kinds_added = [identity.kind for identity in added.values()]
    pairs = [(new, old) for new in added for old in leaving if added[new].kind == leaving[old].kind]
    # Webhooks to one server share a place, and each must get its own queue: the most alike are paired first.
    for new, old in sorted(pairs, key=lambda pair: added[pair[0]].count_differences(leaving[pair[1]])):
        is_only = all(list(kinds).count(added[new].kind) == 1 for kinds in (kinds_added, kinds_before))
        if new not in found and old not in found.values() and (is_only or added[new].place == leaving[old].place):
            found[new] = old
    return found


def _digest(value: object) -> str:
    text = json.dumps(
        value, skipkeys=True, default=lambda part: part.reveal() if isinstance(part, Secret) else repr(part)
    )
    return hashlib.sha256(text.encode()).hexdigest()[:8]
