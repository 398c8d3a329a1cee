"""Clips from the real daemon: of files and of RTSP cameras, read by FFmpeg and by Chromium."""

import contextlib
import io
import json
import os
import signal
import subprocess

import av
import numpy as np
import pytest
from PIL import Image

from sightd.daemon.control import ask_daemon
from sightd.plugins.outputs.history.queries import Selection, find_events
from tests.support.clips import number_at, numbered, numbers_in
from tests.support.daemon import SIGHTD, running_daemon, wait_for
from tests.support.needs import program
from tests.support.outputs.web import fetch
from tests.support.rtsp import h264, rtp, rtsp_camera
from tests.support.servers import free_port
from tests.support.toy import scene, write_video

pytestmark = pytest.mark.rig

FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
OUTPUTS = {"socket": {"path": "s.sock"}, "history": {"path": "history.db"}}
CLIPS = {"path": "clips", "before": 0.4, "after": 0.4}
SHOW = """async ([address, at]) => {
    const video = document.createElement("video");
    const once = (name) => new Promise((resolve, reject) => {
        video.addEventListener(name, resolve);
        video.onerror = () => reject(video.error.message);
    });
    video.src = address;
    video.muted = true;
    await once("loadeddata");
    video.currentTime = at;
    await once("seeked");
    const canvas = new OffscreenCanvas(4, 4).getContext("2d");
    canvas.drawImage(video, 0, 0, 4, 4);
    const reds = [...canvas.getImageData(0, 0, 4, 4).data].filter((_, index) => index % 4 == 0);
    video.currentTime = video.duration - 0.3;
    await Promise.all([once("ended"), video.play()]);
    return [video.videoWidth, video.videoHeight, reds.indexOf(Math.max(...reds))];
}"""


def visit(frames, present, size=(256, 128)):
    empty = np.zeros((size[1], size[0], 3), np.uint8)
    return [numbered(n, picture=scene(size=size) if n in present else empty) for n in range(frames)]


def events_with_clips(folder):
    path = folder / "history.db"
    return [event for event in find_events(path, Selection(), 100) if "clip" in event] if path.exists() else []


@contextlib.contextmanager
def chromium():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS.split()).new_page()


def test_files_give_clips_whether_their_packets_are_copied_or_their_frames_encoded(tmp_path, toy_model):
    pictures = visit(70, range(30, 70))
    cameras = {
        "copied": {"source": write_video(tmp_path / "a.mp4", pictures, 20), "fps": 10},
        "encoded": {"source": write_video(tmp_path / "b.avi", pictures, 20, "mjpeg", "yuvj420p"), "fps": 10},
    }
    with running_daemon(tmp_path, toy_model, cameras, backend="numpy", outputs=OUTPUTS | {"clips": CLIPS}) as daemon:
        assert daemon.process.wait(60) == 0, daemon.log
    listed = subprocess.check_output([*SIGHTD, "events", tmp_path / "sightd.yaml", "--json"])
    events = {event["camera"]: event for event in map(json.loads, listed.splitlines())}
    assert sorted(event["clip"] for event in events.values()) == sorted(map(str, tmp_path.rglob("*.mp4")))[1:]
    assert numbers_in(events["copied"]["clip"]) == list(range(70))
    encoded = numbers_in(events["encoded"]["clip"])
    assert encoded == sorted(set(encoded))
    assert encoded[0] < 30 < 55 < encoded[-1]
    for event in events.values():
        assert 25 <= number_at(event["clip"], event["clip_offset"]) < 45
    assert "error" not in daemon.log


