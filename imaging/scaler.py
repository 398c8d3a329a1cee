"""Resizes a frame and converts its colours with libswscale."""

import av
from av.video.reformatter import Interpolation, VideoReformatter

from sightd.core.errors import SourceError
from sightd.core.records import Bytes, Frame, FrameFormat, Size
from sightd.imaging.frames import FULL_RANGE_TAG, is_yuv, plane_views, set_upright
from sightd.imaging.staging import FrameStager

# Without these flags, colour is kept at half the width and rounded coarsely.
_EXACT = Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP | Interpolation.ACCURATE_RND
_QUALITY = Interpolation.BILINEAR | _EXACT
# AREA uses every stored pixel, with about half the taps of BILINEAR. Where it enlarges, it interpolates linearly.
_YUV_QUALITY = Interpolation.AREA | _EXACT


class Scaler:
    """Keeps its filters and its staging frame from one call to the next, so use one for each stream."""

    def __init__(self) -> None:
        self._stager = FrameStager()
        self._resizer, self._converter = VideoReformatter(), VideoReformatter()

    def scale(self, frame: Frame, size: Size, pixels: str = "rgb24") -> Bytes:
        """Returns upright (height, width, channels) at `size`.

        It is valid until the next call, and while `frame` is.
        """
        layout = frame.format
        width, height = size[::-1] if layout.quarter_turns % 2 else size
        if layout.pixels == pixels != "gray" and (layout.width, layout.height) == (width, height):
            return _upright(frame.planes[0], layout, (width, height))
        try:
            source = self._stager.to_av_frame(frame)
            if is_yuv(layout.pixels) and pixels != "gray":
                # Resize while still in YUV: libswscale's vertical filter has NEON for planes, but is plain C for RGB.
                source = self._resizer.reformat(source, width, height, "yuv444p", interpolation=_YUV_QUALITY, threads=1)
            scaled = self._converter.reformat(
                source, width, height, pixels, interpolation=_QUALITY, dst_color_range=FULL_RANGE_TAG, threads=1
            )
        except av.FFmpegError as cause:
            problem = f"cannot scale {layout.width}x{layout.height} {layout.pixels} to {width}x{height}"
            raise SourceError(f"{problem}: {cause.strerror}") from None
        return _upright(plane_views(scaled, FrameFormat(pixels, width, height))[0], layout, (width, height))


def _upright(rows: Bytes, layout: FrameFormat, size: Size) -> Bytes:
    return set_upright(rows.reshape(size[1], size[0], -1), layout.quarter_turns, mirrored=layout.mirrored)
