"""A USB or other V4L2 camera.

FFmpeg's own V4L2 reader is not used: it ignores `bytesperline` and the driver's colour tags.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

from sightd.core import limits
from sightd.core.errors import SourceError
from sightd.core.options import Dimensions
from sightd.core.records import Bytes, Frame, FrameFormat
from sightd.imaging.frames import check_picture_size, frame_from_av, frame_from_buffer
from sightd.plugins.protocols import Offer, Pace
from sightd.plugins.sources.device_errors import describe_fault
from sightd.plugins.sources.v4l2.device import AppliedFormat, Device

# The best format comes first. V4L2's codes give the bytes in memory order.
PIXELS = {
    "YUYV": "yuyv422",
    "NV12": "nv12",
    "YU12": "yuv420p",
    "UYVY": "uyvy422",
    "RGB3": "rgb24",
    "BGR3": "bgr24",
    "MJPG": None,
    "JPEG": None,
    "GREY": "gray",
}


@dataclass(frozen=True)
class V4l2Options:
    resolution: Dimensions | None = None
    """The default is the size that the device is set to."""
    format: Literal["YUYV", "NV12", "YU12", "UYVY", "RGB3", "BGR3", "MJPG", "JPEG", "GREY"] | None = None


class V4l2Source:
    Options: ClassVar[type] = V4l2Options
    pace: ClassVar[Pace] = "camera"

    def __init__(self, address: str, options: V4l2Options) -> None:
        self._path = address
        self._options = options

    def frames(self) -> Generator[Offer, None, None]:
        try:
            # Open the path as it was written, so that a link is followed to wherever the camera is now.
            with Device(self._path) as device:
                applied = device.set_format(self._choose(device.formats()), self._options.resolution)
                if applied.code not in PIXELS:
                    raise SourceError(f"{self._path} insists on the format {applied.code}, which sightd cannot read")
                check_picture_size(applied.width, applied.height)
                pixels = PIXELS[applied.code]
                read = _raw_reader(pixels, applied) if pixels else _jpeg_reader()
                for data in device.stream():
                    yield Offer(None if data is None else partial(read, data))
        except OSError as cause:
            raise SourceError(describe_fault(self._path, cause)) from None

    def _choose(self, offered: list[str]) -> str:
        for code in [self._options.format] if self._options.format else PIXELS:
            if code in offered:
                return code
        wanted = self._options.format or "a format that sightd reads"
        raise SourceError(f"{self._path} does not offer {wanted}; it has {', '.join(offered) or 'none'}")


def _raw_reader(pixels: str, applied: AppliedFormat) -> Callable[[Bytes], Frame | None]:
    # Monochrome sensors use every level, and leave the tag at its default.
    layout = FrameFormat(pixels, applied.width, applied.height, applied.matrix, applied.full_range or pixels == "gray")

    def read(data: Bytes) -> Frame | None:
        try:
            return frame_from_buffer(layout, data, applied.stride or layout.plane_shapes[0][1])
        except SourceError:
            # The frame was cut short, which not every driver flags.
            return None

    return read


def _jpeg_reader() -> Callable[[Bytes], Frame | None]:
    import av

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"max_pixels": str(limits.MAX_PICTURE_PIXELS)}

    def read(data: Bytes) -> Frame | None:
        try:
            return next(map(frame_from_av, decoder.decode(av.Packet(data.tobytes()))), None)
        except av.FFmpegError:
            return None

    return read
