"""The syntax of a .cfg file: [sections] of key=value lines."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from sightd.core import limits
from sightd.core.errors import ModelError, excerpt
from sightd.graph.numbers import parse_number


@dataclass(frozen=True)
class Section:
    kind: str
    path: Path
    line: int
    values: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The text and the line number of each key."""

    def error(self, problem: str, key: str = "") -> ModelError:
        line = self.values[key][1] if key in self.values else self.line
        return ModelError(f"{self.path}:{line}: [{self.kind}] {problem}")

    def text(self, key: str, default: str) -> str:
        return self.values[key][0] if key in self.values else default

    def numbers(self, key: str) -> list[int | float]:
        if key not in self.values:
            raise self.error(f"needs {key}=")
        items = [parse_number(item) for item in self.text(key, "").removesuffix(",").split(",")]
        if None in items:
            raise self.error(f"{key}={excerpt(self.text(key, ''))} holds something that is not a number", key)
        return [item for item in items if item is not None]

    def number(self, key: str, default: int | float) -> int | float:
        value, *more = self.numbers(key) if key in self.values else [default]
        if more:
            raise self.error(f"{key}={self.text(key, '')} must be one number; for a decimal comma write a point", key)
        return value

    def integer(self, key: str, default: int, low: int, high: int) -> int:
        value = self.number(key, default)
        if value != int(value) or not low <= value <= high:
            raise self.error(f"{key}={value} must be a whole number from {low:,} to {high:,}", key)
        return int(value)


def parse_cfg(text: str, path: Path) -> list[Section]:
    sections: list[Section] = []
    for number, written in enumerate(text.split("\n"), 1):
        line = "".join(re.split("[#;]", written, maxsplit=1)[0].split())
        if not line:
            continue
        key, equals, value = line.partition("=")
        if header := re.fullmatch(r"\[(\w{1,40})\]", line):
            sections.append(Section(header[1], path, number))
        elif sections and key and equals:
            if sections[-1].values.setdefault(key, (value, number))[0] != value and len(sections) > 1:
                first = sections[-1].values[key][1]
                raise ModelError(f"{path}:{number}: {excerpt(key)} has another value on line {first}; keep one")
        else:
            raise ModelError(
                f"{path}:{number}: expected {'key=value or a [section]' if sections else '[net]'}, found "
                f"{excerpt(written.strip())}; if this is text from a web page, download the raw file"
            )
        if len(sections) > limits.MAX_LAYERS:
            raise ModelError(f"{path}:{number}: more than the limit of {limits.MAX_LAYERS:,} layers")
    if len(sections) < 2 or sections[0].kind not in ("net", "network"):
        raise ModelError(f"{path}: not a darknet graph: it must start with [net], and have layers after it")
    return sections
