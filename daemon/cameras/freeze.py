"""Detects a camera that keeps sending the same picture. A live sensor's noise makes each frame differ."""

import zlib
from typing import Literal

import numpy as np

from sightd.core.records import PIXEL_FORMATS, Frame
from sightd.imaging.frames import is_yuv

Verdict = Literal["live", "doubtful", "blank", "frozen"]

_SAMPLED_ROWS = 16
# A camera that has just been opened may show black, or sharpen its still picture, before it shows the same again.
_SETTLE_SECONDS = 2.0
_BLANK_LEVELS = 8
_CHROMA_BYTES = {"yuyv422": slice(1, None, 2), "uyvy422": slice(0, None, 2)}


class FreezeDetector:
    """A camera that `was_frozen` is doubtful until its picture moves, so that reopening alone does not clear it."""

    def __init__(self, seconds: float, *, was_frozen: bool) -> None:
        self._seconds, self._doubtful = seconds, was_frozen
        self._settled: float | None = None
        self._sample: int | None = None
        self._whole: int | None = None
        self._since = 0.0
        self._blank: bool | None = None

    def judge(self, frame: Frame, now: float) -> Verdict:
        if not self._seconds:
            return "live"
        if self._settled is None:
            self._settled = now + min(_SETTLE_SECONDS, self._seconds / 2)
        may_clear = self._doubtful and now >= self._settled
        if self._has_changed(frame):
            self._since, self._blank = now, None
            self._doubtful &= not may_clear
        elif (overdue := now - self._since >= self._seconds) or may_clear:
            if self._blank is None:
                self._blank = _is_blank(frame)
            if self._blank:
                self._doubtful = False
                return "blank" if overdue else "live"
            if overdue:
                return "frozen"
        return "doubtful" if self._doubtful else "live"

    def _has_changed(self, frame: Frame) -> bool:
        """A few rows settle it for a live picture. All are read only when those are the same as before."""
        first = frame.planes[0]
        sample = zlib.crc32(first[:: max(1, len(first) // _SAMPLED_ROWS)].tobytes())
        whole = None
        if sample == self._sample or self._doubtful:
            whole = 0
            for plane in frame.planes:
                whole = zlib.crc32(np.ascontiguousarray(plane).data, whole)
        changed = (sample, whole) != (self._sample, self._whole)
        self._sample, self._whole = sample, whole
        return changed


def _is_blank(frame: Frame) -> bool:
    """Evenly black, grey or white, as in the dark or behind a shutter. An even colour is a fault's, or "no signal"."""
    pixels, levels = frame.format.pixels, []
    for plane, layout in zip(frame.planes, PIXEL_FORMATS[pixels], strict=True):
        # The fourth byte of rgb0 and bgr0 means nothing.
        for offset in range(3 if pixels.endswith("0") else layout.bytes_per_group):
            channel = plane[:, offset :: layout.bytes_per_group]
            levels.append(int(channel.min()))
            if int(channel.max()) - levels[-1] > _BLANK_LEVELS:
                return False
    tints = [128, *levels[_CHROMA_BYTES.get(pixels, slice(1, None))]] if is_yuv(pixels) else levels
    return max(tints) - min(tints) <= _BLANK_LEVELS
