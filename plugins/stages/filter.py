"""Rejects boxes by their size and place, before the tracker can make anything of them."""

from dataclasses import dataclass

from sightd.core.geometry import Area, anchor_of
from sightd.core.records import Box, Size
from sightd.core.rules import CameraRules, LabelRule
from sightd.plugins.pipeline.scene import Scene

_ROUNDING = 1e-9


@dataclass(frozen=True)
class FilterOptions:
    """The stage's settings are the camera's `rules`."""


class BoxLimits:
    """The size limits and ignore areas of one label."""

    def __init__(self, rule: LabelRule) -> None:
        self._rule, self._ignored = rule, [Area(points) for points in rule.ignore]

    def violation(self, box: Box, size: Size) -> tuple[str, str] | None:
        """Returns the name of the setting that the box fails, and an explanation."""
        rule, width, height = self._rule, (box[2] - box[0]) / size[0], (box[3] - box[1]) / size[1]
        for measure, value, minimum, maximum in (
            ("width", width, rule.min_width, rule.max_width),
            ("height", height, rule.min_height, rule.max_height),
            ("area", width * height, rule.min_area, rule.max_area),
        ):
            if value < minimum - _ROUNDING:
                return f"min_{measure}", f"its {measure} {value:.4g} is under min_{measure} {minimum:g}"
            if value > maximum + _ROUNDING and maximum < 1:
                return f"max_{measure}", f"its {measure} {value:.4g} is over max_{measure} {maximum:g}"
        for number, area in enumerate(self._ignored, 1):
            if area.contains(foot := anchor_of(box, "bottom", size)):
                return "ignore", f"its bottom centre [{foot[0]:.3f}, {foot[1]:.3f}] is in ignore area {number}"
        return None


class FilterStage:
    Options = FilterOptions
    # A box that has become a track makes events, even if a later stage rejects it.
    precedes = ("track",)

    def __init__(self, options: FilterOptions, camera: CameraRules) -> None:
        self._by_label = {label: BoxLimits(rule) for label, rule in camera.label_rules.items()}
        self._default = BoxLimits(camera.other_labels)

    def process(self, scene: Scene) -> None:
        size = scene.size
        for sighting in scene.sightings:
            if violation := self._by_label.get(sighting.label, self._default).violation(sighting.box, size):
                scene.reject(sighting, *violation)
