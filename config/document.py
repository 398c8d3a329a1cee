"""Fills dataclasses from a YAML file, and collects every problem with its line."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from sightd.config.hints import hint_for_key, hint_for_version
from sightd.config.secret_reader import read_secret
from sightd.config.shape_reader import SHAPE_TYPES, ShapeError, read_shape
from sightd.config.tree import SAVED_LINE, SAVED_PLACE, Entry, read_tree
from sightd.core.errors import ConfigError, LoadError, SightdError, excerpt
from sightd.core.registry import place_fault
from sightd.core.secret import Secret, Url

T = TypeVar("T")

FORMAT_VERSION = 1
_MAX_PROBLEMS = 50


class Document:
    """A YAML file, and the problems found in it so far."""

    def __init__(self, path: Path, root: Entry | None = None) -> None:
        self.path = path
        self.folder = path.absolute().parent
        self.root = root or read_tree(path)
        self._problems: list[tuple[int, str]] = []
        stated = self.root.value.get("version") if isinstance(self.root.value, dict) else None
        if stated and stated.value != str(FORMAT_VERSION):
            self.report(stated, f"this sightd reads version {FORMAT_VERSION}; {hint_for_version(str(stated.value))}")
            self.raise_problems()

    def place(self, entry: Entry) -> str:
        source = SAVED_PLACE if entry.line == SAVED_LINE else f"{self.path}:{entry.line}"
        return f"{source}{': ' + entry.name if entry.name else ''}"

    def report(self, entry: Entry, problem: str) -> None:
        text = f"{self.place(entry)}: {problem}"
        if (entry.line, text) not in self._problems:
            self._problems.append((entry.line, text))
        if len(self._problems) >= _MAX_PROBLEMS:
            self.raise_problems()

    @contextlib.contextmanager
    def blame(self, entry: Entry, settings: dict[str, Entry] | None = None) -> Iterator[None]:
        """Catches a `SightdError` and reports it at `entry`, or at the entry in `settings` that the error names."""
        try:
            yield
        except LoadError as error:
            self.report((settings or {}).get(error.setting, entry), str(error))
        except SightdError as error:
            self.report(entry, str(error))

    def raise_problems(self) -> None:
        if self._problems:
            raise ConfigError("\n".join(text for _, text in sorted(self._problems, key=lambda problem: problem[0])))

    def mapping(self, entry: Entry) -> dict[str, Entry]:
        """Returns a mapping's entries, and reports any other value. A key with no value counts as empty."""
        if isinstance(entry.value, dict):
            return entry.value
        if entry.value is not None:
            no_space = isinstance(entry.value, str) and re.match(r"[\w-]+:[^\s/]", entry.value)
            advice = "; put a space after each colon" if no_space else ""
            self.report(entry, f'expected keys with values, as in "key: value", not {_kind(entry)}{advice}')
        return {}

    def check_keys(self, entry: Entry, *schemas: type, also: Iterable[str] = ()) -> None:
        known = [*also, *(field.name for schema in schemas for field in dataclasses.fields(schema))]
        for key, value in self.mapping(entry).items():
            if key not in known:
                self.report(value, f"unknown key; {hint_for_key(key, known)}")

    def read(self, entry: Entry, schema: type[T]) -> T | None:
        """Fills a dataclass from a mapping, ignoring other keys. Returns None after reporting a problem."""
        try:
            mapping, hints = self.mapping(entry), get_type_hints(schema, include_extras=True)
        except NameError as cause:
            self.report(entry, f"the plugin's options have a type that cannot be found: {cause}")
            return None
        if isinstance(entry.value, str | list):
            return None
        values: dict[str, Any] = {}
        is_valid = True
        for field in dataclasses.fields(schema):  # type: ignore[arg-type]
            if field.name in mapping:
                try:
                    values[field.name] = self._convert(mapping[field.name], hints[field.name])
                except ValidationError as error:
                    self.report(*_explain(mapping[field.name], error))
                    is_valid = False
                except ConfigError as error:
                    self.report(error.entry if isinstance(error, ShapeError) else mapping[field.name], str(error))
                    is_valid = False
                except PydanticUserError:
                    self.report(mapping[field.name], "the plugin gives this option a type that YAML cannot fill")
                    is_valid = False
            elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
                self.report(entry, f'"{field.name}" is missing')
                is_valid = False
        try:
            return schema(**values) if is_valid else None
        except (ValueError, SightdError) as error:
            # A schema's own check may start its text with the key at fault.
            key, _, problem = str(error).partition(": ")
            self.report(*((mapping[key], problem) if key in mapping else (entry, str(error))))
        except Exception as cause:
            self.report(entry, f"the plugin's options raised {place_fault(cause)}")
        return None

    def _convert(self, entry: Entry, hint: Any) -> Any:
        if hint in (Secret, Secret | None):
            return read_secret(entry, self.folder)
        if hint == tuple[Secret, ...]:
            return tuple(read_secret(item, self.folder) for item in entry.as_list())
        if hint in SHAPE_TYPES:
            return read_shape(entry, hint)
        adapter = TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False))
        try:
            value = adapter.validate_python(entry.plain())
        except ValidationError as error:
            if not isinstance(entry.value, str) or not any(detail["type"] == "tuple_type" for detail in error.errors()):
                raise
            # A list may be given as its only item, and a size as 640x480.
            size = re.fullmatch(r"(\d+) ?[xX\u00d7] ?(\d+)", entry.value)
            value = adapter.validate_python(size.groups() if size else [entry.value])
        if type(value) is str and "://" in value:
            return Url(value)
        return self.folder / os.path.expanduser(value) if isinstance(value, Path) else value


def _kind(entry: Entry) -> str:
    if isinstance(entry.value, str):
        return "text"
    return "nothing" if entry.value is None else "a list" if isinstance(entry.value, list) else "keys with values"


def _explain(entry: Entry, error: ValidationError) -> tuple[Entry, str]:
    """Turns pydantic's error into the innermost entry at fault and a message about it."""
    details = error.errors()
    deepest = max(details, key=lambda detail: sum(isinstance(part, int) for part in detail["loc"]))
    for part in deepest["loc"]:
        if isinstance(part, int) and isinstance(entry.value, list) and part < len(entry.value):
            entry, details = entry.value[part], [deepest]
    expected = " or ".join(dict.fromkeys(_expectation(detail["type"], detail["msg"]) for detail in details))
    # Text in place of keys is a whole "key: value", such as a header with its secret.
    is_shown = not any(detail["type"] == "dict_type" for detail in details)
    found = excerpt(entry.value) if isinstance(entry.value, str) and is_shown else _kind(entry)
    if isinstance(entry.value, list):
        found += f" of {len(entry.value)}"
    advice = "; for a decimal comma write a point" if re.fullmatch(r'"\d+,\d+"', found) else ""
    return entry, f"expected {expected}, found {found}{advice}"


def _expectation(kind: str, text: str) -> str:
    plain = {
        "bool": "true or false",
        "int": "a whole number",
        "float": "a number",
        "finite": "a finite number",
        "string": "text",
        "path": "a path",
        "tuple": "a list",
        "dict": "keys with values",
        "missing": "a longer list, such as [width, height]",
    }
    if (family := kind.split("_")[0]) in plain:
        return plain[family]
    text = re.sub(r"^\w+ should have (.*?) after validation.*", r"a list of \1", text.removeprefix("Input should be "))
    return f"a number {text}" if family in ("greater", "less") else text
