"""Clips from the real daemon: of files and of RTSP cameras, read by FFmpeg and by Chromium."""

import contextlib
import io
import itertools
import json
import os
import signal
import subprocess
import threading
import time

import av
import numpy as np
import pytest
from PIL import Image

from sightd.daemon.control import ask_daemon
from sightd.plugins.outputs.history.queries import Selection, find_events
from tests.support.clips import number_at, numbered, numbers_in, played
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
    // "seeked" may come before the frame can be drawn, which leaves the canvas transparent.
    for (let tries = 200; tries && !canvas.getImageData(0, 0, 1, 1).data[3]; tries--) {
        canvas.drawImage(video, 0, 0, 4, 4);
        await new Promise((resolve) => setTimeout(resolve, 50));
    }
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
        yield playwright.chromium.launch(
            executable_path=program("chromium"), args=[*FLAGS.split(), "--allow-file-access-from-files"]
        ).new_page()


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
    assert {event["clip"] for event in events.values()} == set(map(str, (tmp_path / "clips").rglob("*.mp4")))
    assert numbers_in(events["copied"]["clip"]) == list(range(70))
    encoded = numbers_in(events["encoded"]["clip"])
    assert encoded == sorted(set(encoded))
    assert encoded[0] < 30 < 55 < encoded[-1]
    for event in events.values():
        assert 25 <= number_at(event["clip"], event["clip_offset"]) < 45
    assert "error" not in daemon.log


class LiveScene:
    """RTP packets without end. The test moves the square, or takes it away, at the next key frame."""

    def __init__(self, size, column=None):
        self.size, self.column = size, column

    def __iter__(self):
        pictures, packet_count = {}, itertools.count(1)
        for index in itertools.count():
            if index % 5 == 0 and (column := self.column) not in pictures:
                shown = scene(column=column or 0, size=self.size) * (column is not None)
                pictures[column] = rtp(h264([numbered(number, picture=shown) for number in range(25)]))
            stamp = (3600 * (index + 1)).to_bytes(4)
            yield [old[:2] + next(packet_count).to_bytes(2) + stamp + old[8:] for old in pictures[column][index % 25]]


@contextlib.contextmanager
def two_streams(folder, model, outputs, **keys):
    """Yields the daemon, the analysed scene and the camera of the record stream, once both streams play."""
    behaviour, small = {"login": "viewer:p@ss", "interval": 0.04}, LiveScene((256, 128))
    with rtsp_camera(small, **behaviour) as sub, rtsp_camera(LiveScene((640, 320), 1), **behaviour) as main:
        door = {"source": sub.url, "record_source": main.url, "username": "viewer", "password": "p@ss", "fps": 10}
        cameras = {"door": door | {"timeout": 30} | keys}
        with running_daemon(folder, model, cameras, backend="numpy", outputs=OUTPUTS | outputs) as daemon:
            wait_for(lambda: main.played)
            for _ in range(8):
                daemon.expect("detections")
            yield daemon, small, main


def test_a_record_source_plays_in_chromium_while_it_is_written_and_after_a_kill(tmp_path, toy_model):
    outputs = {"clips": CLIPS, "web": {"port": (port := free_port()), "token": "open-sesame"}}
    with two_streams(tmp_path, toy_model, outputs, rotation=90) as (daemon, small, _), chromium() as page:
        small.column = 1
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


def test_with_detection_off_nothing_is_recorded_and_the_snapshot_comes_from_the_record_source(tmp_path, toy_model):
    def sizes(pattern, measure):
        return {path: measure(path) for path in (tmp_path / "clips").rglob(pattern)}

    outputs = {"clips": CLIPS | {"before": 60}, "snapshots": {"path": "clips", "from_record_source": True}}
    with two_streams(tmp_path, toy_model, outputs) as (daemon, small, main):
        small.column = 1
        daemon.expect("event", phase="start")
        small.column = None
        wait_for(
            lambda: (640, 320) in sizes("*.jpg", lambda path: Image.open(io.BytesIO(path.read_bytes())).size).values()
        )
        small.column = 3
        wait_for(lambda: len(events_with_clips(tmp_path)) == 2)
        ask_daemon(tmp_path / "sightd.yaml", "detection", camera="door", on=False)
        wait_for(lambda: not main.connections)
        wait_for(lambda: set(sizes("*.mp4", lambda path: path.read_bytes().count(b"moov")).values()) == {2})
        before, switched_on, small.column = sizes("*.mp4", os.path.getsize), time.time(), 0
        ask_daemon(tmp_path / "sightd.yaml", "detection", camera="door", on=True)
        event = wait_for(lambda: events_with_clips(tmp_path)[2:])[0]
        assert before.items() < sizes("*.mp4", os.path.getsize).items()
        # It would reach back a minute, if anything from before the switch had been kept.
        assert event["clip_offset"] <= event["since"] - switched_on + 0.5


def publish_with_sound(url, codec, stop):
    """Video with B-frames, and a G.711 tone."""
    with contextlib.suppress(av.FFmpegError), av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as container:
        settings = {f"{codec[3:]}-params": "keyint=10:bframes=2:b-adapt=0:scenecut=0:rc-lookahead=3:log-level=none"}
        video = container.add_stream(codec, 25, {"preset": "ultrafast", **settings}, width=256, height=128)
        sound, start = container.add_stream("pcm_alaw", 8000, layout="mono"), time.monotonic()
        for number in itertools.count():
            frame = av.VideoFrame.from_ndarray(numbered(number, picture=scene()), "rgb24")
            tone = av.AudioFrame.from_ndarray(
                (9000 * np.sin(np.arange(320) * np.pi / 8)).astype("i2")[None], "s16", "mono"
            )
            frame.pts, tone.pts, tone.sample_rate = number, 320 * number, 8000
            container.mux([*video.encode(frame), *sound.encode(tone)])
            if stop.wait(start + number / 25 - time.monotonic()):
                return


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_b_frames_and_sound_from_a_real_server(tmp_path, toy_model, codec):
    address, stop = f"127.0.0.1:{free_port()}", threading.Event()
    settings = {"rtspAddress": address, "rtspTransports": ["tcp"], "paths": {"door": {}}}
    (tmp_path / "m.yml").write_text(json.dumps(settings | dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)))
    cameras = {"door": {"source": f"rtsp://{address}/door", "fps": 5, "timeout": 30}}
    outputs = OUTPUTS | {"clips": CLIPS | {"sound": True, "max_length": 2}}
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(
            subprocess.Popen([program("mediamtx"), "m.yml"], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(server.kill)
        next(line for line in server.stdout if address in line)
        stack.callback(stop.set)
        threading.Thread(target=publish_with_sound, args=(cameras["door"]["source"], codec, stop)).start()
        stack.enter_context(running_daemon(tmp_path, toy_model, cameras, backend="numpy", outputs=outputs))
        path = wait_for(lambda: [event for event in events_with_clips(tmp_path) if "later_clips" in event])[0]["clip"]
    times, numbers = zip(*played(path), strict=True)
    assert (len(numbers) > 40, set(np.diff(numbers) % 1024)) == (True, {1})
    assert np.median(np.diff(times)) == pytest.approx(0.04, abs=0.002)
    assert min(np.diff(times)) > 0
    with av.open(path) as container:
        assert sum(np.abs(frame.to_ndarray()).max() > 0.2 for frame in container.decode(audio=0)) > 30
