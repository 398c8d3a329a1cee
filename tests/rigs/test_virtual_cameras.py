"""Real camera stacks from within the installed unit, in a virtual machine: picamera2 on libcamera, V4L2 on vivid."""

import json
import time

import pytest
from PIL import Image, ImageOps

from tests.rigs.support.guest import DEADLINE_SECONDS, PYTHON, virtual_machine
from tests.support.needs import shared

pytestmark = pytest.mark.rig

VIVID = "/dev/v4l/by-path/platform-vivid.0-video-index0"
VIVID_DRIVER = "/sys/bus/platform/drivers/vivid"
# Emulation makes everything dozens of times slower.
CONFIG = f"""
threads: 1
size: 128x96
cameras:
  photo: {{source: "picamera2:0", resolution: 640x480, fps: 0.2, timeout: 120, frozen_after: 0}}
  usb: {{source: {VIVID}, resolution: 320x180, format: YUYV, fps: 0.2, timeout: 120}}
"""
VIRTUAL_CAMERA = """
"Photo":
  supported_formats:
  - {width: 640, height: 480, frame_rates: [1, 1]}
  frames: {path: /srv/frames/}
  model: photo
"""
# Where this machine differs from a Pi: the heap's name and group, no preview library, and no raw sensor modes.
AS_ON_A_PI = """
ln -s system /dev/dma_heap/vidbuf_cached
chgrp video /dev/dma_heap/system
chmod 660 /dev/dma_heap/system
cd /usr/local/lib/python3.13/dist-packages
printf 'import sys, unittest.mock\\nsys.modules[__name__] = unittest.mock.MagicMock()\\n' > kms.py
echo 'Picamera2._get_raw_modes = lambda _: [{"format": "YUV420", "size": (640, 480)}]' >> picamera2/__init__.py
"""


class Watcher:
    """Reads what `sightd watch` writes in the guest."""

    def __init__(self, guest):
        self.guest = guest
        (guest.shared / "messages").touch()
        guest.run(f"{PYTHON} -m sightd watch --json > /mnt/messages 2> /dev/console &")

    def messages(self):
        return [json.loads(line) for line in (self.guest.shared / "messages").read_text().split("\n")[:-1]]

    def wait_for(self, after=0, **wanted):
        """The first message with these fields, from the sequence number `after` on."""
        deadline = time.monotonic() + DEADLINE_SECONDS
        while time.monotonic() < deadline:
            for message in self.messages():
                if message.get("seq", -1) >= after and wanted.items() <= message.items():
                    return message
            time.sleep(0.2)
        pytest.fail(f"no {wanted} after {self.messages()[-3:]}\n{self.guest.journal()}")


@pytest.fixture(scope="module")
def watcher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vm")
    ImageOps.pad(Image.open(shared("samples/astronaut.png")).convert("RGB"), (640, 480)).save(folder / "0.jpg")
    with virtual_machine(folder) as guest:
        guest.run(f"install -D -m 644 -t /srv/frames /mnt/0.jpg\n{AS_ON_A_PI}")
        guest.write("/usr/share/libcamera/pipeline/virtual/virtual.yaml", VIRTUAL_CAMERA)
        guest.write("/etc/sightd/sightd.yaml", CONFIG)
        # On a busy host, one emulated frame can take as long as the watchdog allows.
        guest.write("/etc/systemd/system/sightd.service.d/rig.conf", "[Service]\nWatchdogSec=0\nTimeoutStopSec=120\n")
        guest.run(f"{PYTHON} -m sightd service install /etc/sightd/sightd.yaml")
        # Only now, as a camera that is plugged in after the start must get past DeviceAllow= too.
        guest.run("modprobe vivid n_devs=1 node_types=0x1")
        yield Watcher(guest)


def test_picamera2_finds_the_person_in_a_photo(watcher):
    seen = watcher.wait_for(type="detections", camera="photo")
    best = seen["detections"][0]
    assert (seen["width"], seen["height"], best["label"]) == (640, 480, "person")
    assert best["score"] > 0.5
    # The photo fills x from 80 to 560, and the astronaut its left three quarters.
    assert best["box"] == pytest.approx([90, 15, 440, 480], abs=60)


def test_a_v4l2_camera_is_reported_when_unplugged_and_comes_back(watcher):
    first = watcher.wait_for(type="detections", camera="usb")
    assert (first["width"], first["height"]) == (320, 180)
    watcher.guest.run(f"v4l2-ctl --device {VIVID} --set-ctrl disconnect=1; echo vivid.0 > {VIVID_DRIVER}/unbind")
    lost = watcher.wait_for(first["seq"], type="camera", camera="usb", state="offline")
    assert VIVID in lost["reason"]
    watcher.guest.run(f"echo vivid.0 > {VIVID_DRIVER}/bind")
    back = watcher.wait_for(lost["seq"], type="camera", camera="usb", state="online")
    assert watcher.wait_for(back["seq"], type="detections", camera="usb")["frame"] > first["frame"]
    watcher.wait_for(lost["seq"], type="detections", camera="photo")
    assert watcher.guest.show("NRestarts") == "0"


def test_the_unit_keeps_it_from_other_devices_and_a_stop_leaves_no_process(watcher):
    guest = watcher.guest
    group = guest.show("ControlGroup")
    # As root, so that only the unit's list of devices can refuse.
    inside = f"echo $BASHPID > /sys/fs/cgroup{group}/cgroup.procs"
    assert "not permitted" in guest.run(f"({inside}; : < /dev/dma_heap/system; ! head -c 1 /dev/vda) 2>&1")
    guest.run("systemctl stop sightd.socket sightd.service")
    assert guest.show("Result") == "success"
    guest.run("pgrep -u sightd", status=1)
