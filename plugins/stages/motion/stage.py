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
from sightd.imaging.blur import blur
from sightd.imaging.morphology import Mask, dilate, erode, polygon_mask
from sightd.imaging.regions import connected_regions
from sightd.imaging.thumbnail import Shorts, thumbnail
from sightd.plugins.pipeline.scene import Scene
from sightd.plugins.stages.motion.background import Background
from sightd.plugins.stages.motion.change import Change, ChangeDetector

MAX_REGIONS = 64
_SETTLING_SECONDS = 0.5
# The background starts anew when the light changes by this many levels, or this share of the view changes at once.
_NEW_LIGHT, _NEW_VIEW = 24.0, 0.6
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
        self._time = 0.0

    def reconfigure(self, options: MotionOptions, camera: CameraRules) -> None:
        if options != self._options:
            self._options, self._shape = options, ()

    def prepare(self, scene: Scene) -> None:
        picture = blur(thumbnail(scene.frame))
        if picture.shape != self._shape:
            self._start(picture, scene.time)
        if reason := self._reason_to_detect(scene, picture):
            scene.remark("motion", self._find_motion(scene, picture) or reason)
        else:
            scene.skipped = True
            self._background.learn_unchanged(picture, scene.time)
            self._linger.update(scene.time, 0)
        self._changes.learn_noise(picture, scene.time - self._time)
        self._picture, self._time = picture, scene.time

    def process(self, scene: Scene) -> None:
        # Only here is it certain: another stage may have overruled the gate, or the frame may have been dropped.
        if not scene.skipped:
            self._last_detected, self._detected_at = self._picture, scene.time

    def _start(self, picture: Shorts, time: float) -> None:
        self._shape = picture.shape
        self._watched = ~polygon_mask(self._options.masks, (picture.shape[2], picture.shape[1]))
        self._watched_cells = np.count_nonzero(self._watched)
        self._changes = ChangeDetector(picture, self._watched, 3 ** (1 - 2 * self._options.sensitivity))
        self._background, self._linger = Background(picture, time), _Linger(self._options.linger)
        self._picture = self._last_detected = picture
        self._started_at = self._time = time
        self._detected_at = -math.inf

    def _reason_to_detect(self, scene: Scene, picture: Shorts) -> str | None:
        options, unseen = self._options, scene.time - self._detected_at
        if unseen == math.inf:
            return "this is the first picture"
        if reason := self._linger.reason_to_detect(scene.time):
            return reason
        if scene.must_look:
            return "nothing moves, but a stage asked for another look"
        if unseen >= options.look_every:
            return f"nothing moves, but the last look was {unseen:.1f} s ago and look_every is {options.look_every:g} s"
        change = self._changes.compare(picture, self._last_detected)
        if change.light > _NEW_LIGHT or change.colour_switched:
            return f"the light changed by {change.light:.0f} levels since the last look"
        if self._regions(watched := change.cells & self._watched, scene.size)[0]:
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
        change = self._changes.compare(picture, self._background.picture)
        watched = change.cells & self._watched
        changed = int(np.count_nonzero(watched))
        if reason := self._reason_to_restart(change, changed, scene.time):
            self._background = Background(picture, scene.time)
            self._linger.update(scene.time, 0)
            return f"{reason}, which is not motion"
        scene.motion, cells = self._regions(watched, scene.size)
        self._background.learn(picture, scene.time, cells)
        if cells is None or not scene.motion:
            self._linger.update(scene.time, 0)
            return None
        self._linger.update(scene.time, int(np.count_nonzero(cells)) / cells.size)
        return (
            f"{changed / cells.size:.2%} of the picture differs from the background "
            f"by over {change.threshold:.1f} levels, in {len(scene.motion)} place(s)"
        )

    def _reason_to_restart(self, change: Change, changed: int, time: float) -> str | None:
        if time - self._started_at < _SETTLING_SECONDS:
            return f"the camera is in its first {_SETTLING_SECONDS:g} s"
        if change.colour_switched:
            return "the picture switched between colour and grey"
        if change.light > _NEW_LIGHT:
            return f"the light changed by {change.light:.0f} levels"
        if changed > _NEW_VIEW * self._watched_cells:
            return f"{changed / self._watched_cells:.0%} of the view changed at once"
        return None

    def _regions(self, cells: Mask, size: Size) -> tuple[list[Box], Mask | None]:
        """Returns the largest regions first, and the cells that are left when specks are removed."""
        cores = erode(cells)
        if not cores.any():
            return [], None
        cells = dilate(cores)
        boxes, areas = connected_regions(cells)
        largest = np.argsort(-areas, kind="stable")[:MAX_REGIONS]
        kept = boxes[largest[areas[largest] >= self._options.min_area * cells.size]]
        return list(map(tuple, (kept * (size * 2) / (cells.shape[::-1] * 2)).tolist())), cells


def _is_any_within(cells: Mask, boxes: list[Box], size: Size) -> bool:
    if not cells.any():
        return False
    down, across = cells.shape[0] / size[1], cells.shape[1] / size[0]
    return any(
        cells[int(y0 * down) : math.ceil(y1 * down), int(x0 * across) : math.ceil(x1 * across)].any()
        for x0, y0, x1, y1 in boxes
    )
