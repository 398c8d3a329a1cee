"""Turns a frame into a network's input."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from sightd.core.records import Bytes, Floats, Frame, FrameFormat
from sightd.imaging.letterbox import Placement
from sightd.imaging.preprocessing import Preprocessing

if TYPE_CHECKING:
    from sightd.imaging.scaler import Scaler


class TensorMaker:
    """For frames of one size."""

    def __init__(self, preprocessing: Preprocessing, placement: Placement) -> None:
        self._layout = FrameFormat(preprocessing.pixel_format, placement.width, placement.height)
        self.placement = placement
        mean, scale = np.array(preprocessing.mean, np.float32), np.array(preprocessing.scale, np.float32)
        self.shape = (*placement.canvas[::-1], preprocessing.channels)
        self._padding = np.tile((preprocessing.pad - mean) * scale, (placement.canvas[0], 1))
        # Each step is a pass over the tensor, so one that changes nothing is left out.
        steps: list[tuple[np.ufunc, Floats]] = [(np.subtract, mean)] if mean.any() else []
        if not steps or (scale != 1).any():
            steps.append((np.multiply, scale))
        self._steps = [(operation, _operand(values, placement.width)) for operation, values in steps]

    def make(self, frame: Frame, canvas: Floats | None = None) -> Floats:
        """(channels, height, width), as a view of `canvas`, which has the shape `self.shape`, or of a new array."""
        canvas = np.empty(self.shape, np.float32) if canvas is None else canvas
        left, top = self.placement.left, self.placement.top
        right, bottom = left + self.placement.width, top + self.placement.height
        canvas[:top] = canvas[bottom:] = self._padding
        canvas[top:bottom, :left], canvas[top:bottom, right:] = self._padding[:left], self._padding[right:]
        values: Bytes | Floats = self._pixels(frame)
        for operation, operand in self._steps:
            values = operation(values, operand, out=canvas[top:bottom, left:right], dtype=np.float32)
        return canvas.transpose(2, 0, 1)

    def _pixels(self, frame: Frame) -> Bytes:
        layout = self._layout
        if frame.format == layout:
            return frame.planes[0].reshape(layout.height, layout.width, -1)
        return self._scaler.scale(frame, (layout.width, layout.height), layout.pixels)

    @functools.cached_property
    def _scaler(self) -> "Scaler":
        # Cameras send their pictures resized, so the inference worker is usually spared FFmpeg's memory.
        from sightd.imaging.scaler import Scaler

        return Scaler()


def _operand(values: Floats, width: int) -> Floats:
    """One number or a whole row, so that NumPy's inner loop is not just one pixel long."""
    return np.asarray(values[0]) if (values == values[0]).all() else np.tile(values, (width, 1))
