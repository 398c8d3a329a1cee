import gc
import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from sightd.core.messages import to_json
from sightd.core.records import Track
from sightd.core.rules import LabelRule, Line, Zone
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.pipeline.events import EventTable
from sightd.plugins.pipeline.recorder import End, FrameChanges, Start
from sightd.plugins.stages.regions.anchor import AnchorEstimator
from tests.support.stages.pipeline import found, pipeline_of, show
from tests.support.stages.scripted_tracks import HIDDEN, Script, at

PERSON = Track(1, "person", 0, 0.6, (1, 2, 3, 4), 10, 10, True)
RULES = {
    "zones": {
        "yard": Zone(((0, 0.3), (0.6, 0.3), (0.6, 1), (0, 1)), loiter=1),
        "step": Zone(((0.5, 0.4), (0.8, 0.5), (0.5, 0.8)), labels=("person",), anchor="centre", loiter=0),
    },
    "lines": {"gate": Line(((0.5, 0), (0.5, 1))), "kerb": Line(((0.2, 0.7), (0.8, 0.5)), labels=("dog",))},
    "label_rules": {"car": LabelRule(must_move=True)},
}


def script_of():
    return Script("moved", "visits", "zones", "lines", **RULES)


def table_with(*tracks, camera="door", run="run"):
    """Returns the table and the messages of its first frame."""
    table, starts = EventTable(camera, run), [Start("visits", "visit", track, since=9.5) for track in tracks]
    return table, table.apply(FrameChanges(7, 10, 1000, starts, list(tracks)))


def test_an_event_starts_once_and_ends_once_with_its_best_score():
    table, (start,) = table_with(PERSON, PERSON)
    assert table.still_open() == [start]
    leaving = End("visit", replace(PERSON, score=np.float32(0.75), last_seen=11.5), "left")
    (end,) = table.apply(FrameChanges(8, 12, 5, [leaving, leaving], [PERSON]))
    changes = {"phase": "end", "frame": 8, "time": 5, "score": 0.75, "count": 0, "duration": 2, "reason": "left"}
    assert end == start | changes
    assert start["since"] == 999.5
    assert '"score":0.75' in to_json(end)


def test_a_new_label_gives_both_counts():
    other = replace(PERSON, id=2)
    table, _ = table_with(PERSON, other)
    (update,) = table.apply(FrameChanges(8, 11, 1001, [], [replace(PERSON, label="dog"), other]))
    fields = "phase", "label", "count", "was", "previous_count"
    assert [update[field] for field in fields] == ["update", "dog", 1, ["person"], 1]


def test_ids_repeat_only_for_the_same_camera_and_run():
    pairs = [("a", "1"), ("a", "1"), ("a", "2"), ("b", "1")]
    ids = [table_with(PERSON, camera=camera, run=run)[1][0]["id"] for camera, run in pairs]
    assert ids[0] == ids[1]
    assert len(set(ids)) == 3


def test_an_event_gets_its_end_although_the_frame_on_which_the_size_changed_is_dropped():
    pipeline, small = pipeline_of("track", "visits"), frame_from_rgb(np.zeros((240, 320, 3), np.uint8))
    (start,) = [event for step in range(8) for event in show(pipeline, step / 5, [found((9, 9, 99, 199))]).events]
    assert pipeline.analyse(small, 2, lambda _: None) is None
    (end,) = show(pipeline, 2.2, frame=small).events
    assert (end["id"], end["phase"], end["reason"]) == (start["id"], "end", "resized")


def test_an_event_from_prepare_has_the_number_and_time_of_its_own_frame():
    stage = SimpleNamespace(prepare=lambda scene: scene.events.note("tick", PERSON), process=lambda _: None)
    pipeline = pipeline_of(lambda _: stage)
    events = [event for time in (1, 2) for event in show(pipeline, time).events]
    assert [(event["frame"], event["time"]) for event in events] == [(1000, 1), (2000, 2)]


def play_randomly(script, rng, frames):
    objects, next_id = {}, 1
    for _ in range(frames):
        if rng.random() < 0.02:
            script.events += script.pipeline.interrupt("offline", script.time)
            objects = {}
        if rng.random() < 0.25:
            objects[next_id], next_id = {"x": rng.random(), "y": rng.random(), "confirmed": False}, next_id + 1
        objects = {number: state for number, state in objects.items() if rng.random() > 0.04}
        for state in objects.values():
            state |= {
                "x": state["x"] + rng.gauss(0, 0.08),
                "y": state["y"] + rng.gauss(0, 0.08),
                "height": rng.uniform(0.1, 0.3),
            }
            state["confirmed"] |= rng.random() < 0.3
            if rng.random() < 0.15:
                state["label"] = rng.choice(["person", "dog", "car"])
        script.fps = rng.choice([0.5, 2, 5, 30, float("inf")])
        script.frame({number: HIDDEN if rng.random() < 0.2 else at(**state) for number, state in objects.items()})


@pytest.mark.parametrize("seed", range(6))
def test_every_start_has_one_end_and_the_counts_add_up(seed):
    script = script_of()
    play_randomly(script, random.Random(seed), 300)
    script.events += script.pipeline.interrupt("stopped", script.time)

    ids, running, told, crossings = set(), {}, {}, Counter()
    for event in script.events:
        group = event["kind"], event.get("zone"), event["label"]
        assert (event["id"] not in ids) == (event["phase"] in ("start", "instant"))
        assert event["since"] <= event["time"]
        ids.add(event["id"])
        if event["phase"] == "instant":
            crossings[way := (event["line"], event["direction"], event["label"])] += 1
            assert event["count"] == crossings[way]
            continue
        if event["phase"] == "update":
            told[running.pop(event["id"])] = event["previous_count"]
        if event["phase"] == "end":
            assert running.pop(event["id"]) == group
            assert 0 <= event["duration"] <= event["time"] - event["since"] + 0.002
        else:
            running[event["id"]] = group
        told[group] = event["count"]
        assert Counter(told) == Counter(running.values())
    assert not running
    assert set(script.event_fields("kind")) == {"visit", "zone", "loiter", "line"}
    assert set(script.event_fields("reason")) >= {"left", "gone", "offline"}


def test_nothing_is_kept_of_tracks_that_have_gone():
    def kept():
        return sum(type(alive) in (Track, AnchorEstimator) for alive in gc.get_objects())

    gc.collect()
    script, before = script_of(), kept()
    script.fps = 2
    for number in range(20):
        script.hold({2 * number: at(0.3), 2 * number + 1: at(0.5, label="car")}, 1)
    assert kept() > before
    script.hold({}, 11)
    assert kept() == before
