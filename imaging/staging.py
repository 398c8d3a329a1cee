"""Hands frames to libswscale, which reads past the end of a row, with as little copying as is safe."""

import mmap

import av
import numpy as np

from sightd.core.records import SPARE_BYTES, Bytes, Frame, FrameFormat
from sightd.imaging.frames import FULL_RANGE_TAG, LIMITED_RANGE_TAG, MATRIX_TAGS, is_yuv, plane_views

# PyAV can wrap these formats plane by plane, if the sides are even.
_WRAPPED = ("yuv420p", "yuv422p", "yuv444p", "nv12")
# libswscale takes grey for full range, whatever its tag says.
_FULL_LEVELS = np.rint((np.arange(256) - 16) * 255 / 219).clip(0, 255).astype(np.uint8)


class FrameStager:
    """Wraps frames for FFmpeg. It keeps one frame with FFmpeg's own padding, for the planes that must be copied."""

    def __init__(self) -> None:
        self._padded: tuple[FrameFormat, av.VideoFrame] | None = None

    def to_av_frame(self, frame: Frame) -> av.VideoFrame:
        """The result is valid until the next call, and while `frame` is. Keeping it would pin a driver's buffer."""
        layout = frame.format
        wraps = layout.pixels in _WRAPPED and layout.width % 2 == layout.height % 2 == 0
        planes = list(frame.planes)
        for index, plane in enumerate(frame.planes):
            if not wraps or not _is_safe_in_place(plane):
                planes[index] = padded = plane_views(self._padded_frame(layout), layout)[index]
                padded[...] = _FULL_LEVELS[plane] if layout.pixels == "gray" and not layout.full_range else plane
        staged = av.VideoFrame.from_dlpack(tuple(planes), layout.pixels) if wraps else self._padded_frame(layout)
        if is_yuv(layout.pixels):
            staged.colorspace = MATRIX_TAGS[layout.matrix]
        staged.color_range = FULL_RANGE_TAG if layout.full_range or staged.format.is_rgb else LIMITED_RANGE_TAG
        return staged

    def _padded_frame(self, layout: FrameFormat) -> av.VideoFrame:
        if self._padded is None or self._padded[0] != layout:
            self._padded = layout, av.VideoFrame(layout.width, layout.height, layout.pixels)
        return self._padded[1]


def _is_safe_in_place(plane: Bytes) -> bool:
    """Every row but the last is followed by the next, so only a read past the plane's end can be unsafe."""
    (rows, used), (pitch, step) = plane.shape, plane.strides
    # NumPy exports nothing that is read-only through the DLPack version that PyAV asks for.
    if step != 1 or pitch < used or not plane.flags.writeable:
        return False
    whole = plane
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if isinstance(whole.base, memoryview | mmap.mmap):
        whole = np.asarray(memoryview(whole.base))
    end = plane.ctypes.data + (rows - 1) * pitch + used
    return whole.flags.c_contiguous and bool(end + SPARE_BYTES <= whole.ctypes.data + whole.nbytes)
