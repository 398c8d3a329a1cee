"""Finds backends and plugins by entry point. One is imported only when it is named."""

import functools
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar, cast

from sightd.core.errors import SightdError, excerpt, suggest

T = TypeVar("T")


class Registry(Generic[T]):
    def __init__(self, group: str, noun: str) -> None:
        self._group = group
        self._noun = noun

    @functools.cached_property
    def _entries(self) -> dict[str, EntryPoint]:
        return {entry.name: entry for entry in entry_points(group=self._group)}

    def names(self) -> list[str]:
        return sorted(self._entries)

    def load(self, name: str) -> T:
        if name not in self._entries:
            raise SightdError(f"unknown {self._noun} {excerpt(name)}; {suggest(name, self._entries)}")
        try:
            return cast(T, self._entries[name].load())
        except ImportError as cause:
            raise SightdError(f'the {self._noun} "{name}" cannot be imported: {cause}') from None
