"""A USB or other V4L2 camera.

FFmpeg's own V4L2 reader is not used: it ignores `bytesperline` and the driver's colour tags.
"""

import errno
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

from sightd.core.errors import SourceError
from sightd.core.options import Dimensions
from sightd.core.records import Bytes, Frame, FrameFormat
from sightd.imaging.frames import frame_from_av, frame_from_buffer
from sightd.plugins.protocols import Pace
from sightd.plugins.sources.v4l2_device import Device

# Best first. V4L2's codes give the bytes in memory order.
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
_ADVICE = {
    errno.ENOENT: "is the camera plugged in? /dev/v4l/by-id/ has names that do not change",
    errno.ENODEV: "the camera was unplugged",
    errno.EACCES: 'add this user to the group "video"',
    errno.EPERM: "allow it in the service's DeviceAllow=",
    errno.EBUSY: "another program is using the camera",
    errno.ENOTTY: "it is not a V4L2 device",
}


@dataclass(frozen=True)
class V4l2Options:
    resolution: Dimensions | None = None
    """By default, the size that the device is set to."""
    format: Literal["YUYV", "NV12", "YU12", "UYVY", "RGB3", "BGR3", "MJPG", "JPEG", "GREY"] | None = None


class V4l2Source:
    Options: ClassVar[type] = V4l2Options
    pace: ClassVar[Pace] = "camera"

    def __init__(self, address: str, options: V4l2Options) -> None:
        self._path = address
        self._options = options

    def frames(self) -> Generator[Frame, None, None]:
        try:
            with Device(self._path) as device:
                applied = device.set_format(self._choose(device.formats()), self._options.resolution)
                if applied.code not in PIXELS:
                    raise SourceError(f"{self._path} insists on the format {applied.code}, which sightd cannot read")
                if (pixels := PIXELS[applied.code]) is None:
                    yield from _decode_jpegs(device.stream())
                    return
                # Monochrome sensors use every level, and leave the tag at its default.
                full_range = applied.full_range or pixels == "gray"
                layout = FrameFormat(pixels, applied.width, applied.height, applied.matrix, full_range)
                for data in device.stream():
                    yield frame_from_buffer(layout, data, applied.stride or layout.plane_shapes[0][1])
        except OSError as cause:
            raise SourceError(describe_fault(self._path, cause)) from None

    def _choose(self, offered: list[str]) -> str:
        for code in [self._options.format] if self._options.format else PIXELS:
            if code in offered:
                return code
        wanted = self._options.format or "a format that sightd reads"
        raise SourceError(f"{self._path} does not offer {wanted}; it has {', '.join(offered) or 'none'}")


def describe_fault(path: str, cause: OSError) -> str:
    return f"{path}: {cause.strerror}; {_ADVICE.get(cause.errno or 0, 'the driver reported a fault')}"


def _decode_jpegs(buffers: Iterator[Bytes]) -> Iterator[Frame]:
    import av

    decoder = av.CodecContext.create("mjpeg", "r")
    for data in buffers:
        try:
            yield from map(frame_from_av, decoder.decode(av.Packet(data.tobytes())))
        except av.FFmpegError:
            # USB cameras send a broken frame now and then. A run of them misses the frame deadline.
            continue
