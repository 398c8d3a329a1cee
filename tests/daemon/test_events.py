"""Events from the whole daemon: each start gets its end, whatever cuts it short."""

import shutil

import pytest

from tests.support.daemon import hearing_systemd, running_daemon, wait_for, write_config
from tests.support.toy import cell_box, scene, seen, write_toy_model, write_video

pytestmark = pytest.mark.rig
LEFT = {"left": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]}
STILL = {"source": "still.mp4", "loop": True, "zones": LEFT}


@pytest.fixture
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("e")
    write_video(folder / "still.mp4", [scene()] * 6, rate=30)
    return folder


def events(messages, phase):
    return [message for message in messages if message["type"] == "event" and message["phase"] == phase]


def until(daemon, **fields):
    messages = []
    for message in daemon.messages():
        messages.append(message)
        if fields.items() <= message.items():
            return messages
    raise AssertionError(daemon.log)


def test_a_reload_ends_only_the_events_of_a_zone_that_went(folder, toy_model):
    other_model = write_toy_model(folder / "other")
    yard = {"source": "still.mp4", "loop": True, "fps": 1, "labels": ["blue"]}
    changes = [
        {"door": STILL | {"priority": 2, "fps": 20, "timeout": 9, "lines": {"gate": [[0.1, 0], [0.1, 1]]}}},
        {"door": STILL | {"threshold": 0.5, "lines": {"gate": [[0.9, 0], [0.9, 1]]}}},
        {"door": STILL | {"zones": LEFT | {"empty": [[0.9, 0], [1, 0], [1, 1]]}}},
        {"door": STILL, "yard": yard | {"model": other_model}},
        {"door": STILL | {"model": other_model}},
    ]
    with running_daemon(folder, toy_model, {"door": STILL}) as daemon:
        messages = until(daemon, kind="zone")
        door, (worker,) = daemon.hello()["cameras"]["door"], daemon.workers("camera")
        ids = [event["id"] for event in events(messages, "start")]
        assert (door["zones"], [event["id"] for event in door["events"]]) == (LEFT, ids)
        for cameras in changes:
            write_config(folder, toy_model, cameras)
            assert "reloaded" in daemon.reload()
            seq = daemon.hello()["seq"]
            while messages[-1].get("seq", 0) < seq + 8:
                messages += until(daemon, type="detections", camera="door")
        write_config(folder, toy_model, {"door": STILL | {"zones": {"all": [[0, 0], [1, 0], [1, 1], [0, 1]]}}})
        daemon.reload()
        messages += until(daemon, zone="all")
        assert daemon.workers("camera") == [worker]
        daemon.process.terminate()
        messages += daemon.messages()

    told = [message for message in messages if message["type"] == "event"]
    assert [(event["phase"], event.get("zone"), event.get("reason"), event["count"]) for event in told] == [
        ("start", None, None, 1),
        ("start", "left", None, 1),
        ("end", "left", "reloaded", 0),
        ("start", "all", None, 1),
        ("end", "all", "stopped", 0),
        ("end", None, "stopped", 0),
    ]
    assert ({event["track"] for event in told}, len({event["id"] for event in told})) == ({1}, 3)
    numbered = [message["seq"] for message in messages if message["type"] in ("detections", "camera")]
    assert numbered == list(range(1, len(numbered) + 1))


def test_a_new_source_or_a_stage_that_went_ends_events_and_ids_go_on(folder, toy_model):
    shutil.copy(folder / "still.mp4", folder / "other.mp4")
    with running_daemon(folder, toy_model, {"door": STILL}) as daemon:
        messages = until(daemon, kind="zone")
        for change, last in (({}, {"kind": "zone", "track": 2}), ({"pipeline": {"visits": "off"}}, {"phase": "end"})):
            write_config(folder, toy_model, {"door": STILL | {"source": "other.mp4"} | change})
            daemon.reload()
            messages += until(daemon, **last)
        assert [event["kind"] for event in daemon.hello()["cameras"]["door"]["events"]] == ["zone"]
    assert [(event["kind"], event["track"], event["reason"]) for event in events(messages, "end")] == [
        ("zone", 1, "reloaded"),
        ("visit", 1, "reloaded"),
        ("visit", 2, "reloaded"),
    ]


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
