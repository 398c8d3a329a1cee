"""The motion gate, which skips the detector while nothing changes and says where things move.

A frame is skipped if it matches the last one that the detector saw, so that even a slow change is noticed in the end.
Motion is what differs from the background.
"""

import math
from dataclasses import dataclass

import numpy as np

from sightd.core.options import Fraction
from sightd.core.records import Box, Size
from sightd.core.rules import CameraRules, Polygon, Seconds
from sightd.imaging.morphology import Mask, erode
from sightd.imaging.regions import connected_regions
from sightd.imaging.thumbnail import Shorts
from sightd.plugins.pipeline.scene import Scene
from sightd.plugins.stages.motion.background import NEW_LIGHT, BackgroundModel, picture_of, without_specks
from sightd.plugins.stages.motion.ground import cells_in

MAX_REGIONS = 64
# Motion in a smaller share of the view earns `linger` only if it repeats, since an encoder's artefacts come singly.
_SLIGHT_MOTION, _REPEAT_SECONDS = 0.01, 0.5


@dataclass(frozen=True)
class MotionOptions:
    sensitivity: Fraction = 0.5
    min_area: Fraction = 0.0002
    masks: tuple[Polygon, ...] = ()
    look_every: Seconds = 10.0
    linger: Seconds = 1.0


class _Linger:
    """Keeps the detector running for a while after motion."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._changed_at = self._moved_at = -math.inf
        self._had_change = self._had_motion = False

    def update(self, time: float, moving_share: float) -> None:
        repeats = self._had_change or time - self._changed_at <= _REPEAT_SECONDS
        self._had_change = moving_share > 0
        self._had_motion = self._had_change and (repeats or moving_share >= _SLIGHT_MOTION)
        self._changed_at = time if self._had_change else self._changed_at
        self._moved_at = time if self._had_motion else self._moved_at

    def reason_to_detect(self, time: float) -> str | None:
        if (still := time - self._moved_at) < self._seconds:
            return f"the last motion was {still:.1f} s ago, and linger is {self._seconds:g} s"
        return "the frame before had motion" if self._had_motion else None


class MotionStage:
    Options = MotionOptions

    def __init__(self, options: MotionOptions, camera: CameraRules) -> None:
        self._options = options
        self._shape: tuple[int, ...] = ()
        self._seen_whole_at = -math.inf

    def reconfigure(self, options: MotionOptions, camera: CameraRules) -> None:
        if options != self._options:
            self._options, self._shape = options, ()

    def prepare(self, scene: Scene) -> None:
        picture = picture_of(scene.frame)
        if picture.shape != self._shape:
            self._start(picture, scene.time)
        scene.background = self._background
        if scene.time - self._seen_whole_at >= self._options.look_every:
            scene.must_see.append((0, 0, *scene.size))
        if reason := self._reason_to_detect(scene, picture):
            scene.remark("motion", self._find_motion(scene, picture) or reason)
        else:
            scene.skipped = True
            self._background.skip(picture, scene.time)
            self._linger.update(scene.time, 0)

    def process(self, scene: Scene) -> None:
        # Only here is it certain: another stage may have overruled the gate, or the frame may have been dropped.
        if not scene.skipped:
            self._last_detected, self._detected_at = self._background.picture, scene.time
            self._seen_whole_at = self._seen_whole_at if scene.windows else scene.time

    def _start(self, picture: Shorts, time: float) -> None:
        options = self._options
        self._background = BackgroundModel(picture, time, options.masks, 3 ** (1 - 2 * options.sensitivity))
        self._shape, self._linger = picture.shape, _Linger(options.linger)
        self._last_detected, self._detected_at = picture, -math.inf
        self._seen_whole_at = -math.inf

    def _reason_to_detect(self, scene: Scene, picture: Shorts) -> str | None:
        options, unseen = self._options, scene.time - self._detected_at
        if unseen == math.inf:
            return "this is the first picture"
        if reason := self._linger.reason_to_detect(scene.time):
            return reason
        if scene.must_look:
            return "nothing moves, but a stage asked for another look"
        if (waited := scene.time - self._seen_whole_at) >= options.look_every:
            return f"nothing moves, but the last look was {waited:.1f} s ago and look_every is {options.look_every:g} s"
        change = self._background.changes.compare(picture, self._last_detected)
        if change.light > NEW_LIGHT or change.colour_switched:
            return f"the light changed by {change.light:.0f} levels since the last look"
        if self._regions(without_specks(watched := change.cells & self._background.watched), scene.size):
            return f"{watched.mean():.2%} of the picture changed since the last look"
        # Neither a mask nor min_area counts here, or whoever walks on unseen would seem to stand there.
        if scene.last_boxes and _is_any_within(erode(change.cells), scene.last_boxes, scene.size):
            return "the picture changed where an object was"
        scene.remark(
            "motion",
            f"skipped: no area of min_area {options.min_area:g} changed by {change.threshold:.1f} levels "
            f"since the look {unseen:.1f} s ago",
        )
        return None

    def _find_motion(self, scene: Scene, picture: Shorts) -> str | None:
        """Sets `scene.motion`, and describes what it found, if anything."""
        motion = self._background.update(picture, scene.time)
        scene.motion = self._regions(motion.cells, scene.size)
        if motion.cells is None or not scene.motion:
            self._linger.update(scene.time, 0)
            return motion.summary if motion.is_restart else None
        self._linger.update(scene.time, int(np.count_nonzero(motion.cells)) / motion.cells.size)
        return f"{motion.summary}, in {len(scene.motion)} place(s)"

    def _regions(self, cells: Mask | None, size: Size) -> list[Box]:
        """Returns the largest first."""
        if cells is None:
            return []
        boxes, areas = connected_regions(cells)
        largest = np.argsort(-areas, kind="stable")[:MAX_REGIONS]
        kept = boxes[largest[areas[largest] >= self._options.min_area * cells.size]]
        return list(map(tuple, (kept * (size * 2) / (cells.shape[::-1] * 2)).tolist()))


def _is_any_within(cells: Mask, boxes: list[Box], size: Size) -> bool:
    return bool(cells.any()) and any(cells[cells_in(box, size, cells.shape)].any() for box in boxes)
