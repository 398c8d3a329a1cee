"""A Kalman filter that runs on the real time between frames, and measures lengths in the object's own size."""

import math
from typing import NamedTuple

from sightd.core.records import Box, Size
from sightd.plugins.stages.movement import cut_edges

# Standard deviations. A pedestrian covers about 1.5 sizes a second, and a car in town about 4.
CENTRE_NOISE = 0.1
_FIRST_SPEED = 1.5
_SPEED_DRIFT, _SPEED_DRIFT_PER_SPEED = 0.25, 0.15
SIZE_NOISE, _SIZE_DRIFT = 0.08, 0.1  # These apply to the logarithms of width and height.
_SPEED_MEMORY = 4.0  # After this many seconds, its last speed says little about where an unseen object is.


class Prediction(NamedTuple):
    x: float
    y: float
    log_width: float
    log_height: float
    size: float
    variance: float
    covariance: float
    speed_variance: float
    size_variance: float
    cut_across: bool
    cut_down: bool

    @property
    def box(self) -> Box:
        half_width, half_height = math.expm1(self.log_width) / 2, math.expm1(self.log_height) / 2
        return self.x - half_width, self.y - half_height, self.x + half_width, self.y + half_height


def cut_by_border(box: Box, frame: Size) -> tuple[bool, bool]:
    """Returns whether the frame's border cuts the box's width, and whether it cuts its height."""
    left, top, right, bottom = cut_edges(box, frame)
    return left or right, top or bottom


class KalmanFilter:
    """Both axes have the same noise, so they share one covariance of position and speed."""

    def __init__(self, box: Box, time: float, frame: Size) -> None:
        self._frame = frame
        self._variance, self._covariance, self._speed_variance = CENTRE_NOISE**2, 0.0, _FIRST_SPEED**2
        self._size_variance = SIZE_NOISE**2
        self._x, self._y, self._log_width, self._log_height = _measure(box)
        self._vx = self._vy = 0.0
        self._cuts, self.time = cut_by_border(box, frame), time

    def predict(self, time: float) -> Prediction:
        span = _SPEED_MEMORY * math.tanh((time - self.time) / _SPEED_MEMORY)
        size = math.exp((self._log_width + self._log_height) / 2)
        speed = math.hypot(self._vx, self._vy) / size
        drift = (_SPEED_DRIFT + _SPEED_DRIFT_PER_SPEED * speed) ** 2 * span
        return Prediction(
            self._x + self._vx * span,
            self._y + self._vy * span,
            self._log_width,
            self._log_height,
            size,
            self._variance + span * (2 * self._covariance + span * (self._speed_variance + drift / 3)),
            self._covariance + span * (self._speed_variance + drift / 2),
            self._speed_variance + drift,
            self._size_variance + _SIZE_DRIFT**2 * span,
            *self._cuts,
        )

    def correct(self, prior: Prediction, box: Box, time: float) -> None:
        x, y, log_width, log_height = _measure(box)
        self._cuts, self.time = cut_by_border(box, self._frame), time
        wider, taller = log_width - prior.log_width, log_height - prior.log_height
        cut_across, cut_down = self._cuts[0] or prior.cut_across, self._cuts[1] or prior.cut_down
        size_gain = prior.size_variance / (prior.size_variance + SIZE_NOISE**2)
        self._log_width += wider if cut_across else size_gain * wider
        self._log_height += taller if cut_down else size_gain * taller
        self._size_variance = (1 - size_gain) * prior.size_variance

        # A box of another size shows a part of the object, or more than it, so its centre is less sure.
        resizing = (0 if cut_across else wider * wider) + (0 if cut_down else taller * taller)
        total = prior.variance + CENTRE_NOISE**2 + resizing / 4
        gain, speed_gain = prior.variance / total, prior.covariance / total
        across, down = x - prior.x, y - prior.y
        self._x, self._y = prior.x + gain * across, prior.y + gain * down
        self._vx, self._vy = self._vx + speed_gain * across, self._vy + speed_gain * down
        self._variance, self._covariance = (1 - gain) * prior.variance, (1 - gain) * prior.covariance
        self._speed_variance = prior.speed_variance - speed_gain * prior.covariance

    def stop(self, time: float, box: Box | None = None) -> None:
        """The object has stood still until now, in `box` if that is given, so the wait adds no uncertainty."""
        self._vx, self._vy, self.time = 0.0, 0.0, time
        if box:
            self._x, self._y, self._log_width, self._log_height = _measure(box)
            self._cuts = cut_by_border(box, self._frame)


def _measure(box: Box) -> tuple[float, float, float, float]:
    x0, y0, x1, y1 = box
    # The extra pixel keeps a sliver's logarithm in bounds.
    return (x0 + x1) / 2, (y0 + y1) / 2, math.log1p(x1 - x0), math.log1p(y1 - y0)
