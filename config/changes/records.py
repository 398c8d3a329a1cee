"""One changed setting, and which settings can be changed."""

import math
from dataclasses import dataclass, fields
from typing import Any

from sightd.core.errors import SightdError, excerpt
from sightd.core.rules import Line, Zone

Setting = tuple[str, ...]
"""The keys that lead to it from its camera."""

MASKS: Setting = ("pipeline", "motion", "masks")
PLACE_KEYS = {"zones": [key.name for key in fields(Zone)], "lines": [key.name for key in fields(Line)]}
_MAX_DEPTH = 4


@dataclass(frozen=True, eq=False)
class Change:
    camera: str
    setting: Setting
    value: Any
    """As JSON holds it. None takes the setting away."""
    was: Any
    """What the YAML said at the time, in the form of `comparable`. Once it says something else, the change lapses."""

    def __post_init__(self) -> None:
        check_setting(self.setting)
        check_value(self.value)
        if is_place(self.setting) and self.value is not None:
            raise SightdError("a zone or line is changed key by key")

    def __str__(self) -> str:
        return ".".join(("cameras", self.camera, *self.setting))

    def is_under(self, camera: str, setting: Setting) -> bool:
        return self.camera == camera and self.setting[: len(setting)] == setting


def is_place(setting: Setting) -> bool:
    return len(setting) == 2 and setting[0] in PLACE_KEYS


def check_setting(setting: Setting) -> None:
    """None of those that pass holds a source, a path or a URL."""
    check_value(list(setting))
    match setting:
        case ("labels" | "threshold",) | ("zones" | "lines", str()) | ("rules", str(), "ignore"):
            return
        case ("zones" | "lines" as kind, str(), key) if key in PLACE_KEYS[kind]:
            return
    if setting != MASKS:
        raise SightdError(f"the page cannot change {excerpt('.'.join(map(str, setting)), 80)}")


def check_value(value: Any, depth: int = 0) -> None:
    """Refuses what the YAML's reader would. The loader checks the rest."""
    if depth > _MAX_DEPTH:
        raise SightdError("the value is nested too deeply")
    if isinstance(value, str) and not value.isprintable():
        raise SightdError("a name may have no invisible characters")
    for part in (*value, *value.values()) if isinstance(value, dict) else value if isinstance(value, list) else ():
        check_value(part, depth + 1)


def comparable(value: Any) -> Any:
    """The same for each way of writing a value, such as 0.5 and "0.50", or a list and its only item."""
    if isinstance(value, dict):
        return {key: comparable(part) for key, part in value.items()} or None
    if isinstance(value, list):
        return [item for part in value for item in comparable(part) or ()] or None
    return None if value is None else [_number_or_text(part.strip()) for part in str(value).split(",")]


def _number_or_text(text: str) -> float | str:
    try:
        return number if math.isfinite(number := float(text)) else text
    except ValueError:
        return text
