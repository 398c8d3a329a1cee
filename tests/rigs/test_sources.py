"""Sources and the preparing of their frames, through the daemon and the commands."""

import contextlib
import itertools
import json
import sqlite3
import time
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from sightd.core.state import daemon_state
from sightd.imaging.video import read_video
from tests.support.building import run
from tests.support.daemon import SIGHTD, running_daemon, wait_for
from tests.support.servers import http_server, jpeg, reply, stream_mjpeg
from tests.support.toy import cell_box, scene, seen, write_video

pytestmark = pytest.mark.rig


def write_narrow_video(path, pictures):
    """Stored half as wide, with pixels that say so."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=25)
        stream.height, stream.width = pictures[0][:, ::2].shape[:2]
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        for picture in [*pictures, None]:
            frame = None if picture is None else av.VideoFrame.from_ndarray(picture[:, ::2].copy(), "rgb24")
            container.mux(stream.encode(frame))
    return path


def first_of_each(messages, count):
    found = {}
    for message in messages:
        if message["type"] == "detections":
            found.setdefault(message["camera"], (message["width"], message["height"], seen(message)))
        if len(found) == count:
            break
    return found


def test_the_daemon_and_a_replay_prepare_every_source_alike(tmp_path, toy_model):
    sideways = np.rot90(scene()).copy()
    Image.fromarray(scene()[:, ::-1]).save(tmp_path / "mirrored.png")
    files = {
        "narrow": {"source": write_narrow_video(tmp_path / "narrow.mkv", [sideways] * 3), "rotation": 90},
        "mirrored": {"source": "mirrored.png", "hflip": True},
        "bent": {"source": write_video(tmp_path / "dim.mp4", [scene() // 5] * 3), "dewarp": 120, "equalize": True},
    }
    with http_server(lambda handler: stream_mjpeg(handler, [jpeg(sideways)] * 500)) as url:
        cameras = {name: keys | {"loop": True, "fps": 5} for name, keys in files.items()}
        with running_daemon(tmp_path, toy_model, cameras | {"network": {"source": url, "rotation": 90}}) as daemon:
            live = first_of_each(daemon.messages(), 4)
    assert live["narrow"] == live["mirrored"] == live.pop("network") == (256, 128, [("red", cell_box())])
    assert live["bent"][:2] != (256, 128)
    printed, _ = run(*SIGHTD, "replay", tmp_path / "sightd.yaml", "--json")
    assert first_of_each(map(json.loads, printed.splitlines()), 3) == live


def test_detect_keeps_a_videos_shape_and_fails_on_a_cut_one_after_drawing_it(tmp_path, toy_model):
    clip = write_narrow_video(tmp_path / "clip.mkv", [scene()] * 5)
    clip.write_bytes(clip.read_bytes()[:-60])
    printed, errors = run(*SIGHTD, "detect", clip, "--model", toy_model, "--json", "--draw", tmp_path, status=1)
    assert seen(json.loads(printed.splitlines()[0])) == [("red", cell_box())]
    assert "clip.mkv is cut short" in errors
    assert {timed.frame.format.upright_size for timed in read_video(tmp_path / "clip.mp4")} == {(256, 128)}


def test_a_snapshot_is_fetched_only_when_due_and_stays_online_between(tmp_path, toy_model):
    fetches = []
    with http_server(lambda handler: (fetches.append(time.monotonic()), reply(handler, jpeg(scene())))) as url:
        camera = {"source": url, "fps": 0.4, "timeout": 2}
        with running_daemon(tmp_path, toy_model, {"door": camera}) as daemon:
            frames = (message["frame"] for message in daemon.messages() if message["type"] == "detections")
            last = list(itertools.islice(frames, 2))[-1]
            assert "offline" not in daemon.log
    assert len(fetches) == last + 1
    assert fetches[-1] - fetches[0] > 2


def test_a_watched_folder_is_online_while_empty_and_repeats_nothing_after_a_restart(tmp_path, toy_model):
    def recorded():
        with contextlib.closing(sqlite3.connect(next(daemon_state().glob("watched/*.db")))) as record:
            return record.execute("SELECT count(*) FROM analysed").fetchone()[0]

    (tmp_path / "up").mkdir()
    for labels in (("red", "green"), ("blue",)):
        with running_daemon(tmp_path, toy_model, {"door": {"source": "up", "watch": True}}) as daemon:
            if next(daemon.messages())["cameras"]["door"]["state"] != "online":
                daemon.expect("camera", state="online")
            for label in labels:
                Image.fromarray(scene(label)).save(tmp_path / f"up/{label}.png")
                assert seen(daemon.expect("detections")) == [(label, cell_box())]
            wait_for(lambda: recorded() == len(list(tmp_path.glob("up/*"))))
