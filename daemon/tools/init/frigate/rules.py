"""Converts a camera's objects, filters, masks and zones."""

import math
from collections.abc import Sequence
from typing import Any

from sightd.core.geometry import polygon_problem
from sightd.core.records import Size
from sightd.core.rules import Point
from sightd.daemon.tools.init.frigate.settings import Setting
from sightd.plugins.outputs.common.detector.label_map import FRIGATE_LABELS
from sightd.plugins.outputs.common.detector.label_mapper import LabelMapper

_NO_SIZE = "it is in pixels, and neither detect nor the camera gave the frame's size"


class RulesConverter:
    def __init__(self, camera: Setting, root: Setting, model_labels: Sequence[str], stream_size: Size | None) -> None:
        self._camera, self._root = camera, root
        self._sent_as = LabelMapper(FRIGATE_LABELS.items(), {}, tuple(model_labels)).sent_as
        width, height = (self._section("detect")[side].value(int, 0) for side in ("width", "height"))
        self._size = (width, height) if min(width, height) > 0 else stream_size

    def keys(self) -> dict[str, Any]:
        objects = self._section("objects")
        tracked = objects["track"].texts() or ["person"]
        if unknown := [name for name in tracked if not self._labels([name])]:
            objects["track"].leave_out(f"the model does not find {', '.join(unknown)}")
        labels = self._labels(tracked)
        motion_masks = self._masks(self._section("motion")["mask"])
        keys = {
            "labels": labels,
            "rules": self._rules(objects, tracked),
            "zones": self._zones(labels),
            "pipeline": motion_masks and {"motion": {"masks": motion_masks}},
        }
        return _without_empty(keys)

    def _section(self, key: str) -> Setting:
        return self._camera[key].inheriting(self._root[key])

    def _labels(self, names: Sequence[str]) -> list[str]:
        """The model's labels that Frigate knows under these names. Its "car" is a truck too."""
        return [label for name in dict.fromkeys(names) for label, known in self._sent_as.items() if known == name]

    def _rules(self, objects: Setting, tracked: Sequence[str]) -> dict[str, Any]:
        common = self._masks(objects["mask"])
        rules: dict[str, Any] = {"any": common and {"ignore": common}}
        for name in tracked:
            if not (labels := self._labels([name])):
                continue
            written = objects["filters"][name]
            for key in ("min_score", "threshold"):
                written[key].leave_out("another model's scores do not carry over")
            own = self._masks(written["mask"])
            # A label's own "ignore" replaces that of "any", whereas Frigate applies both.
            rule = {key: self._area(written[key]) for key in ("min_area", "max_area")} | {
                "ignore": own and common + own
            }
            rules |= dict.fromkeys(labels, _without_empty(rule))
        return _without_empty(rules)

    def _area(self, written: Setting) -> float | None:
        """Frigate takes a number under 1 as a fraction of the frame, and any other as pixels."""
        area: float = written.value(float, 0)
        if area >= 1:
            if self._size is None:
                written.leave_out(_NO_SIZE)
                return None
            area /= math.prod(self._size)
        return float(f"{area:.4g}") if 0 < area < 1 else None

    def _zones(self, reported: Sequence[str]) -> dict[str, Any]:
        zones = {}
        for name, zone in self._camera["zones"].children().items():
            wanted = zone["objects"].texts()
            labels = [label for label in self._labels(wanted) if label in reported]
            if not zone["enabled"].value(bool, True):
                zone.leave_out("it is disabled")
            elif wanted and not labels:
                zone.leave_out("the camera reports none of its objects")
            elif points := self._polygon(zone["coordinates"]):
                loiter = zone["loitering_time"].value(float)
                zones[name] = _without_empty({"points": points, "labels": labels, "loiter": loiter})
        return zones

    def _masks(self, written: Setting) -> list[list[Point]]:
        """Up to Frigate 0.17 they are one text or a list of texts. Since 0.18 each has a name."""
        if written.is_mapping:
            named = written.children().values()
            masks = [mask["coordinates"] for mask in named if mask["enabled"].value(bool, True)]
        else:
            masks = written.as_list()
        return [points for mask in masks if (points := self._polygon(mask))]

    def _polygon(self, written: Setting) -> list[Point] | None:
        if not (text := ",".join(written.texts())):
            return None
        try:
            numbers = [float(part) for part in text.split(",")]
            points = list(zip(numbers[::2], numbers[1::2], strict=True))
        except ValueError:
            numbers = []
        if not numbers or not all(map(math.isfinite, numbers)):
            raise written.error("expected points as x,y,x,y,...")
        # Before 0.14, Frigate wrote whole pixels.
        width, height = 1, 1
        if max(numbers) > 1 and all(number.is_integer() for number in numbers):
            if self._size is None:
                written.leave_out(_NO_SIZE)
                return None
            width, height = self._size
        points = [(_fraction(x / width), _fraction(y / height)) for x, y in points]
        if problem := polygon_problem(points):
            written.leave_out(problem)
            return None
        return points


def _fraction(value: float) -> float:
    """Frigate's editor lets a point lie a little outside the frame."""
    return round(min(max(value, 0), 1), 4)


def _without_empty(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}
