import random

import pytest

from sightd.core.rules import Zone
from tests.support.stages.pipeline import found
from tests.support.stages.scripted_tracks import HIDDEN, RATES, Script, at

PORCH = ((0.4, 0.6), (0.8, 0.6), (0.8, 1), (0.4, 1))
IN_AND_OUT = [("zone", "start", None), ("zone", "end", "left")]


def script_of(points=PORCH, fps=5, stage="zones", **zone):
    return Script(stage, fps=fps, zones={"porch": Zone(points, **zone)})


def phases(script):
    return script.event_fields("kind", "phase", "reason")


@pytest.mark.parametrize("fps", RATES)
def test_walking_through_gives_the_true_times(fps):
    script = script_of(fps=fps)
    script.walk((0.2, 0.8), (0.6, 0.8), speed=0.1)
    assert script.scene.sightings[0].zones == ["porch"]
    script.walk((0.6, 0.8), (0.2, 0.8), speed=0.1)
    assert script.scene.sightings[0].zones == []
    assert phases(script) == IN_AND_OUT
    assert script.event_fields("zone", "count") == [("porch", 1), ("porch", 0)]
    assert script.events[1]["since"] == pytest.approx(2, abs=0.1 + 1 / fps)
    assert script.events[1]["duration"] == pytest.approx(4, abs=0.3 + 1 / fps)


@pytest.mark.parametrize("fps", RATES)
@pytest.mark.parametrize("scale", [1, 3])
def test_standing_on_the_edge_does_not_chatter(fps, scale):
    script, rng = script_of(fps=fps), random.Random(fps)
    script.hold(lambda: at(rng.gauss(0.4, 0.01 * scale), 0.9, 0.1 * scale, 0.25 * scale), 30)
    assert phases(script) == IN_AND_OUT[:1]


@pytest.mark.parametrize("fps", RATES)
@pytest.mark.parametrize(("x", "events"), [(0.403, 1), (0.39, 0)])
def test_just_inside_is_in_and_just_outside_is_out_in_the_end(fps, x, events):
    script, rng = script_of(fps=fps), random.Random(fps)
    script.hold(lambda: at(x + rng.gauss(0, 0.005)), 6)
    assert len(script.events) == events


@pytest.mark.parametrize("fps", RATES)
@pytest.mark.parametrize("width", [0.01, 0.06])
@pytest.mark.parametrize("start", [0.1, 0.13, 0.16, 0.19, 0.22])
def test_a_brisk_walk_through_a_small_zone_is_not_lost(fps, width, start):
    script = script_of(((0.4, 0.6), (0.4 + width, 0.6), (0.4 + width, 0.8), (0.4, 0.8)), fps)
    script.walk((start, 0.7), (start + 0.75, 0.7), speed=0.3)
    assert phases(script) == IN_AND_OUT


@pytest.mark.parametrize(("home", "stray", "events"), [(0.3, 0.5, 0), (0.5, 0.2, 1)])
def test_one_stray_box_changes_nothing(home, stray, events):
    script = script_of(fps=15)
    for x in [home] * 5 + [stray] + [home] * 20:
        script.frame(at(x))
    assert len(script.events) == events


def test_hidden_legs_do_not_leave_the_zone():
    script = script_of()
    script.hold(at(0.6), 2)
    script.hold(at(0.6, 0.57, height=0.11), 5)
    assert phases(script) == IN_AND_OUT[:1]
    script.hold(at(0.6, 0.57, height=0.11), 8)
    assert phases(script) == IN_AND_OUT


def test_a_box_clipped_at_the_bottom_enters_at_once():
    assert script_of().frame(at(0.6, 1.1))[0]["phase"] == "start"


def test_the_centre_can_be_the_anchor():
    script = script_of(anchor="centre")
    script.hold({1: at(0.6, 0.65), 2: at(0.6, 0.9)}, 2)
    assert script.event_fields("track") == [2]


def test_a_hidden_track_keeps_its_zone_until_it_is_gone():
    script = script_of(loiter=3)
    script.hold(at(0.6), 1)
    script.hold(HIDDEN, 5)
    assert len(script.events) == 1
    script.frame({})
    assert script.event_fields("reason", "duration") == [(None, None), ("gone", 0.8)]


def test_a_track_that_vanishes_just_after_stepping_out_has_left():
    script = script_of()
    script.walk((0.5, 0.7), (0.37, 0.7))
    script.frame({})
    assert phases(script) == IN_AND_OUT


def test_loitering_starts_on_time_and_ends_first_and_each_stay_is_timed_anew():
    script = script_of(loiter=2.9)
    script.hold(at(0.6), 2)
    assert script.remarks == ["track 1 has been in zone porch for 1.8 s, and loiter is 2.9"]
    for x in (0.6, 0.1, 0.6):
        script.hold(at(x), 2)
    assert script.event_fields("kind", "phase", "time", "since") == [
        ("zone", "start", 0, 0),
        ("loiter", "start", 3, 0),
        ("loiter", "end", 4.4, 0),
        ("zone", "end", 4.4, 0),
        ("zone", "start", 6, 6),
    ]


@pytest.mark.parametrize(("then", "expected"), [(0.6, IN_AND_OUT[:1]), (0.1, IN_AND_OUT)])
def test_a_stay_before_confirmation_is_reported_afterwards(then, expected):
    script = script_of()
    script.hold(at(0.6, confirmed=False), 1)
    assert script.scene.sightings[0].zones == ["porch"]
    script.hold(at(then, confirmed=False), 1)
    assert not script.events
    script.hold(at(then), 1)
    assert phases(script) == expected
    assert set(script.event_fields("since")) == {0}


def test_a_box_without_a_track_is_placed_by_its_position():
    script = script_of(labels=("person",))
    script.frame({}, [found(at(0.401).box), found(at(0.399).box), found(at(0.6).box, "dog")])
    assert [sighting.zones for sighting in script.scene.sightings] == [["porch"], [], []]


def test_a_label_that_the_zone_does_not_want_ends_the_event():
    script = script_of(labels=("person",))
    for label in ("dog", "person", "dog"):
        script.hold(at(0.6, label=label), 1)
    assert script.event_fields("phase", "label", "count", "reason") == [
        ("start", "person", 1, None),
        ("end", "person", 0, "relabelled"),
    ]
    assert script.remarks == ["track 1 is in zone porch, whose labels do not include dog"]


def test_the_options_set_the_wait_at_the_edge_and_a_remark_explains_it():
    script = script_of(stage=("zones", {"margin": 0.06, "delay": 2}))
    script.hold(at(0.43), 2)
    assert script.remarks == [
        "track 1 is 0.030 inside zone porch, after 1.8 s; it enters by staying 0.050 inside, or after 2 s"
    ]
    script.hold(at(0.43), 0.4)
    assert script.event_fields("since") == [0]
