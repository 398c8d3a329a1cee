"""Carries the tracks' boxes from one analysed frame to the next by optical flow."""

import numpy as np

from sightd.core.overlap import table
from sightd.core.records import Box, Floats
from sightd.imaging.channels import channels_of
from sightd.imaging.flow import Pyramid, follow
from sightd.plugins.pipeline.scene import Scene
from sightd.plugins.stages.track.kalman import Prediction
from sightd.plugins.stages.track.tracklet import Tracklet

# Between frames that are closer the forecast is good enough, and between those further apart too much changes.
_MIN_GAP, _MAX_GAP = 0.25, 1.5
# As fractions of a box. They keep to its middle, where the object is and the background is not.
_POINTS = np.array([(x, y) for x in (0.35, 0.5, 0.65) for y in (0.2, 0.3, 0.4, 0.5, 0.6)])
_COARSEST_PIXEL = 0.25  # Of the box's shorter side, like the next.
_MAX_RETURN_ERROR = 0.08
_MIN_POINTS = 6
_NOISE = 0.15  # In the object's own size.


class OpticalFlow:
    def __init__(self) -> None:
        self._before: Pyramid | None = None
        self._time = -_MAX_GAP
        self._carried: dict[Tracklet, Box] = {}

    def forecast(self, scene: Scene, tracks: list[Tracklet], predictions: list[Prediction]) -> list[Prediction]:
        """Returns the predictions, each moved to where its object's pixels went, if they can be followed."""
        before, gap, self._time = self._before, scene.time - self._time, scene.time
        carried, self._carried = self._carried, {}
        self._before = after = Pyramid(channels_of(scene.frame)[0]) if gap >= _MIN_GAP else None
        rows = [row for row, track in enumerate(tracks) if not track.misses or track in carried]
        if not (before and after and rows and gap <= _MAX_GAP):
            return predictions
        boxes = table((carried[track] if (track := tracks[row]).misses else track.box for row in rows), 4)
        sides, centres = boxes[:, 2:] - boxes[:, :2], (boxes[:, :2] + boxes[:, 2:]) / 2
        points = (boxes[:, None, :2] + sides[:, None] * _POINTS).reshape(-1, 2).astype(np.float32)
        expected = table(((predictions[row].x, predictions[row].y) for row in rows), 2) - centres
        guesses, sizes = (values.repeat(len(_POINTS), 0).astype(np.float32) for values in (expected, sides.min(1)))
        kernels = scene.load_kernels()
        there = follow(before, after, points, guesses, sizes * _COARSEST_PIXEL, kernels)
        # A point that was followed rightly comes back to where it began, from the same wrong guess.
        back = follow(after, before, points + there, -guesses, sizes * _COARSEST_PIXEL, kernels)
        is_sound = (np.hypot(*(there + back).T) <= _MAX_RETURN_ERROR * sizes).reshape(len(rows), -1)
        moved = list(predictions)
        for row, box, shifts, sound in zip(rows, boxes, there.reshape(len(rows), -1, 2), is_sound, strict=True):
            if np.count_nonzero(sound) >= _MIN_POINTS:
                x0, y0, x1, y1 = (box + np.tile(_median(shifts[sound]), 2)).tolist()
                self._carried[tracks[row]] = x0, y0, x1, y1
                variance = min(moved[row].variance, _NOISE**2)
                moved[row] = moved[row]._replace(x=(x0 + x1) / 2, y=(y0 + y1) / 2, variance=variance)
        return moved


def _median(rows: Floats) -> Floats:
    """`np.median` imports `numpy.ma`, which would take a megabyte in each camera's process."""
    ordered, count = np.sort(rows, axis=0), len(rows)
    return np.asarray((ordered[(count - 1) // 2] + ordered[count // 2]) / 2)
