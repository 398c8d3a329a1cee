"""Reads JSON, and takes values from it with errors that say where in the file they are."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sightd.core.errors import SightdError, excerpt, printable
from sightd.core.files import read_text
from sightd.models.evaluation.method import MAX_JSON_BYTES


@dataclass(frozen=True)
class JsonObject:
    """A JSON object. `place` names the file and the path to the object."""

    values: dict[str, Any]
    place: str

    def has(self, key: str) -> bool:
        return self.values.get(key) not in (None, "", [])

    def wrong(self, key: str, expected: str) -> SightdError:
        if key not in self.values:
            return SightdError(f'{self.place}: "{key}" is missing')
        value = self.values[key]
        found = excerpt(value) if isinstance(value, str) else printable(f"{value!r:.60}")
        return SightdError(f'{self.place}: "{key}" must be {expected}, not {found}')

    def text(self, key: str) -> str:
        """Tools disagree on whether an id or a name such as 7 is a number or text."""
        value = self.values.get(key)
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        if isinstance(value, str | int):
            return str(value)
        raise self.wrong(key, "text or a whole number")

    def number(self, key: str) -> float:
        if (number := _finite(self.values.get(key))) is None:
            raise self.wrong(key, "a number")
        return number

    def four_numbers(self, key: str, meaning: str) -> tuple[float, float, float, float]:
        value = self.values.get(key)
        match list(map(_finite, value)) if isinstance(value, list) else None:
            case [float(first), float(second), float(third), float(fourth)]:
                return first, second, third, fourth
        raise self.wrong(key, meaning)

    def objects(self, key: str) -> list["JsonObject"]:
        items = self.values.get(key)
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise self.wrong(key, "a list of objects")
        return [JsonObject(item, f"{self.place}: {key}[{index}]") for index, item in enumerate(items)]


def read_json(path: Path, meaning: str) -> JsonObject:
    """`meaning` says what the file should be, for when it is something else."""
    try:
        values = json.loads(read_text(path, MAX_JSON_BYTES, SightdError))
    except json.JSONDecodeError as cause:
        problem = f"not valid JSON at column {cause.colno} ({cause.msg})"
        raise SightdError(f"{path}:{cause.lineno}: {problem}; expected {meaning}") from None
    except (ValueError, RecursionError):
        raise SightdError(f"{path} is nested too deeply or holds too long a number; expected {meaning}") from None
    if not isinstance(values, dict):
        raise SightdError(f"{path} holds no JSON object; expected {meaning}")
    return JsonObject(values, str(path))


def _finite(value: Any) -> float | None:
    try:
        return number if math.isfinite(number := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None
