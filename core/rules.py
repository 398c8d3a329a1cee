"""A camera's zones, lines and label rules. Points and sizes are fractions of the upright frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

from annotated_types import Ge, Le, MinLen

from sightd.core.labels import is_among
from sightd.core.options import Fraction
from sightd.core.records import Look

Point = tuple[float, float]
Polygon = Annotated[tuple[Point, ...], "polygon"]
"""An option of this type, or a tuple of them, is checked like a zone."""
Segment = Annotated[tuple[Point, Point], "segment"]
Seconds = Annotated[float, Ge(0), Le(86_400)]
Labels = Annotated[tuple[str, ...], MinLen(1)]
Anchor = Literal["bottom", "centre"]
Direction = Literal["left", "right", "up", "down"]


@dataclass(frozen=True)
class Zone:
    points: Polygon
    labels: Labels | None = None
    anchor: Anchor = "bottom"
    loiter: Seconds | None = None


@dataclass(frozen=True)
class Line:
    points: Segment
    labels: Labels | None = None
    anchor: Anchor = "bottom"
    directions: Mapping[Direction, str] = field(default_factory=dict)
    """The user's own names for the directions, such as "in" and "out"."""
    only: Direction | None = None
    """The one direction that counts, if not both do."""

    @property
    def ways(self) -> tuple[Direction, Direction]:
        """The two directions in which the line can be crossed."""
        (x0, y0), (x1, y1) = self.points
        return ("left", "right") if abs(y1 - y0) >= abs(x1 - x0) - 1e-9 else ("up", "down")

    @property
    def counted(self) -> dict[Direction, str]:
        """The directions that count, and what their events call them."""
        return {way: self.directions.get(way, way) for way in self.ways if self.only in (None, way)}


@dataclass(frozen=True)
class LabelRule:
    threshold: Fraction | None = None
    min_width: Fraction = 0.0
    max_width: Fraction = 1.0
    min_height: Fraction = 0.0
    max_height: Fraction = 1.0
    min_area: Fraction = 0.0
    max_area: Fraction = 1.0
    ignore: tuple[Polygon, ...] = ()
    must_move: bool = False

    def __post_init__(self) -> None:
        for measure in ("width", "height", "area"):
            if (low := getattr(self, f"min_{measure}")) > (high := getattr(self, f"max_{measure}")):
                raise ValueError(f"min_{measure}: {low:g} is more than max_{measure}, {high:g}, so no box could pass")


@dataclass(frozen=True)
class Mark:
    """An event that the user called false."""

    event: str
    label: str
    look: Look


@dataclass(frozen=True)
class CameraRules:
    name: str = "camera"
    threshold: float = 0.4
    labels: tuple[str, ...] | None = None
    """As written, so some may be groups."""
    zones: Mapping[str, Zone] = field(default_factory=dict)
    lines: Mapping[str, Line] = field(default_factory=dict)
    label_rules: Mapping[str, LabelRule] = field(default_factory=dict)
    """Each rule is complete: it includes what the user gave for all labels."""
    other_labels: LabelRule = LabelRule()
    model_labels: tuple[str, ...] = ()
    event_labels: frozenset[str] | None = None
    """The labels that make events, if not all do."""
    has_closer_look: bool = False
    marks: tuple[Mark, ...] = ()

    @cached_property
    def wanted_labels(self) -> tuple[str, ...] | None:
        """`labels`, with the members of their groups."""
        members = (label for label in self.model_labels if is_among(label, self.labels))
        return self.labels and tuple(dict.fromkeys((*self.labels, *members)))

    def makes_events(self, label: str) -> bool:
        return self.event_labels is None or label in self.event_labels

    def rule_for(self, label: str) -> LabelRule:
        return self.label_rules.get(label, self.other_labels)

    def threshold_for(self, label: str) -> float:
        own = self.rule_for(label).threshold
        return self.threshold if own is None else own

    @property
    def lowest_threshold(self) -> float:
        # No model has an empty label, so it stands for the labels without a rule.
        return min(map(self.threshold_for, self.wanted_labels or ("", *self.label_rules)))
