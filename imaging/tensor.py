"""Turns a frame into a network's input."""

import numpy as np

from sightd.core.records import Bytes, Floats, Frame
from sightd.imaging.letterbox import Placement
from sightd.imaging.preprocessing import Preprocessing
from sightd.imaging.scaler import Scaler


class TensorMaker:
    """For frames of one size. The padding is written once."""

    def __init__(self, preprocessing: Preprocessing, placement: Placement) -> None:
        self._scaler = Scaler()
        self._pixels = preprocessing.pixel_format
        self.placement = placement
        mean, scale = np.array(preprocessing.mean, np.float32), np.array(preprocessing.scale, np.float32)
        width, height = placement.canvas
        self._canvas = np.empty((height, width, preprocessing.channels), np.float32)
        self._canvas[:] = (preprocessing.pad - mean) * scale
        self._content = self._canvas[placement.top :, placement.left :][: placement.height, : placement.width]
        # Each step is a pass over the tensor, so one that changes nothing is left out.
        steps: list[tuple[np.ufunc, Floats]] = [(np.subtract, mean)] if mean.any() else []
        if not steps or (scale != 1).any():
            steps.append((np.multiply, scale))
        self._steps = [(operation, _operand(values, placement.width)) for operation, values in steps]

    def make(self, frame: Frame) -> Floats:
        """(channels, height, width), valid until the next call."""
        values: Bytes | Floats = self._scaler.scale(frame, (self.placement.width, self.placement.height), self._pixels)
        for operation, operand in self._steps:
            values = operation(values, operand, out=self._content, dtype=np.float32)
        return self._canvas.transpose(2, 0, 1)


def _operand(values: Floats, width: int) -> Floats:
    """One number or a whole row, so that NumPy's inner loop is not just one pixel long."""
    return np.asarray(values[0]) if (values == values[0]).all() else np.tile(values, (width, 1))
