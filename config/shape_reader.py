"""Reads polygons and lines, and refuses malformed ones."""

import math
from dataclasses import replace
from typing import Any

from sightd.config.tree import Entry
from sightd.core.errors import ConfigError, excerpt
from sightd.core.geometry import polygon_problem, segment_problem
from sightd.core.rules import Point, Polygon, Segment

SHAPE_TYPES: tuple[Any, ...] = (Polygon, Segment, tuple[Polygon, ...])

_MAX_POLYGONS = 32
_FORM = "points in fractions of the frame, as in [[0.1, 0.5], [0.6, 0.5], [0.6, 1]]"


class ShapeError(ConfigError):
    def __init__(self, entry: Entry, problem: str) -> None:
        super().__init__(problem)
        self.entry = entry


def read_shape(entry: Entry, kind: Any) -> object:
    if kind in (Polygon, Segment):
        points = _points(entry)
        if problem := (polygon_problem if kind == Polygon else segment_problem)(points):
            raise ShapeError(entry, problem)
        return points
    # A list may be given as its only item.
    polygons = entry.value if isinstance(entry.value, list) and _depth(entry) != 2 else [entry]
    if len(polygons) > _MAX_POLYGONS:
        raise ShapeError(entry, f"{len(polygons)} areas are more than the limit of {_MAX_POLYGONS}")
    return tuple(read_shape(polygon, Polygon) for polygon in polygons)


def _depth(entry: Entry) -> int:
    return 1 + _depth(entry.value[0]) if isinstance(entry.value, list) and entry.value else 0


def _points(entry: Entry) -> tuple[Point, ...]:
    if isinstance(entry.value, str) and "," in entry.value:
        return _points_in_a_row(entry, entry.value)
    if not isinstance(entry.value, list) or _depth(entry) == 1:
        raise ShapeError(entry, f"expected {_FORM}; each point has square brackets of its own")
    return tuple(map(_point, entry.value))


def _points_in_a_row(entry: Entry, text: str) -> tuple[Point, ...]:
    """Frigate's form, "x,y,x,y"."""
    numbers = [_number(replace(entry, value=part)) for part in text.split(",")]
    if len(numbers) % 2:
        raise ShapeError(entry, f"each point is an x and a y, but these are {len(numbers)} numbers")
    return tuple(zip(numbers[::2], numbers[1::2], strict=True))


def _point(entry: Entry) -> Point:
    if not isinstance(entry.value, list) or len(entry.value) != 2:
        advice = "; for a decimal comma write a point" if _depth(entry) == 1 and len(entry.value or ()) > 2 else ""
        raise ShapeError(entry, f"a point is two numbers, as in [0.1, 0.5]{advice}")
    return _number(entry.value[0]), _number(entry.value[1])


def _number(entry: Entry) -> float:
    if not isinstance(text := entry.value, str):
        raise ShapeError(entry, f"expected {_FORM}")
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ShapeError(entry, f"expected a fraction of the frame, from 0 to 1, found {excerpt(text)}")
