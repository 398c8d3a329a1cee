"""Turns a frame into a network's input."""

import numpy as np

from sightd.core.records import Floats, Frame
from sightd.imaging.placement import Placement
from sightd.imaging.preprocessing import Preprocessing
from sightd.imaging.scaler import Scaler

_PIXELS = {"rgb": "rgb24", "bgr": "bgr24", "grey": "gray"}


class TensorMaker:
    """For frames of one size. The padding is written once."""

    def __init__(self, preprocessing: Preprocessing, placement: Placement) -> None:
        self._scaler = Scaler()
        self._pixels = _PIXELS[preprocessing.colour]
        self.placement = placement
        mean, scale = np.array(preprocessing.mean, np.float32), np.array(preprocessing.scale, np.float32)
        width, height = placement.canvas
        self._canvas = np.empty((height, width, preprocessing.channels), np.float32)
        self._canvas[:] = (preprocessing.pad - mean) * scale
        self._content = self._canvas[placement.top :, placement.left :][: placement.height, : placement.width]
        # Whole rows, so that NumPy's inner loop is not just one pixel long.
        self._mean, self._scale = (np.broadcast_to(it, self._content.shape[1:]).copy() for it in (mean, scale))

    def make(self, frame: Frame) -> Floats:
        """(channels, height, width), valid until the next call."""
        self._content[...] = self._scaler.scale(frame, (self.placement.width, self.placement.height), self._pixels)
        self._content -= self._mean
        self._content *= self._scale
        return self._canvas.transpose(2, 0, 1)
