"""Converts and resizes a frame in one pass of libswscale."""

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from sightd.core.errors import SourceError
from sightd.core.records import Bytes, Frame, FrameFormat, Size
from sightd.imaging.frames import FULL_RANGE_TAG, LIMITED_RANGE_TAG, MATRIX_TAGS, plane_views, set_upright

# Without the last three, colour is kept at half the width and rounded coarsely.
_QUALITY = (
    Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP | Interpolation.ACCURATE_RND
)
# libswscale takes grey for full range, whatever its tag says.
_FULL_LEVELS = np.rint((np.arange(256) - 16) * 255 / 219).clip(0, 255).astype(np.uint8)


class Scaler:
    """Keeps its filters and its staging frame from one call to the next, so use one for each stream."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._staged: tuple[FrameFormat, av.VideoFrame] | None = None

    def scale(self, frame: Frame, size: Size, pixels: str = "rgb24") -> Bytes:
        """The upright picture at `size`, as (height, width, channels). It is valid until the next call."""
        layout = frame.format
        width, height = size[::-1] if layout.quarter_turns % 2 else size
        try:
            scaled = self._reformatter.reformat(
                self._stage(frame),
                width,
                height,
                pixels,
                interpolation=_QUALITY,
                dst_color_range=FULL_RANGE_TAG,
                threads=1,
            )
        except av.FFmpegError as cause:
            problem = f"cannot scale {layout.width}x{layout.height} {layout.pixels} to {width}x{height}"
            raise SourceError(f"{problem}: {cause.strerror}") from None
        picture = plane_views(scaled, FrameFormat(pixels, width, height))[0].reshape(height, width, -1)
        return set_upright(picture, layout.quarter_turns, mirrored=layout.mirrored)

    def _stage(self, frame: Frame) -> av.VideoFrame:
        """libswscale reads past the end of a row, so it gets a frame with FFmpeg's own padding."""
        layout = frame.format
        if self._staged is None or self._staged[0] != layout:
            staged = av.VideoFrame(layout.width, layout.height, layout.pixels)
            if not staged.format.is_rgb and layout.pixels != "gray":
                staged.colorspace = MATRIX_TAGS[layout.matrix]
            staged.color_range = FULL_RANGE_TAG if layout.full_range or staged.format.is_rgb else LIMITED_RANGE_TAG
            self._staged = layout, staged
        for staged_plane, plane in zip(plane_views(self._staged[1], layout), frame.planes, strict=True):
            staged_plane[...] = _FULL_LEVELS[plane] if layout.pixels == "gray" and not layout.full_range else plane
        return self._staged[1]
