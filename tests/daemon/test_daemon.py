"""The whole daemon, with a real model, real workers and a real socket."""

import itertools
import os
import signal
import subprocess
import threading
import time

import pytest
from PIL import Image

from sightd.daemon.cameras.capture import RateLimit
from tests.support.daemon import DEADLINE, SIGHTD, hearing_systemd, is_running, running_daemon, wait_for
from tests.support.needs import native, shared
from tests.support.servers import http_server, jpeg, stream_mjpeg
from tests.support.toy import LABELS, cell_box, scene, seen, write_video


@pytest.fixture
def folder(tmp_path_factory):
    """Short enough for a socket's path, with a looping clip in it."""
    folder = tmp_path_factory.mktemp("é d")
    write_video(folder / "clip.mp4", [scene(LABELS[frame % 3]) for frame in range(6)], rate=30)
    return folder


LOOP = {"source": "clip.mp4", "loop": True}


def write_pictures(folder, pictures):
    folder.mkdir()
    for number, rgb in enumerate(pictures):
        Image.fromarray(rgb).save(folder / f"{number}.png")


def detections(messages, camera):
    return [message for message in messages if message["type"] == "detections" and message["camera"] == camera]


def test_sources_play_to_their_end_and_the_daemon_exits(folder, toy_model):
    sizes = [(256, 128), (640, 360), (128, 256)] * 4
    write_pictures(folder / "shots", [scene("green", size=size) for size in sizes])
    (folder / "shots/5b.png").write_text("not a picture")
    cameras = {"door": {"source": "clip.mp4", "labels": ["red", "blue"]}, "shots": {"source": "shots"}}
    with running_daemon(folder, toy_model, cameras) as daemon:
        hello, *messages = (message for message in daemon.messages() if message["type"] != "event")
        assert daemon.process.wait(DEADLINE) == 0

    idle = {
        "state": "connecting",
        "fps": 0,
        "wanted_fps": None,
        **dict.fromkeys(("analysed", "skipped", "dropped", "damaged"), 0),
    }
    assert (hello["cameras"], hello["overloaded"]) == ({"door": idle, "shots": idle}, False)
    assert (hello["v"], hello["type"], hello["model"], hello["labels"]) == (1, "hello", "toy", list(LABELS))
    assert [message["seq"] for message in messages] == list(range(1, len(messages) + 1))
    for camera in cameras:
        states = [message.get("state") for message in messages if message["camera"] == camera]
        assert (states[0], set(states[1:-1]), states[-1]) == ("online", {None}, "ended")

    assert detections(messages, "door")[-1]["frame"] == 5
    for message in detections(messages, "door"):
        assert set(message) == {
            "v",
            "type",
            "camera",
            "seq",
            "frame",
            "time",
            "age_ms",
            "width",
            "height",
            "detections",
        }
        assert seen(message) == ([] if message["frame"] % 3 == 1 else [(LABELS[message["frame"] % 3], cell_box())])
    shots = [
        (message["frame"], (message["width"], message["height"]), seen(message))
        for message in detections(messages, "shots")
    ]
    assert shots == [(frame, size, [("green", cell_box(size=size))]) for frame, size in enumerate(sizes)]
    assert "5b.png is not a picture" in daemon.log
    assert not daemon.path.exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_no_process_behind(folder, toy_model, number):
    with running_daemon(folder, toy_model, {"a": LOOP, "b": LOOP}) as daemon:
        daemon.expect("detections", camera="a")
        daemon.expect("detections", camera="b")
        workers = daemon.workers()
        assert len(workers) == 3
        os.kill(workers[-1], signal.SIGSTOP)
        daemon.process.send_signal(number)
        assert daemon.process.wait(DEADLINE) == (-number if number == signal.SIGKILL else 0)
        wait_for(lambda: not any(map(is_running, workers)))
    assert "Traceback" not in daemon.log


def test_the_newest_frame_wins_and_none_is_analysed_twice(folder, toy_model):
    with running_daemon(folder, toy_model, {"fast": LOOP, "slow": {**LOOP, "fps": 4}}) as daemon:
        messages = [daemon.expect("detections", camera="fast")]
        (engine,) = daemon.workers("inference")
        os.kill(engine, signal.SIGSTOP)
        threading.Timer(1, os.kill, (engine, signal.SIGCONT)).start()
        while len(detections(messages, "slow")) < 6:
            messages.append(daemon.expect("detections"))

    fast, slow = ([message["frame"] for message in detections(messages, camera)] for camera in ("fast", "slow"))
    steps = [later - earlier for earlier, later in itertools.pairwise(fast)]
    assert min(steps) >= 1
    assert max(steps) > 3
    times = [message["time"] for message in detections(messages, "slow")]
    assert times[-1] - times[0] >= (len(slow) - 1.6) / 4
    for message in messages:
        assert seen(message) == [(LABELS[message["frame"] % 3], cell_box())], message


@pytest.mark.parametrize(("source_fps", "asked", "expected"), [(25, 10, 600), (30, 0.5, 30), (5, 5, 300), (7, 30, 420)])
def test_the_rate_limit_gives_the_asked_average(source_fps, asked, expected):
    limit, taken = RateLimit(asked), 0
    for frame in range(60 * source_fps):
        now = frame / source_fps + (0.004, -0.004, 0)[frame % 3]
        if not limit.seconds_until_due(now):
            limit.count_frame(now)
            taken += 1
    assert expected - 1 <= taken <= expected


