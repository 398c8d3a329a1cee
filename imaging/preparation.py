"""Turns a source's frame into the picture that boxes, zones and snapshots refer to."""

from collections.abc import Callable
from dataclasses import replace

from av.video.reformatter import Interpolation, VideoReformatter

from sightd.core.errors import SourceError
from sightd.core.preparation import Preparation
from sightd.core.records import Frame, FrameFormat
from sightd.imaging.dewarp import Dewarper
from sightd.imaging.equalize import Equalizer
from sightd.imaging.frames import check_picture_size, is_yuv, plane_views
from sightd.imaging.pixel_kernels import NumpyPixelKernels, PixelKernels
from sightd.imaging.staging import FrameStager

# Scaling a video to even sides leaves tags such as 1280:1281.
_NEARLY_SQUARE = 0.01


def displayed_format(layout: FrameFormat, options: Preparation) -> FrameFormat:
    """The frame's own tags combined with the camera's rotation, flips and pixel shape."""
    turns, mirrored = layout.quarter_turns - options.rotation // 90, layout.mirrored
    # A frame is mirrored before it is turned, so a flip afterwards reverses the turn. A vflip adds half a turn.
    if options.hflip != options.vflip:
        turns, mirrored = -turns, not mirrored
    aspect = options.pixel_aspect or layout.pixel_aspect
    return replace(layout, quarter_turns=(turns + 2 * options.vflip) % 4, mirrored=mirrored, pixel_aspect=aspect)


class Preparer:
    """Use one for each stream. `load_kernels` is called only if a step needs them."""

    def __init__(
        self, options: Preparation | None = None, load_kernels: Callable[[], PixelKernels] = NumpyPixelKernels
    ) -> None:
        self._options, self._load_kernels = options or Preparation(), load_kernels
        self._layout: FrameFormat | None = None
        self._dewarper: Dewarper | None = None
        self._equalizer: Equalizer | None = None
        self._stager, self._stretcher = FrameStager(), VideoReformatter()

    def prepare(self, frame: Frame) -> Frame:
        """The result has square pixels. It is valid until the next call, and while `frame` is."""
        options = self._options
        if frame.format != self._layout:
            self._layout, self._dewarper, self._equalizer = frame.format, None, None
        # Turns and flips are only tags. Whoever reads the frame turns its own small result, which costs nothing.
        frame = Frame(displayed_format(frame.format, options), frame.planes)
        if abs(frame.format.pixel_aspect - 1) > _NEARLY_SQUARE:
            frame = self._stretch(frame)
        if options.dewarp:
            try:
                self._dewarper = self._dewarper or Dewarper(frame, options.dewarp, options.tilt, self._load_kernels())
            except ValueError as problem:
                raise SourceError(f'"dewarp": {problem}; check "tilt"') from None
            frame = self._dewarper.dewarp(frame)
        if options.equalize:
            self._equalizer = self._equalizer or Equalizer(frame, self._load_kernels())
            frame = self._equalizer.equalize(frame)
        return frame

    def _stretch(self, frame: Frame) -> Frame:
        """Enlarges the side that was stored short, as players do."""
        layout, aspect = frame.format, frame.format.pixel_aspect
        width, height = layout.width, layout.height
        width, height = (
            (2 * round(width * aspect / 2), height) if aspect > 1 else (width, 2 * round(height / aspect / 2))
        )
        check_picture_size(width, height)
        staged = self._stager.to_av_frame(frame)
        stretched = self._stretcher.reformat(staged, width, height, interpolation=Interpolation.BICUBIC, threads=1)
        # The stager has widened the range of grey.
        full_range = layout.full_range or not is_yuv(layout.pixels)
        square = replace(layout, width=width, height=height, full_range=full_range, pixel_aspect=1.0)
        return Frame(square, plane_views(stretched, square))
