"""Rejects boxes by their size and place, before the tracker can make anything of them."""

from dataclasses import dataclass

from sightd.core.geometry import Area, anchor_of
from sightd.core.records import Box, Size
from sightd.core.rules import CameraRules, LabelRule
from sightd.plugins.pipeline.scene import Scene

_ROUNDING = 1e-9


@dataclass(frozen=True)
class FilterOptions:
    """Its settings are the camera's `rules`."""


class _Limits:
    def __init__(self, rule: LabelRule) -> None:
        ranges = {it: (getattr(rule, f"min_{it}"), getattr(rule, f"max_{it}")) for it in ("width", "height", "area")}
        self._ranges = [(measure, *bounds) for measure, bounds in ranges.items() if bounds != (0, 1)]
        self._ignored = [Area(points) for points in rule.ignore]
        self.any = bool(self._ranges or self._ignored)

    def objection(self, box: Box, size: Size) -> tuple[str, str] | None:
        """The setting that the box fails, and how."""
        width, height = (box[2] - box[0]) / size[0], (box[3] - box[1]) / size[1]
        for measure, least, most in self._ranges:
            value = width if measure == "width" else height if measure == "height" else width * height
            if value < least - _ROUNDING:
                return f"min_{measure}", f"its {measure} {value:.4g} is under min_{measure} {least:g}"
            if value > most + _ROUNDING and most < 1:
                return f"max_{measure}", f"its {measure} {value:.4g} is over max_{measure} {most:g}"
        if self._ignored:
            foot = anchor_of(box, "bottom", size)
            for number, area in enumerate(self._ignored, 1):
                if area.contains(foot):
                    return "ignore", f"its bottom centre [{foot[0]:.3f}, {foot[1]:.3f}] is in ignore area {number}"
        return None


class FilterStage:
    Options = FilterOptions
    # A box that has become a track makes events, whoever rejects it later.
    precedes = ("track",)

    def __init__(self, options: FilterOptions, camera: CameraRules) -> None:
        self._by_label = {label: _Limits(rule) for label, rule in camera.label_rules.items()}
        self._others = _Limits(camera.other_labels)
        self._has_work = any(it.any for it in (self._others, *self._by_label.values()))

    def process(self, scene: Scene) -> None:
        if not self._has_work:
            return
        size = scene.size
        for sighting in scene.sightings:
            if objection := self._by_label.get(sighting.label, self._others).objection(sighting.box, size):
                scene.reject(sighting, *objection)