@pytest.mark.parametrize("kind", ["inference", "camera"])
def test_a_killed_worker_is_replaced(folder, toy_model, kind):
    with running_daemon(folder, toy_model, {"door": LOOP}) as daemon:
        frames = [daemon.expect("detections")["frame"]]
        (old,) = daemon.workers(kind)
        os.kill(old, signal.SIGKILL)
        wait_for(lambda: set(daemon.workers(kind)) - {old})
        frames += [daemon.expect("detections")["frame"] for _ in range(40)]
    assert frames == sorted(set(frames))
    assert f"the {kind} worker stopped (Killed)" in daemon.log


@pytest.mark.rig
def test_a_camera_that_falls_silent_goes_offline_and_comes_back(folder, toy_model):
    release, colours = threading.Event(), iter(["red", "blue"])

    def respond(handler):
        stream_mjpeg(handler, [jpeg(scene(next(colours, "blue")))] * 3)
        release.wait(DEADLINE)

    with http_server(respond) as url:
        cameras = {"door": {"source": url.replace("//", "//admin:hunter2@"), "timeout": 1.5}}
        with running_daemon(folder, toy_model, cameras) as daemon:
            first = daemon.expect("detections")
            assert daemon.expect("camera", state="offline")["reason"] == "no frame for 1.5 s"
            daemon.expect("camera", state="online")
            second = daemon.expect("detections")
        release.set()
    assert (seen(first), seen(second)) == ([("red", cell_box())], [("blue", cell_box())])
    assert second["frame"] >= 3
    assert "hunter2" not in daemon.log


def test_a_looped_picture_that_is_half_written_comes_back(folder, toy_model):
    (folder / "latest.jpg").write_bytes(jpeg(scene())[:200])
    with running_daemon(folder, toy_model, {"door": {"source": "latest.jpg", "loop": True, "fps": 20}}) as daemon:
        daemon.expect("camera", state="offline")
        (folder / "latest.jpg").write_bytes(jpeg(scene()))
        assert seen(daemon.expect("detections")) == [("red", cell_box())]


def test_a_file_that_is_no_video_fails_the_run_but_not_the_other_camera(folder, toy_model):
    (folder / "bad.mp4").write_text("<html>")
    with running_daemon(folder, toy_model, {"bad": {"source": "bad.mp4"}, "good": {"source": "clip.mp4"}}) as daemon:
        last = {message["camera"]: message for message in daemon.messages() if message["type"] == "camera"}
        assert daemon.process.wait(DEADLINE) == 1
    assert (last["bad"]["state"], last["good"]["state"]) == ("offline", "ended")
    assert "bad.mp4 is not a video" in last["bad"]["reason"]


@pytest.fixture
def systemd(folder, monkeypatch):
    with hearing_systemd(folder, monkeypatch) as heard:
        yield heard


def hello_after(daemon, seconds):
    """Which shows that the supervisor is alive."""
    time.sleep(seconds)
    return daemon.hello()


@pytest.mark.rig
def test_systemd_hears_ready_rates_and_stopping_and_pings_only_while_the_engine_answers(folder, toy_model, systemd):
    with running_daemon(folder, toy_model, {"door": LOOP | {"fps": 5, "max_age": 1}}, backend="numpy") as daemon:
        systemd.expect(r"STATUS=toy on numpy; cameras: 1 online; door [1-9][.\d]* of 5 fps$")
        (engine,) = daemon.workers("inference")
        os.kill(engine, signal.SIGSTOP)
        stalled = hello_after(daemon, 0.6)
        pings = systemd.count("WATCHDOG=1")
        hello_after(daemon, 1)
        assert systemd.count("WATCHDOG=1") == pings > 0
        os.kill(engine, signal.SIGCONT)
        wait_for(lambda: systemd.count("WATCHDOG=1") > pings)
        after = next(
            message
            for message in daemon.messages()
            if message["type"] == "detections" and message["seq"] > stalled["seq"]
        )
        assert after["time"] > stalled["time"], "the frame that the engine stalled on is not sent as new"
        daemon.process.terminate()
        systemd.expect("STOPPING=1")
    assert systemd.count("READY=1") == 1


def test_a_damaged_model_is_bad_configuration_and_never_ready(folder, toy_model, systemd):
    toy_model.with_suffix(".bin").write_bytes(bytes(100))
    with running_daemon(folder, toy_model, {"door": LOOP}) as daemon:
        assert daemon.process.wait(DEADLINE) == 78
    assert daemon.log.startswith(f"{folder}/sightd.yaml:1: model: {toy_model.with_suffix('.bin')} ends after 100 bytes")
    systemd.expect("STOPPING=1")
    assert systemd.lines == ["STOPPING=1"]
    assert not daemon.path.exists()


def test_a_failed_download_is_a_failure_that_may_be_retried(folder):
    with running_daemon(folder, "yolov3-tiny", {"door": LOOP}) as daemon:
        assert daemon.process.wait(DEADLINE) == 1
    assert "cannot download yolov3-tiny.cfg" in daemon.log


@pytest.mark.parametrize("size", [None, "fit"])
def test_watch_prints_the_people_in_a_street(folder, shared_models, size):
    cameras = {"street": {"source": shared("video/TUD-Stadtmitte.mp4"), "loop": True}}
    native()
    with (
        running_daemon(folder, "yolov3-tiny", cameras, size=size) as daemon,
        subprocess.Popen([*SIGHTD, "watch", daemon.path, "--wait", "60"], stdout=subprocess.PIPE, text=True) as watch,
    ):
        greeting = next(watch.stdout)
        # On a slow machine, events come among the first frames.
        frames = list(itertools.islice((line for line in watch.stdout if "street frame" in line), 4))
        daemon.process.terminate()
        watch.stdout.read()
    assert watch.returncode == 0
    assert "runs yolov3-tiny on" in greeting
    assert "numpy" not in greeting
    assert [line.count("person") >= 3 for line in frames] == [True] * 4, frames
