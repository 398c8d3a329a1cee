"""`demo` and `init`: real photos through the whole daemon, with nothing but the package."""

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

from sightd.cli.main import main
from sightd.daemon.configuration import resolve_config
from sightd.daemon.tools import init
from sightd.imaging.pictures import read_picture
from sightd.plugins.sources.demo import SAMPLES
from sightd.plugins.sources.discovery import FoundCamera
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
    assert 0 < np.mean(read_picture(tmp_path / "boxes.png") != read_picture(photo)) < 0.2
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
        "animal",
    ]


@pytest.fixture
def plugged_in(monkeypatch):
    """The cameras that `init` finds, so that no test opens this machine's own."""
    cameras = []
    monkeypatch.setattr(init, "find_cameras", lambda: cameras)
    return cameras


def test_init_with_no_camera_writes_a_file_that_runs(plugged_in, tmp_path, capsys):
    (tmp_path / "demo").mkdir()
    assert main(["init"]) == 0
    report = capsys.readouterr().out
    assert "No camera was found" in report
    assert re.search(r"yolov3 .*estimated .*the maker's figure", report)
    assert re.search(r"starter .*timed .*measured", report)
    (camera,) = resolve_config(tmp_path / "sightd.yaml").config.cameras
    assert (camera.source.name, camera.settings.fps) == ("demo", 5)


def test_init_shares_the_engine_between_the_cameras_that_it_finds(plugged_in, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(init, "time_starter", lambda: (100, "neon"))
    plugged_in.append(FoundCamera("picamera2:0", "imx708"))
    assert main(["init"]) == 0
    assert resolve_config(tmp_path / "sightd.yaml").card.name == "starter"

    plugged_in.append(FoundCamera("/dev/v4l/by-id/usb-Cam #2: 'HD'", "HD\nmodel: yolov3"))
    assert main(["init", "--force"]) == 0
    setup = resolve_config(tmp_path / "sightd.yaml")
    assert [camera.address for camera in setup.config.cameras] == [camera.address for camera in plugged_in]
    assert setup.card.name == "fastestdet"

    assert main(["init", "--force", "--fps", "60"]) == 0
    assert "No model should keep 60" in capsys.readouterr().out


def test_init_chooses_a_download_only_when_nothing_here_keeps_the_rate(plugged_in, tmp_path, monkeypatch, capsys):
    def chosen(*flags):
        assert main(["init", "--force", *flags]) == 0
        return resolve_config(tmp_path / "sightd.yaml").card.name, capsys.readouterr().out

    monkeypatch.setattr(init, "time_starter", lambda: (20, "neon"))
    model, report = chosen()
    assert (model, 'write "model: yolox-nano"' in report) == ("starter", True)
    model, report = chosen("--fps", "60")
    assert (model, 'With no network, write "model: starter"' in report) == ("fastestdet", True)

    monkeypatch.setenv("SIGHTD_MODEL_PATH", str(tmp_path))
    (tmp_path / "yolox-nano").mkdir()
    for suffix in ("param", "bin"):
        (tmp_path / "yolox-nano" / f"yolox-nano.{suffix}").touch()
    model, report = chosen()
    assert (model, "download" in report) == ("yolox-nano", False)


@pytest.mark.parametrize("name", ["no", "null", "a b #c.mp4", 'é "x": \\ \U0001f6aa\u2028.mp4'])
def test_a_given_source_stays_text(name, tmp_path):
    (tmp_path / name).touch()
    assert main(["init", "conf/door.yaml", "--source", name]) == 0
    assert resolve_config(tmp_path / "conf/door.yaml").config.cameras[0].address == str(tmp_path / name)


def test_init_keeps_a_password_private_and_an_existing_file_whole(tmp_path, capsys):
    url = "rtsp://admin:hunter2@127.0.0.1/stream?a=b"
    assert main(["init", "--source", url]) == 0
    assert (tmp_path / "sightd.yaml").stat().st_mode & 0o077 == 0
    assert main(["init", "--source", "demo:photos"]) == 1
    printed = "".join(capsys.readouterr())
    assert "--force" in printed
    assert "hunter2" not in printed
    assert resolve_config(tmp_path / "sightd.yaml").config.cameras[0].address == url


@pytest.mark.parametrize("arguments", [["rtsp://admin:hunter2@127.0.0.1/a.yaml"], [".", "--force"], ["/dev/video0"]])
def test_init_takes_no_camera_or_folder_for_its_file(arguments, tmp_path, capsys):
    assert main(["init", *arguments]) == 1
    assert capsys.readouterr().err.startswith("sightd: the argument is the file to write")
    assert not list(tmp_path.iterdir())


def test_init_refuses_a_path_that_yaml_cannot_hold(tmp_path):
    (tmp_path / "caf\udce9.mp4").touch()
    assert main(["init", "--source", "caf\udce9.mp4"]) == 1
    assert not (tmp_path / "sightd.yaml").exists()