def test_a_record_source_plays_in_chromium_while_it_is_written_and_after_a_kill(tmp_path, toy_model):
    small, large = (rtp(h264(visit(25, range(25), size))) for size in ((256, 128), (640, 320)))
    port, login = free_port(), {"username": "viewer", "password": "p@ss"}
    outputs = OUTPUTS | {"clips": CLIPS, "web": {"port": port, "token": "open-sesame"}}
    with (
        rtsp_camera(endless(small), login="viewer:p@ss", interval=0.04) as sub,
        rtsp_camera(endless(large), login="viewer:p@ss", interval=0.04) as main,
        chromium() as page,
    ):
        door = {"source": sub.url, "record_source": main.url, "rotation": 90, "fps": 5, "timeout": 30, **login}
        with running_daemon(tmp_path, toy_model, {"door": door}, backend="numpy", outputs=outputs) as daemon:
            event = wait_for(lambda: events_with_clips(tmp_path))[0]
            page.goto(f"http://127.0.0.1:{port}/?token=open-sesame")
            # The square is in column 1 and row 2, and a quarter turn takes it to column 1 and row 1.
            shown = [320, 640, 5]
            assert page.evaluate(SHOW, [f"events/{event['id']}/clip.mp4", 0.5]) == shown
            assert fetch(port, f"/events/{event['id']}/clip.mp4").status == 401
            for pid in (*daemon.workers("camera"), daemon.process.pid):
                os.kill(pid, signal.SIGKILL)
        numbers = numbers_in(event["clip"])
        assert len(numbers) > 20
        assert set(np.diff(numbers) % 25) == {1}
        page.goto(tmp_path.as_uri())
        assert page.evaluate(SHOW, [f"file://{event['clip']}", 0.5]) == shown


def endless(pictures):
    """For two minutes, with sequence numbers and timestamps that go on."""
    played, number = [], 0
    for index in range(3000):
        played.append([])
        for packet in pictures[index % len(pictures)]:
            number += 1
            played[-1].append(packet[:2] + number.to_bytes(2) + (3600 * (index + 1)).to_bytes(4) + packet[8:])
    return played


def test_with_detection_off_nothing_is_recorded_and_the_snapshot_comes_from_the_record_source(tmp_path, toy_model):
    small, large = (rtp(h264(visit(25, range(25), size))) for size in ((256, 128), (640, 320)))
    outputs = OUTPUTS | {"clips": CLIPS | {"before": 60}, "snapshots": {"path": "clips", "from_record_source": True}}
    empty = rtp(h264(visit(25, ())))
    with (
        rtsp_camera(endless(small * 2 + empty * 6), interval=0.04) as sub,
        rtsp_camera(endless(large), interval=0.04) as main,
    ):
        door = {"source": sub.url, "record_source": main.url, "fps": 10, "timeout": 30}
        with running_daemon(tmp_path, toy_model, {"door": door}, backend="numpy", outputs=outputs) as daemon:

            def picture_sizes():
                return [Image.open(io.BytesIO(path.read_bytes())).size for path in tmp_path.rglob("*.jpg")]

            wait_for(lambda: (640, 320) in picture_sizes())
            daemon.expect("event", phase="start")
            daemon.expect("event", phase="start")
            wait_for(lambda: len(events_with_clips(tmp_path)) > 1)
            ask_daemon(tmp_path / "sightd.yaml", "detection", camera="door", on=False)
            wait_for(lambda: not main.connections)
            wait_for(lambda: all(path.read_bytes().count(b"moov") == 2 for path in tmp_path.rglob("*.mp4")))
            before = {path: path.stat().st_size for path in tmp_path.rglob("*.mp4")}
            ask_daemon(tmp_path / "sightd.yaml", "detection", camera="door", on=True)
            event = wait_for(lambda: events_with_clips(tmp_path)[2:])[0]
            assert {path: path.stat().st_size for path in before} == before
            # It would reach back a minute, if anything from before the switch had been kept.
            switched_on = daemon.expect("camera", state="online")
            while switched_on["time"] < event["since"] - 30 or switched_on.get("detecting") is not False:
                switched_on = daemon.expect("camera")
            assert event["clip_offset"] <= event["since"] - daemon.expect("camera")["time"] + 1
            with av.open(event["clip"]) as container:
                assert next(container.decode(video=0)).key_frame
