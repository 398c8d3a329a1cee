"""`sightd mark`, against the real daemon."""

import asyncio
import json
import os

import numpy as np
import pytest

from sightd.cli.main import main
from sightd.core.records import Look, Track
from sightd.core.state import state_file
from sightd.core.store import StateStore
from sightd.daemon.cameras import marks
from sightd.daemon.configuration import camera_for
from sightd.daemon.tools.replay import with_marks
from tests.support.daemon import running_daemon
from tests.support.toy import scene, write_video


@pytest.mark.rig
def test_a_mark_ends_its_event_holds_over_a_restart_and_can_be_undone(tmp_path_factory, toy_model, capsys):
    folder = tmp_path_factory.mktemp("m")
    write_video(folder / "still.mp4", [scene()] * 6, rate=30)
    write_video(folder / "other.mp4", [np.maximum(scene(), scene("red", column=3))] * 9, rate=10)
    cameras, config = {"door": {"source": "still.mp4", "loop": True}}, str(folder / "sightd.yaml")

    def run(*arguments, status=0):
        assert main([*arguments, "--json"]) == status
        out, run.log = capsys.readouterr()
        return list(map(json.loads, out.splitlines()))

    def mark(*arguments, **how):
        return run("mark", "--config", config, *arguments, **how)

    with running_daemon(folder, toy_model, cameras) as daemon:
        event = daemon.expect("event", phase="start")["id"]
        mark("nonsense", status=1)
        assert "is not the id of one of a camera's last 2,000 events" in run.log
        (marked,) = mark("--last", "--camera", "door")
        assert (marked["event"], marked["label"], marked["box"]) == (event, "red", [0.25, 0.5, 0.5, 0.75])
        assert daemon.expect("event", phase="end")["id"] == event
        daemon.process.terminate()
        daemon.process.wait()

    replayed = run("replay", config, "--source", str(folder / "other.mp4"))
    assert [message["box"][0] for message in replayed if message.get("phase") == "start"] == [192]

    with running_daemon(folder, toy_model, cameras) as daemon:
        results = [daemon.expect("detections") for _ in range(30)]
        assert all(result["detections"][0]["tentative"] for result in results)
        assert mark("--list") == [marked] == mark("--undo", event)
        assert daemon.expect("event", phase="start")["label"] == "red"
        assert mark("--list") == []


@pytest.mark.parametrize("owner", ["service", "caller of sudo"])
def test_a_replay_finds_the_marks_where_it_finds_the_changes(tmp_path, monkeypatch, owner):
    config, camera = tmp_path / "sightd.yaml", camera_for("rtsp://127.0.0.1/door")
    monkeypatch.setattr("sightd.core.state.SERVICE_STATE", service := tmp_path / "sightd")
    monkeypatch.setenv("SUDO_USER", "ann")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path.replace("~ann", str(tmp_path)))
    state = service if owner == "service" else tmp_path / ".local/state/sightd"

    async def save():
        async with StateStore().saving(state_file(config, state=state)) as store:
            kept, look = marks.CameraMarks(camera.name, store), Look((0, 0, 1, 1), b"patch", b"colours")
            start = {"id": "a", "phase": "start", "track": 1, "label": "cat", "time": 0}
            kept.note([start], [Track(1, "cat", 0, 0.5, (0, 0, 1, 1), 0, 0, True, look)])
            kept.add("a")
            return kept.marks

    saved = asyncio.run(save())
    assert len(saved) == 1
    assert with_marks([camera], config)[0].rules.marks == saved


def test_old_events_are_forgotten_with_their_looks_but_marks_stay(monkeypatch):
    monkeypatch.setattr(marks, "MAX_RECENT_EVENTS", 4)
    store, look = StateStore(), Look((0, 0, 1, 1), b"patch", b"colours")
    kept = marks.CameraMarks("door", store)
    for number in range(20):
        track = Track(number // 2, "cat", 0, 0.5, (0, 0, 1, 1), 0, 0, True, look)
        kept.note([{"id": f"a-{number}", "phase": "start", "track": track.id, "label": "cat", "time": number}], [track])
        if number == 1:
            kept.add("a-0")
    assert [number for number in range(20) if kept.knows(f"a-{number}")] == [0, 16, 17, 18, 19]
    assert (len(store.table("looks/door")), kept.marks[0].look, kept.latest()) == (2, look, (19, "a-19"))


def test_an_event_whose_look_a_damaged_state_has_lost_cannot_be_marked_and_stops_nothing(monkeypatch):
    monkeypatch.setattr(marks, "MAX_RECENT_EVENTS", 1)
    store, look = StateStore(), Look((0, 0, 1, 1), b"patch", b"colours")

    def start_and_see(number):
        kept, track = marks.CameraMarks("door", store), Track(number, "cat", 0, 0.5, (0, 0, 1, 1), 0, 0, True, look)
        assert not kept.knows("a-1")
        kept.note([{"id": f"a-{number}", "phase": "start", "track": number, "label": "cat", "time": 0}], [track])
        return kept

    start_and_see(1)
    store.table("looks/door").clear()
    assert start_and_see(2).add("a-2")["event"] == "a-2"
