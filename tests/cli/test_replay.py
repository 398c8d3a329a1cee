import json

import numpy as np
import pytest
from PIL import Image

from sightd.cli.main import main
from sightd.imaging.scaler import Scaler
from sightd.imaging.video import read_video
from tests.support.daemon import write_config
from tests.support.toy import scene, write_video

EMPTY = np.zeros_like(scene())
LEFT = {"left": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]}


@pytest.fixture
def replay(tmp_path, toy_model, capsys):
    """A red square stands there from second 1 to second 4 of 12."""
    write_video(tmp_path / "clip.mp4", [EMPTY] * 10 + [scene()] * 30 + [EMPTY] * 80, rate=10)

    def replay(cameras, *flags, status=0, **settings):
        write_config(tmp_path, toy_model, cameras, **settings)
        assert main(["replay", str(tmp_path / "sightd.yaml"), *map(str, flags)]) == status
        out, replay.log = capsys.readouterr()
        return [json.loads(line) for line in out.splitlines()] if "--json" in flags else out

    return replay


def of_type(messages, kind):
    return [message for message in messages if message["type"] == kind]


def test_it_runs_on_the_videos_clock_and_gives_the_same_every_time(replay, tmp_path):
    cameras = {"a": {"source": "clip.mp4", "fps": 5, "loop": True, "zones": LEFT}, "b": {"source": "clip.mp4"}}
    messages = replay(cameras, "--json", outputs={"history": {"path": "kept/h.db"}})
    assert messages == replay(cameras, "--json")
    assert not (tmp_path / "kept").exists()
    assert [message["time"] for message in messages] == sorted(message["time"] for message in messages)
    numbered = [message["seq"] for message in messages if message["type"] != "event"]
    assert numbered == list(range(1, len(numbered) + 1))

    own = [message for message in messages if message["camera"] == "a"]
    assert [(message["frame"], message["time"]) for message in of_type(own, "detections")] == [
        (n, n / 10) for n in range(0, 120, 2)
    ]
    assert (own[0]["state"], own[-1]["state"]) == ("online", "ended")
    told = [(event["kind"], event["phase"]) for event in of_type(own, "event")]
    assert told == [("visit", "start"), ("zone", "start"), ("zone", "end"), ("visit", "end")]
    assert of_type(own, "event")[0]["since"] == 1
    assert len({event["id"] for event in of_type(messages, "event")}) == 3


@pytest.mark.parametrize(("rate", "fps", "step"), [(25, 5, 5), (7, 7, 1), (7, 30, 1), (30, 10, 3)])
def test_fps_takes_evenly_spaced_frames_whatever_the_time_stamps_rounding(replay, tmp_path, rate, fps, step):
    write_video(tmp_path / "even.mkv", [EMPTY] * 30, rate=rate)
    messages = replay({"a": {"source": "even.mkv", "fps": fps}}, "--json")
    assert [message["frame"] for message in of_type(messages, "detections")] == list(range(0, 30, step))


@pytest.mark.parametrize(
    ("keys", "rule", "numbers"),
    [
        ({"labels": ["blue"]}, "labels", "red is not among blue"),
        ({"rules": {"red": {"min_height": 0.3}}}, "min_height", "0.25"),
        ({"rules": {"any": {"ignore": LEFT["left"]}}}, "ignore", "0.75"),
        ({"rules": {"red": {"must_move": True}}}, "must_move", "0"),
        ({"threshold": 1}, "threshold", "0.999 is under 1"),
    ],
)
def test_explain_names_the_rule_and_changes_no_result(replay, keys, rule, numbers):
    cameras = {"a": {"source": "clip.mp4", "fps": 1, **keys}}
    explained = replay(cameras, "--json", "--explain")
    (rejected,) = next(message for message in explained if message.get("frame") == 10)["rejected"]
    assert (rejected["label"], rejected["rule"]) == ("red", rule)
    assert numbers in rejected["reason"]
    added = ("rejected", "remarks", "motion", "windows", "crops")
    assert [{key: message[key] for key in message if key not in added} for message in explained] == replay(
        cameras, "--json"
    )
    assert f"rejected red 1.00 [64 64 128 96] by {rule}: {rejected['reason']}" in replay(cameras, "--explain")


def test_people_read_the_events_and_a_summary(replay):
    lines = replay({"a": {"source": "clip.mp4", "zones": LEFT}}).splitlines()
    assert [line.partition(" s a: ")[2].partition(" after")[0] for line in lines] == [
        f"red #1 {what}" for what in ("arrived", "entered zone left", "left zone left", "left")
    ]
    assert "a: 120 frames" in replay.log
    assert "red visit: 1; red zone left: 1" in replay.log


def test_draw_writes_the_zone_and_the_box_under_a_name_that_stays_text(replay, tmp_path):
    replay({"../up": {"source": "clip.mp4", "fps": 2, "zones": LEFT}}, "--draw", tmp_path / "out")
    (drawn,) = (tmp_path / "out").iterdir()
    pictures = {timed.offset: Scaler().scale(timed.frame, (256, 128)).copy() for timed in read_video(drawn)}
    assert list(pictures) == [n / 2 for n in range(24)]
    assert pictures[0.5][80, 127:129].max() > 150, "the zone's edge"
    assert pictures[0.5][80, 64:66].max() < 80 < pictures[3.5][80, 64:66, 1:].max(), "the box"


