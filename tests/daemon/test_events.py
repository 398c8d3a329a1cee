"""Events from the whole daemon: each start gets its end, whatever cuts it short."""

import asyncio
import itertools
import threading
from types import SimpleNamespace

import pytest

from sightd.core.records import DetectionResult
from sightd.daemon.cameras.frame_work import analyse
from sightd.plugins.pipeline.runner import Look
from tests.support.daemon import DEADLINE, hearing_systemd, running_daemon, wait_for, write_config
from tests.support.servers import http_server, jpeg, stream_mjpeg
from tests.support.toy import cell_box, scene, seen, write_video

LEFT = {"left": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]}
STILL = {"source": "still.mp4", "loop": True, "zones": LEFT}


@pytest.fixture
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("e")
    write_video(folder / "still.mp4", [scene()] * 6, rate=30)
    return folder


def events(messages, phase):
    return [it for it in messages if it["type"] == "event" and it["phase"] == phase]


def until(daemon, **fields):
    messages = []
    for message in daemon.messages():
        messages.append(message)
        if fields.items() <= message.items():
            return messages
    raise AssertionError(daemon.log)


def test_a_reload_and_a_stop_end_what_is_open_and_ids_go_on(folder, toy_model):
    with running_daemon(folder, toy_model, {"door": STILL}) as daemon:
        messages = until(daemon, kind="zone")
        door = daemon.hello()["cameras"]["door"]
        assert (door["zones"], [it["id"] for it in door["events"]]) == (
            LEFT,
            [it["id"] for it in events(messages, "start")],
        )

        write_config(folder, toy_model, {"door": STILL | {"priority": 2}})
        daemon.reload()
        assert daemon.hello()["cameras"]["door"]["events"][0]["id"] == door["events"][0]["id"]
        camera = daemon.workers("camera")
        write_config(folder, toy_model, {"door": STILL | {"zones": {"all": [[0, 0], [1, 0], [1, 1], [0, 1]]}}})
        daemon.reload()
        messages += until(daemon, zone="all")
        assert daemon.workers("camera") == camera
        daemon.process.terminate()
        messages += daemon.messages()

    starts, ends = events(messages, "start"), events(messages, "end")
    assert [(it["kind"], it["track"], it["count"]) for it in starts] == [
        (kind, track, 1) for track in (1, 2) for kind in ("visit", "zone")
    ]
    assert [(it["id"], it["reason"], it["count"]) for it in ends] == [
        (starts[number]["id"], reason, 0)
        for number, reason in ((1, "reloaded"), (0, "reloaded"), (3, "stopped"), (2, "stopped"))
    ]
    assert len({it["id"] for it in starts}) == 4
    numbered = [it["seq"] for it in messages if it["type"] in ("detections", "camera")]
    assert numbered == list(range(1, len(numbered) + 1))


def test_a_camera_that_drops_ends_its_events_before_it_says_so(folder, toy_model):
    drop = threading.Event()

    def respond(handler):
        stream_mjpeg(
            handler, (jpeg(scene()) for _ in itertools.takewhile(lambda _: not drop.wait(0.03), itertools.count()))
        )

    with http_server(respond) as url, running_daemon(folder, toy_model, {"door": {"source": url}}) as daemon:
        start = daemon.expect("event")
        drop.set()
        *_, end, _ = until(daemon, state="offline")
    assert (end["id"], end["phase"], end["reason"]) == (start["id"], "end", "offline")


def test_a_still_scene_is_skipped_but_stays_present_and_feeds_the_watchdog(folder, toy_model, monkeypatch):
    camera = STILL | {"pipeline": {"motion": {"look_every": 3600}}}
    with hearing_systemd(folder, monkeypatch) as systemd, running_daemon(folder, toy_model, {"door": camera}) as daemon:
        daemon.expect("detections", skipped=True)
        pings = systemd.count("WATCHDOG=1")
        wait_for(lambda: systemd.count("WATCHDOG=1") > pings + 2)
        messages = [daemon.expect("detections") for _ in range(5)]
        assert daemon.hello()["cameras"]["door"]["skipped"] >= 6
    for message in messages:
        (found,) = message["detections"]
        assert (message["skipped"], seen(message)) == (True, [("red", cell_box())])
        assert (found["track"], found["zones"]) == (1, ["left"])


@pytest.mark.parametrize(
    ("spare", "fresh", "expected"),
    [([True, True], [True] * 3, "FFF"), ([True, False], [True] * 2, "FF-"), ([True], [True, False], None)],
)
def test_crops_get_only_spare_time_and_a_stalled_frame_is_given_up(spare, fresh, expected):
    def steps(*_):
        answers = []
        for crop in (None, (0, 0, 8, 8), (8, 8, 16, 16)):
            answers.append((yield Look(0.4, None, crop)))
        return "".join("F" if answer else "-" for answer in answers)

    class Scheduler:
        has_time_to_spare = property(lambda _: spare.pop(0))

        def settle(self, *_):
            return fresh.pop(0)

    async def infer(*_):
        return DetectionResult([])

    lane = SimpleNamespace(analysis=SimpleNamespace(steps=steps), number_of=id, card=None)
    work = analyse(lane, SimpleNamespace(slot=0, format=None), None, infer, Scheduler())
    assert asyncio.run(asyncio.wait_for(work, DEADLINE)) == expected
    assert spare == fresh == []
