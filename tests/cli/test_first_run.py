"""`demo`: real photos through the whole daemon, with nothing but the package."""

import itertools
import json
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

from sightd.imaging.pictures import read_picture
from sightd.plugins.sources.demo import SAMPLES
from tests.support.daemon import DEADLINE, SIGHTD, running_daemon
from tests.support.servers import http_server, reply, stream_mjpeg


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def demo(*arguments, status=0):
    done = subprocess.run([*SIGHTD, "demo", *arguments], capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_the_demo_sums_up_saves_a_picture_and_ends_by_itself(tmp_path):
    report = demo().stdout
    assert re.search(r"^person: \d+ frames, best [01]\.\d\d$", report, re.MULTILINE)
    assert re.search(r"^starter on the \w+ backend: \d+ frames at [\d.]+ a second", report, re.MULTILINE)
    assert "Try next" in report
    assert [path.name for path in tmp_path.iterdir()] == ["sightd-demo.jpg"]
    assert read_picture(tmp_path / "sightd-demo.jpg").shape == (480, 640, 3)


def test_the_demo_on_a_picture_draws_on_that_picture(tmp_path):
    photo = shutil.copy(SAMPLES / "camera.jpg", tmp_path / "ma photo é.jpg")
    result = json.loads(demo(photo.name, "--json", "--picture", "boxes.png").stdout)
    assert (result["frames"], result["fps"], result["labels"]["person"]["frames"]) == (1, None, 1)
    # The frame has been through JPEG, which moves most pixels by a few levels.
    difference = np.abs(read_picture(tmp_path / "boxes.png").astype(int) - read_picture(photo))
    assert 0.005 < np.mean(difference > 20) < 0.2
    assert "would replace" in demo(photo.name, "--picture", photo, status=1).stderr


def test_the_demo_writes_nothing_among_the_pictures_that_it_reads(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("t")))
    shutil.copy(SAMPLES / "camera.jpg", tmp_path)
    assert "would replace" in demo(".", "--picture", "camera.jpg", status=1).stderr
    assert read_picture(Path(json.loads(demo(".", "--json").stdout)["picture"])).shape == (400, 400, 3)
    assert [path.name for path in tmp_path.iterdir()] == ["camera.jpg"]


def test_ctrl_c_before_the_first_frame_is_no_failure_of_the_daemon(monkeypatch):
    asked, release = threading.Event(), threading.Event()
    with http_server(lambda _: asked.set() or release.wait(DEADLINE)) as url:
        monkeypatch.setenv("SIGHTD_MODEL_MIRROR", url)
        with subprocess.Popen(
            [*SIGHTD, "demo", "--model", "yolov3-tiny"], stderr=subprocess.PIPE, text=True
        ) as process:
            assert asked.wait(DEADLINE)
            process.send_signal(signal.SIGINT)
            assert process.stderr.read().endswith("sightd: stopped before the first frame\n")
        release.set()
    assert process.returncode == 130


def test_the_demo_stops_watching_a_camera_by_itself():
    photos = itertools.repeat((SAMPLES / "astronaut.jpg").read_bytes(), 25 * DEADLINE)
    with http_server(lambda handler: stream_mjpeg(handler, photos)) as url:
        assert "person" in json.loads(demo(url, "--seconds", "0.5", "--json").stdout)["labels"]


@pytest.mark.rig
def test_the_demo_gives_the_reason_when_there_is_nothing_to_see(tmp_path):
    with http_server(lambda handler: reply(handler, b"", 404)) as url:
        assert "no stream at that path" in demo(url, status=1).stderr.splitlines()[-1]
    (tmp_path / "bad.mp4").write_text("junk")
    assert "bad.mp4 is not a video" in demo("bad.mp4", status=1).stderr.splitlines()[-1]
    assert "gone.jpg does not exist" in demo("gone.jpg", status=1).stderr
    assert "put it at" in demo("--model", "yolov3-tiny", status=1).stderr
    assert not (tmp_path / "sightd-demo.jpg").exists()


def test_with_no_model_named_the_daemon_runs_the_starter(tmp_path_factory):
    with running_daemon(tmp_path_factory.mktemp("d"), None, {"door": {"source": SAMPLES}}) as daemon:
        hello, *messages = daemon.messages()
    assert hello["model"] == "starter"
    assert [message["detections"][0]["label"] for message in messages if message["type"] == "detections"] == [
        "person",
        "person",
        "cat",
    ]
