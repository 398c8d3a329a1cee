"""Finds backends and plugins by entry point. One is imported only when it is named."""

import functools
import os
import pkgutil
import re
import shlex
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar, cast

from sightd.core.errors import LoadError, SightdError, excerpt, printable, suggest
from sightd.core.secret import without_secrets

T = TypeVar("T")

_GROUPS = tuple(f"sightd.{kind}" for kind in ("backends", "heads", "outputs", "runtimes", "sources", "stages"))


class PluginEntry(NamedTuple):
    group: str
    name: str
    target: str
    """As in `package.module:Class`, without the extras that an entry point may list."""
    package: str


_entries_by_path: dict[tuple[str, ...], list[PluginEntry]] = {}


def installed_plugins() -> list[PluginEntry]:
    """Searches the import path once."""
    if (path := tuple(sys.path)) not in _entries_by_path:
        from importlib.metadata import entry_points

        found, name_of = entry_points(), functools.cache(lambda package: package.name)
        _entries_by_path[path] = [
            PluginEntry(group, entry.name, re.sub(r"\s*\[.*|\s*(:)\s*", r"\1", entry.value), name_of(entry.dist))
            for group in _GROUPS
            for entry in found.select(group=group)
        ]
    return _entries_by_path[path]


def set_installed_plugins(entries: list[PluginEntry]) -> None:
    """A worker is told what the supervisor found, which spares it the search and the memory of `importlib.metadata`."""
    _entries_by_path[tuple(sys.path)] = entries


def describe_fault(cause: BaseException) -> str:
    """Describes a plugin's or a library's exception on one line, without secrets, since it may quote a URL."""
    text = printable(without_secrets(str(cause)), " ")[:300]
    return f"{type(cause).__name__}: {text}" if text else type(cause).__name__


def place_fault(cause: BaseException) -> str:
    """Describes an exception and the line that raised it, for where no traceback is logged."""
    frame = traceback.extract_tb(cause.__traceback__)[-1]
    # These errors name their own line, or have none in the plugin.
    if isinstance(cause, SyntaxError) or "importlib" in frame.filename:
        return describe_fault(cause)
    return f"{describe_fault(cause)}, at {os.path.basename(frame.filename)}:{frame.lineno}"


def blame_package(cause: BaseException) -> str | None:
    """Describes in one line an exception from another package's plugin. Returns None for any other exception."""
    packages = {re.split("[.:]", entry.target)[0]: entry.package for entry in installed_plugins()}
    modules = (frame.f_globals.get("__name__", "").split(".")[0] for frame, _ in traceback.walk_tb(cause.__traceback__))
    culprit = next((packages[module] for module in modules if module in packages and module != "sightd"), None)
    return culprit and f"a plugin of the package {culprit} raised {place_fault(cause)}"


class Registry(Generic[T]):
    """The plugins of one entry point group.

    `problems` says what a class lacks to be such a plugin. `extras` names the extra that a built-in plugin needs.
    """

    def __init__(
        self,
        group: str,
        noun: str,
        problems: Callable[[Any], Iterable[str]] = lambda _: (),
        extras: Mapping[str, str] | None = None,
    ) -> None:
        self._extras = extras or {}
        self._group = group
        self._noun = noun
        self._problems = problems

    @functools.cached_property
    def _entries(self) -> dict[str, list[PluginEntry]]:
        entries: dict[str, list[PluginEntry]] = {}
        for entry in installed_plugins():
            if entry.group == self._group:
                entries.setdefault(entry.name, []).append(entry)
        return entries

    def names(self) -> list[str]:
        return sorted(self._entries)

    def has_outsiders(self) -> bool:
        """Says whether any of these plugins comes from another package."""
        return any(entry.package != "sightd" for entries in self._entries.values() for entry in entries)

    def load(self, name: str) -> T:
        if name not in self._entries:
            raise self._error(f"unknown {self._noun} {excerpt(name)}; {suggest(name, self._entries)}")
        entries, title = self._entries[name], f'the {self._noun} "{name}"'
        if len({entry.target for entry in entries}) > 1:
            # Refuse, since which one came first would depend on the order of a folder's files.
            packages = " and ".join(sorted(entry.package for entry in entries))
            raise self._error(f"{title} is offered by the packages {packages}; keep only one")
        entry = entries[0]
        try:
            plugin = pkgutil.resolve_name(entry.target)
        except (Exception, SystemExit) as cause:
            if isinstance(cause, ImportError) and name in self._extras:
                command = shlex.join([sys.executable, "-m", "pip", "install", f"sightd[{self._extras[name]}]"])
                raise self._error(f"{title} lacks a library ({cause}); install it with: {command}") from cause
            origin = f"{entry.target} in the package {entry.package}"
            problem = cause if isinstance(cause, ImportError) else place_fault(cause)
            raise self._error(f"{title} cannot be imported: {problem} ({origin})") from cause
        if problems := list(self._problems(plugin)) if callable(plugin) else ["its entry point must name a class"]:
            raise self._error(f"{title} of the package {entry.package} cannot be used: {'; '.join(problems)}")
        return cast(T, plugin)

    def explain(self, cause: Exception) -> str:
        """Describes in one line an exception that one of these plugins raised."""
        return str(cause) if isinstance(cause, SightdError) else f"the {self._noun} raised {place_fault(cause)}"

    def _error(self, text: str) -> LoadError:
        return LoadError(text, setting=self._noun)
