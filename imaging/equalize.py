"""Evens out the histogram of a dim frame, with one curve for the whole picture."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sightd.core.records import Bytes, Frame
from sightd.imaging.channels import channels_of
from sightd.imaging.frames import empty_frame, is_yuv
from sightd.imaging.pixel_kernels import PixelKernels

# The curve fades in between these means, as shares of white, so that dusk brings no jump that looks like motion.
_DIM, _DARK = 0.3, 0.15
# Beyond this, mostly noise would be amplified.
_MAX_GAIN = 6.0
_SAMPLES = 16_384
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)
_LEVELS = np.arange(256)


class Equalizer:
    """For frames of one format. Its result is valid until the next call."""

    def __init__(self, sample: Frame, kernels: PixelKernels) -> None:
        layout, self._kernels = sample.format, kernels
        self._result = empty_frame(layout)
        self._is_rgb = not is_yuv(layout.pixels) and layout.pixels != "gray"
        self._black, self._white = (0, 255) if layout.full_range or self._is_rgb else (16, 235)
        self._step = max(1, math.isqrt(layout.width * layout.height // _SAMPLES))

    def equalize(self, frame: Frame) -> Frame:
        """A frame that is bright enough is returned as it is."""
        sources = _stored_channels(frame)
        sampled = [channel[:: self._step, :: self._step] for channel in sources[: 3 if self._is_rgb else 1]]
        grey = _table(np.tensordot(_LUMA_WEIGHTS, sampled, 1)) if self._is_rgb else sampled[0]
        counts = np.bincount(grey.clip(self._black, self._white).ravel(), minlength=256)
        shares = counts[self._black : self._white + 1] / counts.sum()
        levels = np.linspace(0, 1, len(shares))
        mean = float(shares @ levels)
        if mean >= _DIM:
            return frame
        # With the root, a large even area such as the night sky does not take most of the range.
        slopes = np.minimum(np.sqrt(shares) / np.sqrt(shares).sum() * len(shares), _MAX_GAIN)
        even = np.cumsum(slopes + 1 - slopes.mean())
        curve = levels + ((even - even[0]) / (even[-1] - even[0]) - levels) * min(1, (_DIM - mean) / (_DIM - _DARK))
        span = self._white - self._black
        brightness = _table(np.interp(_LEVELS, self._black + levels * span, self._black + curve * span))
        # Colour differences grow with the brightness, or the picture would turn pale.
        gain = float(shares @ curve) / mean if mean else 1.0
        colour = brightness if self._is_rgb else _table(128 + (_LEVELS - 128) * gain)
        for source, table, target in zip(
            sources, (brightness, colour, colour), _stored_channels(self._result), strict=False
        ):
            self._kernels.look_up(source, table, target)
        return self._result


def _stored_channels(frame: Frame) -> tuple[Bytes, ...]:
    return channels_of(Frame(replace(frame.format, quarter_turns=0, mirrored=False), frame.planes))


def _table(values: ArrayLike) -> Bytes:
    return np.asarray(np.rint(np.clip(values, 0, 255)), np.uint8)