def test_draw_never_replaces_a_source(replay, tmp_path):
    before = (tmp_path / "clip.mp4").read_bytes()
    for place in (tmp_path, tmp_path / "clip.mp4"):
        replay({"clip": {"source": "clip.mp4"}}, "--draw", place, status=1)
        assert "is a camera's source" in replay.log
    assert (tmp_path / "clip.mp4").read_bytes() == before


def test_draw_refuses_another_kind_of_video(replay, tmp_path):
    replay({"a": {"source": "clip.mp4"}}, "--draw", tmp_path / "out.avi", status=1)
    assert "out.mp4" in replay.log
    assert not (tmp_path / "out.avi").exists()


@pytest.mark.parametrize(("name", "last"), [("gap.mp4", 60.1), ("gap.mkv", 60.1), ("gap.ts", 0.3)])
def test_a_long_gap_is_time_unless_the_formats_clock_may_jump(replay, tmp_path, name, last):
    write_video(tmp_path / name, [EMPTY] * 14, rate=10, ticks=[*range(12), 610, 611])
    times = [message["time"] for message in of_type(replay({"a": {"source": name}}, "--json"), "detections")]
    assert times[-1] == pytest.approx(1 + last)


def test_another_source_gets_the_stages_that_suit_it(replay, tmp_path):
    (tmp_path / "shots").mkdir()
    for number in range(4):
        Image.fromarray(EMPTY).save(tmp_path / f"shots/{number}.png")
    replay({"a": {"source": "clip.mp4"}}, "--source", tmp_path / "shots")
    assert "4 frames, 0 skipped" in replay.log
    own = replay({"a": {"source": "clip.mp4"}}, "--json")
    assert replay({"a": {"source": "shots"}}, "--json", "--source", tmp_path / "clip.mp4") == own


def test_a_file_that_is_replaced_or_left_out_need_not_exist(replay, tmp_path):
    cameras = {"gone": {"source": "gone.mp4", "fps": 1, "loop": True}, "here": {"source": "clip.mp4", "fps": 1}}
    assert "gone: red #1 arrived" in replay(cameras, "--source", tmp_path / "clip.mp4")
    assert "here: red #1 arrived" in replay(cameras, "--camera", "here")
    for flags, status in ((), 78), (("--camera", "gone"), 1):
        replay(cameras, *flags, status=status)
        assert "gone.mp4" in replay.log


def test_a_live_camera_is_left_out_or_given_a_clip(replay, tmp_path):
    cameras = {"live": {"source": "/dev/video97", "fps": 1}, "file": {"source": "clip.mp4", "fps": 1}}
    assert {message["camera"] for message in replay(cameras, "--json")} == {"file"}
    assert "live is left out" in replay.log
    replay(cameras, "--camera", "live", status=1)
    assert "--source FILE" in replay.log
    replay(cameras, "--camera", "lve", status=1)
    assert 'did you mean "live"' in replay.log
    assert "live: red #1 arrived" in replay(cameras, "--camera", "live", "--source", tmp_path / "clip.mp4")


def test_pictures_come_at_fps_and_a_new_size_ends_what_is_open(replay, tmp_path):
    (tmp_path / "shots").mkdir()
    for number in range(6):
        Image.fromarray(scene(size=(256, 128) if number < 5 else (128, 128))).save(tmp_path / f"shots/{number}.png")
    start, end = of_type(replay({"a": {"source": "shots", "fps": 2}}, "--json"), "event")
    assert (start["since"], end["id"], end["time"], end["reason"]) == (0, start["id"], 2.5, "resized")


def test_a_bad_file_fails_the_run_but_not_the_other_camera(replay, tmp_path):
    (tmp_path / "bad.mp4").write_text("<html>")
    messages = replay({"bad": {"source": "bad.mp4"}, "good": {"source": "clip.mp4", "fps": 1}}, "--json", status=1)
    assert {message["camera"]: message["state"] for message in of_type(messages, "camera")} == {
        "bad": "offline",
        "good": "ended",
    }
    assert "bad.mp4 is not a video" in replay.log


def test_a_window_gives_exact_boxes_and_the_box_outside_it_is_kept(replay, tmp_path):
    pictures = np.zeros((30, 384, 384, 3), np.uint8)
    pictures[:, 32:64, 320:352, 2] = 255
    for number, picture in enumerate(pictures):
        picture[256:288, 32 * (number % 5) :][:, :32, 0] = 255
    write_video(tmp_path / "two.mp4", list(pictures), rate=5)
    messages = replay({"a": {"source": "two.mp4"}}, "--json", "--explain", size="384x384")
    for message in of_type(messages, "detections")[15:]:
        left, boxes = 32 * (message["frame"] % 5), [found["box"] for found in message["detections"]]
        assert [left, 256, left + 32, 288] in boxes
        assert [320, 32, 352, 64] in boxes
        assert [top > 64 for _, top, _, _ in message["windows"]] == [True]
