"""The cameras that `init` finds or is given, and the file that it writes."""

import hashlib
import itertools
import ssl

import numpy as np
import pytest

from sightd.daemon.configuration import resolve_config
from sightd.plugins.sources.discovery import FoundCamera
from tests.support.outputs.mosquitto import make_certificates
from tests.support.rtsp import h264, rtp, rtsp_camera
from tests.support.servers import http_server, jpeg, stream_mjpeg

PICTURES = [np.full((48, 64, 3), level, np.uint8) for level in range(0, 250, 5)]


def test_with_no_camera_it_writes_a_file_that_runs(init, tmp_path):
    (tmp_path / "demo").mkdir()
    done = init()
    assert "No camera was found" in done.output
    (camera,) = done.load().cameras
    assert (camera.source.name, camera.settings.fps) == ("demo", 5)


def test_a_found_cameras_address_and_name_stay_text(init, plugged_in, tried):
    plugged_in += FoundCamera("picamera2:0", "imx708"), FoundCamera("/dev/v4l/by-id/Cam #2: 'HD'", "HD\nmodel: yolov3")
    config = init("--offline", "--fps", "2").load()
    assert [camera.address for camera in config.cameras] == [camera.address for camera in plugged_in]
    assert (config.engine.model, config.cameras[1].settings.fps, len(tried)) == ("starter", 2, 2)


@pytest.mark.parametrize("name", ["no", "null", "a b #c.mp4", 'é "x": \\ \U0001f6aa\u2028.mp4'])
def test_a_given_source_stays_text(name, init, tried, tmp_path):
    (tmp_path / name).touch()
    init("conf/door.yaml", "--source", name)
    assert resolve_config(tmp_path / "conf/door.yaml").config.cameras[0].address == str(tmp_path / name)


def test_it_keeps_a_password_private_and_an_existing_file_whole(init, tried, tmp_path):
    url = "rtsp://admin:hunter2@127.0.0.1/stream?a=b"
    done = init("--source", url)
    assert (tmp_path / "sightd.yaml").stat().st_mode & 0o077 == 0
    assert "hunter2" not in done.output + done.errors
    assert "--force" in init("--source", "demo:photos", status=1).errors
    assert done.load().cameras[0].address == url


@pytest.mark.parametrize("arguments", [["rtsp://admin:hunter2@127.0.0.1/a.yaml"], [".", "--force"], ["/dev/video0"]])
def test_it_takes_no_camera_or_folder_for_its_file(arguments, init, tmp_path):
    assert init(*arguments, status=1).errors.startswith("sightd: the argument is the file to write")
    assert not list(tmp_path.iterdir())


def test_it_refuses_a_path_that_yaml_cannot_hold(init, tmp_path):
    (tmp_path / "caf\udce9.mp4").touch()
    init("--source", "caf\udce9.mp4", status=1)
    assert not (tmp_path / "sightd.yaml").exists()


@pytest.mark.rig
def test_it_tries_every_source_and_says_what_is_wrong(init, tmp_path):
    (tmp_path / "bad.mp4").write_text("junk")
    with rtsp_camera(rtp(h264(PICTURES)), login="admin:hunter2", interval=0.04, hangs_up=False) as camera:
        right, wrong = (camera.url.replace("//", f"//admin:{password}@") for password in ("hunter2", "hunter3"))
        done = init("--source", right, "--source", wrong, "--source", "bad.mp4")
    first, second, third = done.output.splitlines()[:3]
    assert first == "camera1: given (rtsp); it works, at 64x48"
    assert "NOT WORKING" in second
    assert "password" in second
    assert "bad.mp4 is not a video" in third
    assert "hunter" not in done.output + done.errors
    assert len(done.load().cameras) == 3


@pytest.mark.rig
def test_it_trusts_a_cameras_own_certificate_on_first_use(init, tmp_path):
    make_certificates(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "ca.key")
    frames = itertools.cycle(map(jpeg, PICTURES))
    with http_server(lambda handler: stream_mjpeg(handler, itertools.islice(frames, 1000)), context) as url:
        done = init("--source", url, "--json")
    certificate = ssl.PEM_cert_to_DER_cert((tmp_path / "ca.pem").read_text())
    assert done.load().cameras[0].source.options.fingerprint == hashlib.sha256(certificate).hexdigest()
    assert done.result["problems"] == {}
    assert "fingerprint" in done.result["notes"][0]
