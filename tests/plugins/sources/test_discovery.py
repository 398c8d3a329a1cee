import contextlib
import errno
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from sightd.core.errors import SourceError
from sightd.plugins.sources import discovery

# A Raspberry Pi 4 with a camera module and a USB camera, and from video21 on, an RK3588.
NODES = {
    "video0": ("unicam", ["YUYV"]),
    "video1": ("uvcvideo", ["MJPG", "YUYV"]),
    "video2": SourceError("only metadata"),
    "video3": OSError(errno.EACCES, os.strerror(errno.EACCES)),
    "video14": ("bcm2835-isp", ["NV12"]),
    "video20": ("other", ["Y12P"]),
    "video21": ("rkisp_v6", ["NV12"], "rkisp_mainpath"),
    "video22": ("rkisp_v6", ["NV12"], "rkisp_selfpath"),
    "video23": ("rkisp_v6", ["NV12"], "rkisp_fbcpath"),
    "video24": ("rk_hdmirx", ["NV12"], "rk_hdmirx"),
}
PICAMERA2 = """
class Picamera2:
    def global_camera_info():
        return [{"Model": "Webcam", "Id": "/base/scb/usb@0,0-1.1"}, {"Model": "imx708", "Id": "/base/soc/i2c0mux"}]
"""


def open_device(path):
    if isinstance(node := NODES[Path(path).name], Exception):
        raise node
    driver, formats, card = (*node, "Webcam")[:3]
    return contextlib.nullcontext(SimpleNamespace(driver=driver, card=card, formats=lambda: formats))


def test_each_camera_is_found_once_by_its_stable_name(tmp_path, monkeypatch, caplog):
    for name in NODES:
        (tmp_path / name).touch()
    (tmp_path / "v4l/by-id").mkdir(parents=True)
    (tmp_path / "v4l/by-id/usb-Webcam").symlink_to("../../video1")
    (tmp_path / "picamera2.py").write_text(PICAMERA2)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(discovery, "DEVICES", tmp_path)
    monkeypatch.setattr(discovery, "Device", open_device)
    try:
        found = [(camera.address, camera.description) for camera in discovery.find_cameras()]
    finally:
        del sys.modules["picamera2"]
    assert found == [
        ("picamera2:1", "imx708"),
        (f"{tmp_path}/v4l/by-id/usb-Webcam", "Webcam"),
        (f"{tmp_path}/video21", "rkisp_mainpath"),
    ]
    assert 'video3: Permission denied; add this user to the group "video"' in caplog.text
