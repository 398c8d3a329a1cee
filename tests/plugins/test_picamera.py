"""picamera2 is faked here, with the traps of the real one."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from sightd import SightdError
from sightd.imaging.scaler import Scaler
from sightd.plugins.sources.picamera import PicameraOptions, PicameraSource


def yuv420(y, u, v):
    """704x576 with a stride of 768, and 255 in the padding."""
    planes = [
        np.pad(np.full((576 // n, 704 // n), it), ((0, 0), (0, 64 // n)), constant_values=255)
        for it, n in ((y, 1), (u, 2), (v, 2))
    ]
    return np.concatenate(planes, axis=None).astype(np.uint8).reshape(864, 768)


def packed(*pixel):
    return np.full((576, 704, len(pixel)), pixel, np.uint8)


@pytest.fixture
def install(monkeypatch):
    def install(applied, array, space="Rec709", frames=2):
        calls = []

        class Picamera2:
            def __init__(self, number):
                ["imx708"][number]

            def create_video_configuration(self, **options):
                return options

            def configure(self, config):
                self.camera_config = {
                    "main": {"format": applied, "size": (704, 576)},
                    "colour_space": f"<libcamera.ColorSpace '{space}'>",
                }

            def capture_request(self, wait):
                if calls.count("release") == frames:
                    raise TimeoutError
                return SimpleNamespace(make_array=lambda _: array, release=lambda: calls.append("release"))

            def __getattr__(self, name):
                return lambda: calls.append(name)

        monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))
        return calls

    return install


def frames(address="picamera2:0"):
    return PicameraSource(address, PicameraOptions()).frames()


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
def test_red_arrives_red_in_the_format_that_was_applied(install, applied, array, space):
    install(applied, array, space)
    frame = next(frames())
    assert frame.format.upright_size == (704, 576)
    assert np.abs(Scaler().scale(frame, (64, 64)).astype(int) - (255, 0, 0)).max() <= 3


def test_a_stall_is_reported_and_jobs_are_cancelled_before_the_stop(install):
    calls = install("BGR888", packed(0, 0, 0), frames=2)
    with pytest.raises(SightdError, match="no frame for 4 s"):
        list(frames())
    assert calls == ["start", "release", "release", "cancel_all_and_flush", "stop", "close"]


def test_a_camera_that_is_not_there(install):
    install("BGR888", packed(0, 0, 0))
    with pytest.raises(SightdError, match="there is no camera 3"):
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
