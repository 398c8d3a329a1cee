"""A Raspberry Pi camera, through picamera2."""

import contextlib
import errno
import os
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Predicate

from sightd.core.errors import SourceError
from sightd.core.options import Dimensions
from sightd.core.records import Frame, FrameFormat, Matrix
from sightd.imaging.frames import frame_from_buffer
from sightd.plugins.protocols import Offer, Pace
from sightd.plugins.sources.device_errors import describe_fault, why_no_camera
from sightd.plugins.sources.picamera2.controls import (
    Written,
    default_controls,
    max_frame_seconds,
    read_controls,
    read_crop,
)
from sightd.plugins.sources.picamera2.sensor import check_crop, choose_mode, fit_window, sensor_modes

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
# A camera drops its first frames while the exposure settles.
_START_FRAMES = 8
_MAX_CONTROLS = 64


@dataclass(frozen=True)
class PicameraOptions:
    resolution: Dimensions = (1280, 720)
    """The frames fit within it, and have the shape of the view."""
    sensor_mode: Dimensions | None = None
    tuning_file: Annotated[str, Predicate(lambda name: "/" not in name)] | Path | None = None
    """The name of one of libcamera's own, or a path."""
    format: Literal["XBGR8888", "XRGB8888", "BGR888", "RGB888", "YUV420", "YUYV"] = "XBGR8888"
    controls: dict[str, Written] = field(default_factory=dict, hash=False)
    """The keys are libcamera's names. Only the open camera knows which controls it has, and their limits."""

    def __post_init__(self) -> None:
        if len(self.controls) > _MAX_CONTROLS:
            raise ValueError(f"controls: {len(self.controls)} are more than the limit of {_MAX_CONTROLS}")
        if {"FrameRate", "FrameDurationLimits"} <= self.controls.keys():
            raise ValueError("controls: FrameRate and FrameDurationLimits set the same thing; keep one")


class PicameraSource:
    Options: ClassVar[type] = PicameraOptions
    pace: ClassVar[Pace] = "camera"

    def __init__(self, address: str, options: PicameraOptions) -> None:
        if not (match := re.fullmatch(r"(?i)picamera2:([0-9]{1,2})", address)):
            raise SourceError("write picamera2:N, where N is the camera's number, from 0")
        self._number = int(match[1])
        self._options = options
        self._fps: float | None = None

    def set_fps(self, fps: float | None) -> None:
        self._fps = fps

    def frames(self) -> Generator[Offer, None, None]:
        camera_class = import_picamera2()
        with self._explain_faults(), contextlib.closing(self._open(camera_class)) as camera:
            self._configure(camera)
            yield from self._capture(camera, _applied_format(camera.camera_config))

    def _open(self, camera_class: Any) -> Any:
        # libcamera reads its tuning when the cameras are first listed, so nothing may list them before this.
        tuning = {"tuning": _load_tuning(camera_class, self._options.tuning_file)} if self._options.tuning_file else {}
        try:
            return camera_class(self._number, **tuning)
        except (RuntimeError, IndexError):
            if self._number < len(camera_class.global_camera_info()):
                raise
        # A camera whose tuning libcamera refuses is left off the list.
        suspects = '"tuning_file" and its cable' if tuning else "its cable"
        advice = why_no_camera() or f'check {suspects}, and see "rpicam-hello --list-cameras"'
        raise SourceError(f"there is no camera {self._number}; {advice}")

    def _configure(self, camera: Any) -> None:
        options, size, sensor = self._options, self._options.resolution, {}
        if mode := choose_mode(sensor_modes(camera), options.resolution, options.sensor_mode):
            if crop := read_crop(options.controls):
                check_crop(crop, mode)
            size = fit_window(crop or mode.window, options.resolution)
            sensor = {"output_size": mode.size, "bit_depth": mode.bit_depth}
        main = {"size": size, "format": options.format}
        camera.configure(camera.create_video_configuration(main=main, sensor=sensor, buffer_count=4))

    def _apply_controls(self, camera: Any, fps: float | None) -> float:
        """Returns the longest that a frame may take."""
        written = read_controls(self._options.controls, camera)
        controls = default_controls(camera, written, fps) | written
        camera.set_controls(controls)
        return max_frame_seconds(controls)

    def _capture(self, camera: Any, layout: FrameFormat) -> Iterator[Offer]:
        frame_seconds = self._apply_controls(camera, fps := self._fps)
        camera.start()
        wait = 2 * _WAIT_SECONDS + _START_FRAMES * frame_seconds
        try:
            while True:
                request = camera.capture_request(wait=wait)
                try:
                    yield Offer(partial(self._copy_frame, request, layout))
                finally:
                    request.release()
                if fps != self._fps:
                    frame_seconds = self._apply_controls(camera, fps := self._fps)
                wait = _WAIT_SECONDS + frame_seconds
        except TimeoutError:
            raise SourceError(f"no frame for {wait:.0f} s; check the camera's cable and power") from None
        finally:
            # A capture that timed out stays queued, and stop() would wait behind it for ever.
            camera.cancel_all_and_flush()
            camera.stop()

    def _copy_frame(self, request: Any, layout: FrameFormat) -> Frame:
        with self._explain_faults():
            array = request.make_array("main")
        # make_array strips the padding of RGB rows but keeps that of YUV rows.
        return frame_from_buffer(layout, array.reshape(-1), array[0].size)

    @contextlib.contextmanager
    def _explain_faults(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, OSError, IndexError) as fault:
            raise SourceError(f"camera {self._number}: {_describe(fault)}") from None


def _load_tuning(camera_class: Any, file: str | Path) -> object:
    try:
        return camera_class.load_tuning_file(str(file))
    except RuntimeError:
        where = "" if isinstance(file, Path) else " in /usr/share/libcamera/ipa/rpi; for your own, write its path"
        raise SourceError(f'"tuning_file": there is no {file}{where}') from None
    except ValueError as cause:
        raise SourceError(f'"tuning_file": {file} is not JSON ({cause})') from None


def _describe(fault: BaseException) -> str:
    # picamera2 wraps what went wrong in "__init__ sequence did not complete".
    while fault.__cause__:
        fault = fault.__cause__
    if isinstance(fault, OSError) and fault.filename:
        return describe_fault(str(fault.filename), fault)
    # libcamera's errors come as text that ends in the system's own.
    text = str(fault)
    if os.strerror(errno.EBUSY) in text:
        return f'{text}; another program is using the camera; "fuser -v /dev/media*" names it'
    if os.strerror(errno.ENOMEM) in text or "failed to allocate" in text:
        return f"{text}; set a smaller resolution or format: YUV420, or give the kernel more CMA memory"
    if "dmaHeap" in text:
        return f"{text}; /dev/dma_heap/vidbuf_cached and linux,cma are missing, or a sandbox hides them"
    advice = why_no_camera()
    return f"{text}; {advice}" if advice else text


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
    # libcamera would print a dozen lines at each opening.
    os.environ.setdefault("LIBCAMERA_LOG_LEVELS", "*:WARN")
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
