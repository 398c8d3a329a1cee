"""Reads Frigate's configuration, and remembers which of its keys were used."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from sightd.config.tree import Entry, read_tree
from sightd.core.errors import ConfigError

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass
class _File:
    path: Path
    root: Entry
    used: set[int] = field(default_factory=set)
    opened: set[int] = field(default_factory=set)
    """Both hold the ids of entries."""
    reasons: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Setting:
    """A place in the configuration, which need not exist. A camera's setting has the global one behind it."""

    _file: _File
    _entries: tuple[Entry, ...]

    @classmethod
    def read(cls, path: Path) -> "Setting":
        root = read_tree(path)
        return cls(_File(path, root), (root,))

    def __bool__(self) -> bool:
        return any(entry.value for entry in self._entries)

    def __getitem__(self, key: str) -> "Setting":
        self._file.opened.update(map(id, self._entries))
        return Setting(self._file, tuple(child for entry in self._entries if (child := entry.get(key))))

    def inheriting(self, other: "Setting") -> "Setting":
        return Setting(self._file, self._entries + other._entries)

    @property
    def is_mapping(self) -> bool:
        return bool(self._entries) and isinstance(self._entries[0].value, dict)

    def children(self) -> dict[str, "Setting"]:
        return {key: self[key] for entry in self._entries for key in entry.as_dict()}

    def as_list(self) -> list["Setting"]:
        """The items of a list. Any other value counts as a list of one."""
        self._file.used.update(map(id, self._entries))
        if not self._entries or self._entries[0].value is None:
            return []
        return [Setting(self._file, (item,)) for item in self._entries[0].as_list()]

    def value(self, kind: type, default: Any = None) -> Any:
        self._file.used.update(map(id, self._entries))
        if not self._entries or self._entries[0].value is None:
            return default
        try:
            return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python(self._entries[0].plain())
        except ValidationError:
            raise self.error(f"expected {_KINDS[kind]}") from None

    def texts(self) -> list[str]:
        return [item.value(str, "") for item in self.as_list()]

    def error(self, problem: str) -> ConfigError:
        entry = self._entries[0] if self._entries else self._file.root
        return ConfigError(": ".join(filter(None, (f"{self._file.path}:{entry.line}", entry.name, problem))))

    def leave_out(self, reason: str) -> None:
        """Gives the reason that `left_out` lists this setting with."""
        if self._entries:
            entry = self._entries[0]
            self._file.reasons[id(entry)] = f"{entry.name} (line {entry.line}): {reason}"
            self._file.used.update(map(id, self._entries))

    def left_out(self) -> list[str]:
        """What was given a reason, and then every key that was not used."""
        unused = ", ".join(self._unused(self._file.root))
        return [*self._file.reasons.values(), *([f"not converted: {unused}"] if unused else [])]

    def _unused(self, parent: Entry) -> Iterator[str]:
        for entry in parent.as_dict().values():
            if id(entry) in self._file.used or not entry.value:
                continue
            yield from self._unused(entry) if id(entry) in self._file.opened and entry.as_dict() else [entry.name]
