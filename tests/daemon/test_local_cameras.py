"""The whole daemon on a Raspberry Pi camera that is faked in its workers."""

import re

import pytest

from tests.support.daemon import DEADLINE, running_daemon, wait_for
from tests.support.needs import ROOT
from tests.support.toy import scene, write_video

PICAMERA2 = """
import pathlib, sys, time
sys.path.insert(0, {root!r})
from tests.support import fake_picamera2

here = pathlib.Path(__file__).parent
if not (here / "mended").exists():
    raise ValueError("numpy.dtype size changed")

class Journal:
    def append(self, call):
        with (here / "calls").open("a") as file:
            print(call, file=file)

class Picamera2(fake_picamera2.Picamera2):
    calls = Journal()

    def capture_request(self, wait):
        try:
            return super().capture_request(wait)
        except TimeoutError:
            self.calls.append("stall")
            time.sleep(wait)
            raise
"""


@pytest.mark.rig
def test_a_broken_install_and_a_stall_spoil_no_other_camera_and_no_exit(tmp_path_factory, toy_model, monkeypatch):
    def calls():
        return [call for call in (folder / "calls").read_text().split() if call not in ("make_array", "release")]

    folder = tmp_path_factory.mktemp("pi")
    (folder / "picamera2.py").write_text(PICAMERA2.format(root=str(ROOT)))
    (folder / "libcamera.py").write_text(
        "from picamera2 import fake_picamera2\ncontrols = fake_picamera2.libcamera.controls"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    write_video(folder / "clip.mp4", [scene()] * 3)
    cameras = {"pi": {"source": "picamera2:0", "timeout": 20}, "clip": {"source": "clip.mp4", "loop": True, "fps": 5}}
    with running_daemon(folder, toy_model, cameras) as daemon:
        assert "pip uninstall numpy" in daemon.expect("camera", camera="pi")["reason"]
        daemon.expect("detections", camera="clip")
        (folder / "mended").touch()
        daemon.expect("detections", camera="pi")
        wait_for(lambda: calls().count("stall") == 2)
        assert re.search("pi is back after a drop of .* s: no frame for 4 s", daemon.log)
        daemon.process.terminate()
        assert daemon.process.wait(DEADLINE) == 0
    assert calls() == ["start", "stall", "cancel_all_and_flush", "stop", "close"] * 2
