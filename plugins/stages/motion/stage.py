"""The motion gate: spares the detector while the picture stays as it last saw it, and says where things move."""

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
from sightd.plugins.stages.motion.change import Change, Comparer
from sightd.plugins.stages.motion.linger import Linger

MAX_REGIONS = 64
_SETTLING_SECONDS = 0.5
_NEW_LIGHT = 24.0
"""Levels of grey. After a larger change of light the background is of no more use."""
_NEW_VIEW = 0.6
"""The share of the watched cells beyond which the view changed, and not something in it."""


@dataclass(frozen=True)
class MotionOptions:
    sensitivity: Fraction = 0.5
    min_area: Fraction = 0.0002
    masks: tuple[Polygon, ...] = ()
    look_every: Seconds = 10.0
    linger: Seconds = 1.0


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
        if reason := self._reason_to_look(scene, picture):
            scene.remark("motion", self._find_motion(scene, picture) or reason)
        else:
            scene.skipped = True
            self._background.learn_again(picture, scene.time)
            self._linger.note(scene.time, 0)
        self._comparer.learn_noise(picture, scene.time - self._time)
        self._picture, self._time = picture, scene.time

    def process(self, scene: Scene) -> None:
        # Only now is it certain: another stage may have overruled the gate, or the detector been lost.
        if not scene.skipped:
            self._last_seen, self._looked_at = self._picture, scene.time

    def _start(self, picture: Shorts, time: float) -> None:
        self._shape = picture.shape
        self._watched = ~polygon_mask(self._options.masks, (picture.shape[2], picture.shape[1]))
        self._watched_cells = np.count_nonzero(self._watched)
        self._comparer = Comparer(picture, self._watched, 3 ** (1 - 2 * self._options.sensitivity))
        self._background, self._linger = Background(picture, time), Linger(self._options.linger)
        self._picture = self._last_seen = picture
        self._started_at = self._time = time
        self._looked_at = -math.inf

    def _reason_to_look(self, scene: Scene, picture: Shorts) -> str | None:
        options, unseen = self._options, scene.time - self._looked_at
        if unseen == math.inf:
            return "this is the first picture"
        if reason := self._linger.reason_to_look(scene.time):
            return reason
        if scene.must_look:
            return "nothing moves, but a stage asked for another look"
        if unseen >= options.look_every:
            return f"nothing moves, but the last look was {unseen:.1f} s ago and look_every is {options.look_every:g} s"
        change = self._comparer.compare(picture, self._last_seen)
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
        change = self._comparer.compare(picture, self._background.picture)
        watched = change.cells & self._watched
        changed = int(np.count_nonzero(watched))
        if upheaval := self._upheaval(change, changed, scene.time):
            self._background = Background(picture, scene.time)
            self._linger.note(scene.time, 0)
            return f"{upheaval}, which is not motion"
        scene.motion, cells = self._regions(watched, scene.size)
        self._background.learn(picture, scene.time, cells)
        if cells is None or not scene.motion:
            self._linger.note(scene.time, 0)
            return None
        self._linger.note(scene.time, int(np.count_nonzero(cells)) / cells.size)
        return (
            f"{changed / cells.size:.2%} of the picture differs from the background "
            f"by over {change.threshold:.1f} levels, in {len(scene.motion)} place(s)"
        )

    def _upheaval(self, change: Change, changed: int, time: float) -> str | None:
        """Why the background is of no more use."""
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
        """The largest first, and the cells that are more than specks."""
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
