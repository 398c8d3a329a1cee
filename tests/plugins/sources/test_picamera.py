"""picamera2 is faked here, with the traps of the real one."""

import errno
import os
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from sightd import SightdError
from sightd.daemon.configuration import resolve_config
from sightd.imaging.scaler import Scaler
from sightd.plugins.sources import device_errors
from sightd.plugins.sources.picamera2.source import PicameraOptions, PicameraSource
from tests.support import fake_picamera2


def yuv420(y, u, v):
    """704x576 with a stride of 768, and 255 in the padding."""
    planes = [
        np.pad(np.full((576 // n, 704 // n), value), ((0, 0), (0, 64 // n)), constant_values=255)
        for value, n in ((y, 1), (u, 2), (v, 2))
    ]
    return np.concatenate(planes, axis=None).astype(np.uint8).reshape(864, 768)


def packed(*pixel):
    return np.full((576, 704, len(pixel)), pixel, np.uint8)


@pytest.fixture
def fake(monkeypatch, tmp_path):
    """The class of the cameras that are opened from now on."""
    camera = type("Picamera2", (fake_picamera2.Picamera2,), {"calls": []})
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=camera))
    monkeypatch.setitem(sys.modules, "libcamera", fake_picamera2.libcamera)
    monkeypatch.setenv("LIBCAMERA_LOG_LEVELS", "*:WARN")
    monkeypatch.setattr(device_errors, "DEVICES", tmp_path)
    monkeypatch.setattr(device_errors, "KERNEL_NODES", tmp_path / "sys")
    return camera


def frames(address="picamera2:0", **options):
    return PicameraSource(address, PicameraOptions(**options)).frames()


def first_frame(**options):
    offers = frames(**options)
    return next(offers).make()


@pytest.mark.parametrize(
    ("applied", "array", "space"),
    [
        ("RGB888", packed(0, 0, 255), "sRGB"),
        ("BGR888", packed(255, 0, 0), "sRGB"),
        ("XRGB8888", packed(0, 0, 255, 255), "Rec709"),
        ("XBGR8888", packed(255, 0, 0, 255), "Rec709"),
        ("YUV420", yuv420(63, 102, 240), "Rec709"),
        ("YUV420", yuv420(81, 90, 240), "SMPTE170M"),
        ("YUV420", yuv420(76, 85, 255), "sYCC"),
        ("YUV420", yuv420(76, 85, 255), "Rec709/Rec709/Rec601/Full"),
        ("YUYV", np.tile(np.array([63, 102, 63, 240], np.uint8), (576, 384)).reshape(576, 768, 2), "Rec709"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_red_arrives_red_in_the_format_that_was_applied(fake, applied, array, space):
    fake.applied, fake.array, fake.space = applied, array, space
    frame = first_frame()
    assert frame.format.upright_size == (704, 576)
    assert np.abs(Scaler().scale(frame, (64, 64)).astype(int) - (255, 0, 0)).max() <= 3


def test_a_stall_is_reported_jobs_are_cancelled_before_the_stop_and_no_unwanted_frame_is_copied(fake):
    with pytest.raises(SightdError, match="no frame for 4 s"):
        list(frames())
    assert fake.calls == ["start", *["release"] * 5, "cancel_all_and_flush", "stop", "close"]


def test_a_slow_frame_rate_lengthens_the_wait(fake):
    with pytest.raises(SightdError, match="no frame for 14 s"):
        list(frames(controls={"FrameRate": "0.1"}))


def test_reopening_after_errors_releases_each_request_once_and_leaks_nothing(fake):
    def in_use():
        return len(os.listdir("/proc/self/fd")), threading.active_count()

    before, kept = in_use(), []
    for cycle in range(200):
        fake.array = packed(0, 0, 0) if cycle % 2 else RuntimeError("failed to find buffer")
        # The errors are kept, so that the garbage collector closes nothing.
        kept.append(offers := frames())
        offer = [next(offers) for _ in range(5)][-1]
        if cycle % 2:
            offer.make()
        else:
            with pytest.raises(SightdError, match="camera 0: failed to find buffer"):
                offer.make()
        offers.close()
    assert (fake.calls.count("release"), fake.calls.count("close")) == (1000, 200)
    assert all(now <= then for now, then in zip(in_use(), before, strict=True))


def test_a_configuration_sets_the_controls(fake, tmp_path):
    controls = """{AfMode: continuous, AeEnable: no, ExposureTime: 0, Brightness: -0.5, ColourGains: [1.5, 2],
        FrameRate: 10, ScalerCrop: [0, 0, 640, 480], AfWindows: [1, 2, 3, 4], NoiseReductionMode: Off}"""
    path = tmp_path / "sightd.yaml"
    path.write_text(f"cameras: {{door: {{source: 'picamera2:0', rotation: 90, controls: {controls}}}}}")
    (camera,) = resolve_config(path).config.cameras
    assert first_frame(**vars(camera.source.options))
    expected = {
        "ScalerCrops": [(0, 0, 640, 480)],
        "AfMode": 2,
        "AeEnable": False,
        "ExposureTime": 0,
        "Brightness": -0.5,
        "ColourGains": (1.5, 2.0),
        "FrameRate": 10.0,
        "ScalerCrop": (0, 0, 640, 480),
        "AfWindows": [(1, 2, 3, 4)],
        "NoiseReductionMode": 0,
    }
    assert repr(fake.controls) == repr(expected)

    path.write_text("cameras:\n  door:\n    source: picamera2:0\n    rotation: 45")
    with pytest.raises(SightdError, match=r"yaml:4: cameras\.door\.rotation: expected 0, 90, 180 or 270"):
        resolve_config(path)


@pytest.mark.parametrize(
    ("sensor", "options", "mode", "size"),
    [
        ("imx219", {}, (1640, 1232), (960, 720)),
        ("imx219", {"resolution": (640, 480)}, (1640, 1232), (640, 480)),
        ("imx219", {"resolution": (1920, 1080)}, (1640, 1232), (1438, 1080)),
        ("imx219", {"resolution": (3280, 2464)}, (3280, 2464), (3280, 2464)),
        ("imx219", {"sensor_mode": (1920, 1080)}, (1920, 1080), (1280, 720)),
        ("ov5647", {"resolution": (640, 480)}, (1296, 972), (640, 480)),
        ("imx708", {}, (2304, 1296), (1280, 720)),
        ("imx708", {"resolution": (640, 480)}, (2304, 1296), (640, 360)),
        ("imx708", {"controls": {"ScalerCrop": ("1000", "0", "2592", "2592")}}, (2304, 1296), (720, 720)),
    ],
)
def test_the_whole_view_is_seen_at_any_resolution(fake, sensor, options, mode, size):
    fake.sensor = sensor
    first_frame(**options)
    assert fake.requested["sensor"] == {"output_size": mode, "bit_depth": 10}
    assert fake.requested["main"]["size"] == size


def test_a_camera_without_modes_a_mode_that_is_missing_and_a_crop_outside_it(fake):
    with pytest.raises(SightdError, match="no mode 640x480; it has 1536x864, 2304x1296, 4608x2592"):
        first_frame(sensor_mode=(640, 480))
    with pytest.raises(SightdError, match=r"ScalerCrop.*within the sensor mode's \[768, 432, 3072, 1728\]"):
        first_frame(sensor_mode=(1536, 864), controls={"ScalerCrop": ("0", "0", "2304", "1296")})
    fake.sensor = "webcam"
    first_frame()
    assert (fake.requested["sensor"], fake.requested["main"]["size"]) == ({}, (1280, 720))


def test_the_exposure_may_lengthen_as_fps_allows_and_follows_a_reload(fake):
    source = PicameraSource("picamera2:0", PicameraOptions())
    offers = source.frames()
    for fps, durations in (
        (None, (33_333, 66_666)),
        (10, (33_333, 100_000)),
        (1, (33_333, 200_000)),
        (90, (20_000,) * 2),
    ):
        source.set_fps(fps)
        next(offers)
        assert fake.controls == {"FrameDurationLimits": durations, "AfMode": 2}
    first_frame(controls={"ExposureTime": "500000", "LensPosition": "0.5"})
    assert fake.controls == {"FrameDurationLimits": (33_333, 500_000), "ExposureTime": 500_000, "LensPosition": 0.5}


def test_a_tuning_file_by_name_or_by_path(fake, tmp_path):
    def tuning(written):
        (tmp_path / "a.yaml").write_text(f"cameras: {{door: {{source: 'picamera2:0', tuning_file: {written}}}}}")
        fake.is_listed = False
        first_frame(**vars(resolve_config(tmp_path / "a.yaml").config.cameras[0].source.options))
        return fake.tuning

    (tmp_path / "own.json").write_text('{"version": 2}')
    assert (tuning("imx219_noir.json"), tuning("./own.json")) == ({"name": "imx219_noir.json"}, {"version": 2})
    with pytest.raises(SightdError, match=r"there is no noir\.json in /usr/share"):
        tuning("noir.json")


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("exposure_time", "1", 'does not have it; did you mean "ExposureTime"'),
        ("Zzz", "1", "it has AeEnable, AfMode"),
        ("ExposureTime", "5", 'a whole number from 26 to 1000000, found "5"'),
        ("ExposureTime", "100.5", "a whole number"),
        ("Brightness", "nan", "a number from -1 to 1"),
        ("Brightness", ("0", "1"), "one value, found 2"),
        ("ColourGains", "2", "a list of 2, found 1"),
        ("ScalerCrop", ("0", "0"), "a list of 4"),
        ("AeEnable", "2", "true or false"),
        ("AfMode", "always", "choose from Manual, Auto, Continuous"),
        ("AfMode", "3", "from 0 to 2"),
        ("FrameRate", "0", "from 0.05 to 50"),
    ],
)
def test_a_bad_control_is_named_and_the_camera_is_not_started(fake, name, value, problem):
    with pytest.raises(SightdError, match=f'the control "{name}": .*{problem}'):
        first_frame(controls={name: value})
    assert fake.calls == ["close"]


def wrapped(text):
    error = RuntimeError("Camera __init__ sequence did not complete.")
    error.__cause__ = RuntimeError(text)
    return error


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (wrapped("Failed to acquire camera: Device or resource busy"), "busy; another program"),
        (OSError(errno.EACCES, "Permission denied", "/dev/dma_heap/own"), 'dma_heap/own: .*the group "video"'),
        (OSError(errno.EPERM, "Operation not permitted", "/dev/dma_heap/own"), "dma_heap/own: .*DeviceAllow="),
        (OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)), "CMA memory"),
        (RuntimeError("Could not open any dmaHeap device"), "/dev/dma_heap/.*sandbox"),
        (wrapped("something new"), "camera 0: something new$"),
    ],
)
def test_each_fault_in_opening_has_its_own_reason(fake, fault, reason):
    fake.fault = fault
    with pytest.raises(SightdError, match=reason):
        first_frame()


def test_a_camera_that_is_absent_hidden_or_forbidden(fake, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    with pytest.raises(SightdError, match="there is no camera 3; check its cable"):
        next(frames("picamera2:3"))
    (tmp_path / "sys/video0").mkdir(parents=True)
    with pytest.raises(SightdError, match="a sandbox hides it"):
        next(frames("picamera2:3"))
    (tmp_path / "media0").touch()
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        with pytest.raises(SightdError, match="media0: Permission denied; add this user"):
            next(frames("picamera2:3"))


@pytest.mark.parametrize(
    ("module", "advice"),
    [
        ("raise ValueError('numpy.dtype size changed')", "pip uninstall numpy"),
        ("import libcamera_", "libcamera_ is missing"),
    ],
)
def test_each_broken_install_gets_its_own_advice(module, advice, tmp_path, monkeypatch):
    (tmp_path / "picamera2.py").write_text(module)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SightdError, match=advice):
        next(frames())
