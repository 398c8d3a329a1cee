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
from sightd.plugins.scene import Scene
from sightd.plugins.stages.gating.background import Background
from sightd.plugins.stages.gating.change import Comparer

MOST_REGIONS = 64
_SETTLING_SECONDS = 0.5
_NEW_LIGHT = 24.0
"""Levels of grey. After a larger change of light the background is of no more use."""
_NEW_VIEW = 0.6
"""The share of the watched cells beyond which the view changed, and not something in it."""
_SLIGHT, _GOES_ON_SECONDS = 0.01, 0.5
"""Motion in less of the view is watched only once it goes on, since an encoder's artefacts come all at once."""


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

    def prepare(self, scene: Scene) -> None:
        picture = blur(thumbnail(scene.frame))
        if picture.shape != self._shape:
            self._start(picture, scene.time)
        if reason := self._reason_to_look(scene, picture):
            scene.remark("motion", self._find_motion(scene, picture) or reason)
        else:
            scene.skipped = True
            self._background.learn(picture, scene.time, None)
        self._comparer.learn_noise(picture, scene.time - self._time)
        self._picture, self._time = picture, scene.time

    def process(self, scene: Scene) -> None:
        # Only now is it certain: another stage may have overruled the gate, or the detector been lost.
        if not scene.skipped:
            self._last_seen, self._looked_at = self._picture, scene.time

    def _start(self, picture: Shorts, time: float) -> None:
        self._shape = picture.shape
        watched = ~polygon_mask(self._options.masks, (picture.shape[2], picture.shape[1]))
        self._watched_cells = np.count_nonzero(watched)
        self._comparer = Comparer(picture, watched, 3 ** (1 - 2 * self._options.sensitivity))
        self._background = Background(picture, time)
        self._picture = self._last_seen = picture
        self._started_at = self._time = time
        self._looked_at = self._stirred_at = self._moved_at = -math.inf
        self._moving = False

    def _reason_to_look(self, scene: Scene, picture: Shorts) -> str | None:
        options, unseen, still = self._options, scene.time - self._looked_at, scene.time - self._moved_at
        if unseen == math.inf:
            return "this is the first picture"
        if self._moving or still < options.linger:
            return f"the last motion was {still:.1f} s ago, and linger is {options.linger:g} s"
        if scene.must_look:
            return "nothing moves, but a stage asked for another look"
        if unseen >= options.look_every:
            return f"nothing moves, but the last look was {unseen:.1f} s ago and look_every is {options.look_every:g} s"
        change = self._comparer.compare(picture, self._last_seen)
        if change.light > _NEW_LIGHT or change.colour_switched:
            return f"the light changed by {change.light:.0f} levels since the last look"
        if self._regions(change.cells, scene.size)[0]:
            return f"{change.cells.mean():.2%} of the picture changed since the last look"
        scene.remark(
            "motion",
            f"skipped: no area of min_area {options.min_area:g} changed by {change.threshold:.1f} levels "
            f"since the look {unseen:.1f} s ago",
        )
        return None

    def _find_motion(self, scene: Scene, picture: Shorts) -> str | None:
        """Sets `scene.motion`, and describes what it found, if anything."""
        change = self._comparer.compare(picture, self._background.picture)
        changed = np.count_nonzero(change.cells)
        if scene.time - self._started_at < _SETTLING_SECONDS:
            upheaval = f"the camera is in its first {_SETTLING_SECONDS:g} s"
        elif change.colour_switched:
            upheaval = "the picture switched between colour and grey"
        elif change.light > _NEW_LIGHT:
            upheaval = f"the light changed by {change.light:.0f} levels"
        elif changed > _NEW_VIEW * self._watched_cells:
            upheaval = f"{changed / self._watched_cells:.0%} of the view changed at once"
        else:
            scene.motion, cells = self._regions(change.cells, scene.size)
            self._background.learn(picture, scene.time, cells)
            if cells is None or not scene.motion:
                self._moving = False
                return None
            self._note_motion(scene.time, cells)
            return (
                f"{changed / change.cells.size:.2%} of the picture differs from the background "
                f"by over {change.threshold:.1f} levels, in {len(scene.motion)} place(s)"
            )
        self._background, self._moving = Background(picture, scene.time), False
        return f"{upheaval}, which is not motion"

    def _note_motion(self, time: float, cells: Mask) -> None:
        goes_on = self._stirred_at == self._time or time - self._stirred_at <= _GOES_ON_SECONDS
        self._stirred_at = time
        self._moving = goes_on or int(np.count_nonzero(cells)) >= _SLIGHT * cells.size
        if self._moving:
            self._moved_at = time

    def _regions(self, cells: Mask, size: Size) -> tuple[list[Box], Mask | None]:
        """The largest first, and the cells that are more than specks."""
        cores = erode(cells)
        if not cores.any():
            return [], None
        cells = dilate(cores)
        boxes, areas = connected_regions(cells)
        largest = np.argsort(-areas, kind="stable")[:MOST_REGIONS]
        kept = boxes[largest[areas[largest] >= self._options.min_area * cells.size]]
        return list(map(tuple, (kept * (size * 2) / (cells.shape[::-1] * 2)).tolist())), cells
