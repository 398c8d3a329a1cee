"""`init --discover` as a user runs it, in a network namespace that holds nothing but a mock camera."""

import json
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest

from sightd.daemon.configuration import resolve_config
from tests.support.daemon import DEADLINE, SIGHTD
from tests.support.needs import ROOT, program
from tests.support.onvif import answer_probes, onvif_camera
from tests.support.rtsp import h264, rtp, rtsp_camera

# The library searches from every address but 127.0.0.1, so the namespace's loopback interface gets a second one.
ADDRESS = "192.0.2.1"


@pytest.mark.rig
def test_the_network_is_searched_only_when_asked_and_the_camera_works(tmp_path):
    command = program("unshare"), "--map-root-user", "--net", sys.executable, "-m", "tests.rigs.test_discovery"
    output = subprocess.check_output([*command, tmp_path, program("ip")], cwd=ROOT, timeout=3 * DEADLINE)
    unasked, asked = map(json.loads, output.splitlines())
    assert unasked["probes"] == 0 < asked["probes"]
    assert asked["cameras"] == ["given (demo)", "Front door at 127.0.0.1"]
    assert (asked["problems"], asked["left_out"]) == ({}, [])
    assert "/door?" in resolve_config(tmp_path / "sightd.yaml").config.cameras[1].address


def run_in_namespace(folder, ip):
    assert not [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))]
    subprocess.run([ip, "link", "set", "lo", "up", "multicast", "on"], check=True)
    subprocess.run([ip, "address", "add", f"{ADDRESS}/24", "dev", "lo"], check=True)
    pictures = rtp(h264([np.full((48, 64, 3), level, np.uint8) for level in range(0, 250, 5)]))
    with (
        rtsp_camera(pictures, login="admin:p@ss #1", interval=0.04, hangs_up=False) as stream,
        onvif_camera(login=("admin", "p@ss #1"), rtsp_port=urlsplit(stream.url).port) as camera,
    ):
        heard = answer_probes(camera, ADDRESS)
        for flags in ((), ("--discover",)):
            command = *SIGHTD, "init", "--source", "demo:photos", "--offline", "--force", "--json", *flags
            output = subprocess.check_output(command, input=b"admin\np@ss #1\n", cwd=folder, timeout=DEADLINE)
            print(json.dumps(json.loads(output) | {"probes": len(heard)}))


if __name__ == "__main__":
    run_in_namespace(*sys.argv[1:])
