"""As much of picamera2 and libcamera as sightd uses, with the traps of the real ones."""

import enum
import json
import os
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np

libcamera = SimpleNamespace(
    controls=SimpleNamespace(
        AfModeEnum=enum.IntEnum("AfModeEnum", "Manual Auto Continuous", start=0),
        draft=SimpleNamespace(NoiseReductionModeEnum=enum.IntEnum("NoiseReductionModeEnum", "Off Fast", start=0)),
    )
)
# The type, the length of a list, and the limits.
_CONTROLS = {
    "AeEnable": ("Bool", 0, False, True),
    "AfMode": ("Integer32", 0, 0, 2),
    "AfWindows": ("Rectangle", 2**64 - 1, (0, 0, 0, 0), (65535,) * 4),
    "Brightness": ("Float", 0, -1.0, 1.0),
    "ColourGains": ("Float", 2, 0.0, 32.0),
    "ExposureTime": ("Integer32", 0, 26, 1_000_000),
    "FrameDurationLimits": ("Integer64", 2, 20_000, 20_000_000),
    "LensPosition": ("Float", 0, 0.0, 15.0),
    "NoiseReductionMode": ("Integer32", 0, 0, 4),
    "ScalerCrop": ("Rectangle", 0, (0, 0, 64, 64), (0, 0, 4608, 2592)),
    "ScalerCrops": ("Rectangle", 2**64 - 1, (0, 0, 64, 64), (0, 0, 4608, 2592)),
}
# As "rpicam-hello --list-cameras" gives them: the size, the bits and the window.
_MODES = {
    "ov5647": [
        ((640, 480), 10, (16, 0, 2560, 1920)),
        ((1296, 972), 10, (0, 0, 2592, 1944)),
        ((1920, 1080), 10, (348, 434, 1928, 1080)),
        ((2592, 1944), 10, (0, 0, 2592, 1944)),
    ],
    "imx219": [
        (size, bits, window)
        for bits in (8, 10)
        for size, window in (
            ((640, 480), (1000, 752, 1280, 960)),
            ((1640, 1232), (0, 0, 3280, 2464)),
            ((1920, 1080), (680, 692, 1920, 1080)),
            ((3280, 2464), (0, 0, 3280, 2464)),
        )
    ],
    "imx708": [
        ((1536, 864), 10, (768, 432, 3072, 1728)),
        ((2304, 1296), 10, (0, 0, 4608, 2592)),
        ((4608, 2592), 10, (0, 0, 4608, 2592)),
    ],
}


class Picamera2:
    """Stalls after five frames. A subclass sets what differs, and has its own `calls`."""

    applied, space, array = "BGR888", "sRGB", np.zeros((576, 704, 3), np.uint8)
    sensor, is_listed = "imx708", False
    fault = controls = calls = requested = tuning = None

    @classmethod
    def global_camera_info(cls):
        cls.is_listed = True
        return [{"Model": "imx708", "Id": "/base/soc/i2c0mux"}]

    @staticmethod
    def load_tuning_file(name):
        if name == "imx219_noir.json":
            return {"name": name}
        if not os.path.isfile(name):
            raise RuntimeError("Tuning file not found")
        return json.loads(Path(name).read_text())

    @property
    def sensor_modes(self):
        if self.sensor not in _MODES:
            return [{"format": "MJPEG"}]
        return [{"size": size, "bit_depth": bits, "crop_limits": window} for size, bits, window in _MODES[self.sensor]]

    def __init__(self, number, tuning=None):
        # libcamera has read its tuning once the cameras have been listed.
        type(self).tuning = None if self.is_listed else tuning
        self.global_camera_info()[number]
        if self.fault:
            raise self.fault
        self._buffers, self._held, self._frames_left, self._queued_jobs = [], set(), 5, 0
        self._closed = threading.Event()
        self._loop = threading.Thread(target=self._closed.wait, daemon=True)
        self._loop.start()

    def create_video_configuration(self, **options):
        return options

    def configure(self, config):
        type(self).requested = config
        self._buffers = [os.open(os.devnull, os.O_RDONLY) for _ in range(config["buffer_count"])]
        main = {"format": self.applied, "size": (704, 576)}
        self.camera_config = {"main": main, "colour_space": f"<libcamera.ColorSpace '{self.space}'>"}
        self.camera_controls = {name: (low, high, None) for name, (_, _, low, high) in _CONTROLS.items()}
        self.camera_ctrl_info = {
            name: (SimpleNamespace(type=SimpleNamespace(name=kind), isArray=size > 0, size=size), None)
            for name, (kind, size, _, _) in _CONTROLS.items()
        }

    def set_controls(self, controls):
        type(self).controls = controls

    def start(self):
        self.calls.append("start")

    def capture_request(self, wait):
        assert wait > 0
        if not self._frames_left or len(self._held) == len(self._buffers):
            self._queued_jobs += 1
            raise TimeoutError
        self._frames_left -= 1
        self._held.add(number := self._frames_left)
        return SimpleNamespace(make_array=lambda _: self._copy(number), release=lambda: self._release(number))

    def _copy(self, number):
        assert number in self._held, "the request was released"
        self.calls.append("make_array")
        if isinstance(self.array, Exception):
            raise self.array
        return self.array

    def _release(self, number):
        self._held.remove(number)
        self.calls.append("release")

    def cancel_all_and_flush(self):
        self._queued_jobs = 0
        self.calls.append("cancel_all_and_flush")

    def stop(self):
        if self._queued_jobs:
            raise AssertionError("the real one waits here for ever")
        self.calls.append("stop")

    def close(self):
        self._closed.set()
        self._loop.join()
        for descriptor in self._buffers:
            os.close(descriptor)
        self.calls.append("close")
