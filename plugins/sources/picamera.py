"""A Raspberry Pi camera, through picamera2."""

import contextlib
import re
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from sightd.core.errors import SourceError
from sightd.core.options import Dimensions
from sightd.core.records import Frame, FrameFormat, Matrix
from sightd.imaging.frames import frame_from_buffer
from sightd.plugins.protocols import Pace

# libcamera names formats by word order, so BGR888 yields R, G, B bytes.
_PIXELS = {
    "BGR888": "rgb24",
    "RGB888": "bgr24",
    "XBGR8888": "rgb0",
    "XRGB8888": "bgr0",
    "YUV420": "yuv420p",
    "NV12": "nv12",
    "YUYV": "yuyv422",
    "UYVY": "uyvy422",
}
_WAIT_SECONDS = 4.0


@dataclass(frozen=True)
class PicameraOptions:
    resolution: Dimensions = (1280, 720)
    format: Literal["XBGR8888", "XRGB8888", "BGR888", "RGB888", "YUV420", "YUYV"] = "XBGR8888"


class PicameraSource:
    Options: ClassVar[type] = PicameraOptions
    pace: ClassVar[Pace] = "camera"

    def __init__(self, address: str, options: PicameraOptions) -> None:
        if not (match := re.fullmatch(r"(?i)picamera2:([0-9]{1,2})", address)):
            raise SourceError("write picamera2:N, where N is the camera's number, from 0")
        self._number = int(match[1])
        self._options = options

    def frames(self) -> Generator[Frame, None, None]:
        camera_class = import_picamera2()
        try:
            with contextlib.closing(camera_class(self._number)) as camera:
                main = {"size": self._options.resolution, "format": self._options.format}
                camera.configure(camera.create_video_configuration(main=main, buffer_count=4))
                layout = _applied_format(camera.camera_config)
                camera.start()
                yield from _capture(camera, layout)
        except TimeoutError:
            raise SourceError(f"no frame for {_WAIT_SECONDS:g} s; check the camera's cable and power") from None
        except IndexError:
            raise SourceError(f'there is no camera {self._number}; see "rpicam-hello --list-cameras"') from None
        except (RuntimeError, OSError) as cause:
            raise SourceError(f"camera {self._number} failed ({cause}); is another program using it?") from None


def _capture(camera: Any, layout: FrameFormat) -> Generator[Frame, None, None]:
    try:
        while True:
            request = camera.capture_request(wait=_WAIT_SECONDS)
            try:
                array = request.make_array("main")
            finally:
                request.release()
            # make_array strips the padding of RGB rows but keeps that of YUV rows.
            yield frame_from_buffer(layout, array.reshape(-1), array[0].size)
    finally:
        # A capture that timed out stays queued, and stop() would wait behind it for ever.
        camera.cancel_all_and_flush()
        camera.stop()


def _applied_format(applied: dict[str, Any]) -> FrameFormat:
    """libcamera may silently change what was asked for."""
    name = str(applied["main"]["format"])
    if name not in _PIXELS:
        raise SourceError(f"the camera gives {name}, which sightd cannot read; set another format")
    # This prints as <libcamera.ColorSpace 'sYCC'>, or with primaries/transfer/matrix/range for the name.
    space = re.findall(r"[\w/]+", str(applied.get("colour_space")))[-1].split("/")
    encoding = space[2] if len(space) == 4 else space[0]
    matrix: Matrix = "bt709" if "709" in encoding else "bt2020" if "2020" in encoding else "bt601"
    width, height = applied["main"]["size"]
    return FrameFormat(_PIXELS[name], width, height, matrix, full_range=space[-1] in ("sYCC", "sRGB", "Full"))


def import_picamera2() -> Any:
    try:
        from picamera2 import Picamera2
    except ImportError as cause:
        raise SourceError(
            f'{cause.name or "picamera2"} is missing: run "sudo apt install python3-picamera2", '
            "and make sightd's virtual environment with --system-site-packages"
        ) from None
    except ValueError as cause:
        raise SourceError(
            f"picamera2 does not fit this environment's numpy ({cause}); "
            'run "pip uninstall numpy" in it, so that the system\'s own is used'
        ) from None
    return Picamera2
