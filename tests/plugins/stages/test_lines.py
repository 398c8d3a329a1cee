import random

import pytest

from sightd.core.rules import Line
from tests.support.stages.scripted_tracks import HIDDEN, RATES, Script, at

UPRIGHT, FLAT = ((0.5, 0), (0.5, 1)), ((0, 0.6), (1, 0.6))


def script_of(points=UPRIGHT, fps=5, stage="lines", **line):
    return Script(stage, fps=fps, lines={"gate": Line(points, **line)})


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("points", "path", "ways"),
    [
        (UPRIGHT, [(0.3, 0.7), (0.7, 0.7)], ["right", "left"]),
        (FLAT, [(0.5, 0.4), (0.5, 0.8)], ["down", "up"]),
        (((0.3, 0.1), (0.6, 0.9)), [(0.3, 0.6), (0.7, 0.6)], ["right", "left"]),
        (((0.6, 0.1), (0.3, 0.9)), [(0.2, 0.6), (0.7, 0.6)], ["right", "left"]),
        (((0.1, 0.7), (0.9, 0.5)), [(0.5, 0.4), (0.5, 0.8)], ["down", "up"]),
        (((0.1, 0.3), (0.7, 0.9)), [(0.2, 0.6), (0.6, 0.6)], ["right", "left"]),
    ],
)
def test_the_direction_is_the_way_on_the_screen(points, path, ways, order):
    script = script_of(points[::order])
    script.walk(*path, path[0])
    assert script.event_fields("direction") == ways


def test_each_label_and_direction_has_its_count_under_the_users_word():
    script = script_of(directions={"right": "in"})
    script.walk((0.4, 0.7), (0.6, 0.7), (0.4, 0.7), (0.6, 0.7))
    script.walk((0.6, 0.7), (0.4, 0.7), label="dog")
    assert script.event_fields("direction", "count") == [("in", 1), ("left", 1), ("in", 2), ("left", 1)]
    assert set(script.event_fields("kind", "phase", "line")) == {("line", "instant", "gate")}


def test_a_line_can_count_one_way_only():
    script = script_of(directions={"right": "in"}, only="right")
    script.walk((0.4, 0.7), (0.6, 0.7), (0.4, 0.7), (0.6, 0.7))
    assert script.event_fields("direction", "count") == [("in", 1), ("in", 2)]


@pytest.mark.parametrize("fps", RATES)
@pytest.mark.parametrize("scale", [1, 4])
def test_lingering_on_the_line_is_one_crossing(fps, scale):
    script, rng, size = script_of(fps=fps), random.Random(fps), {"width": 0.06 * scale, "height": 0.15 * scale}
    script.walk((0.3, 0.7), (0.5, 0.7), **size)
    script.hold(lambda: at(0.5 + rng.uniform(-0.011, 0.011) * scale, **size), 20)
    script.walk((0.5, 0.7), (0.7, 0.7), **size)
    assert script.event_fields("direction") == ["right"]


@pytest.mark.parametrize("last", [0.493, 0.507])
def test_a_thing_that_only_jitters_on_the_line_never_crosses(last):
    script = script_of()
    for seen in [at(0.493), at(0.507), *[HIDDEN] * 8] * 5 + [at(last), {}]:
        script.frame(seen)
    assert not script.events


@pytest.mark.parametrize("fps", RATES)
@pytest.mark.parametrize(("turn", "ways"), [(0.505, []), (0.52, ["right", "left"])])
def test_over_and_back(fps, turn, ways):
    script = script_of(fps=fps)
    script.walk((0.3, 0.7), (turn, 0.7), (0.3, 0.7))
    assert script.event_fields("direction") == ways


def test_going_round_the_end_is_no_crossing():
    script = script_of(((0.5, 0.4), (0.5, 0.7)))
    script.walk((0.4, 0.6), (0.4, 0.8), (0.6, 0.8), speed=1)
    assert script.remarks == ["track 1 passed 0.100 beyond the end of line gate"]
    script.walk((0.6, 0.8), (0.6, 0.6), (0.4, 0.6))
    assert script.event_fields("direction") == ["left"]


@pytest.mark.parametrize("end", [1, 0.998])
def test_a_line_that_ends_on_the_edge_catches_clipped_boxes(end):
    script = script_of(((0.4, 0.5), (0.5, end)))
    script.walk((0.3, 1.1), (0.7, 1.1))
    assert script.event_fields("direction") == ["right"]


@pytest.mark.parametrize("y", [0.97, 0.99, 1])
def test_a_line_near_the_bottom_counts_both_ways(y):
    script = script_of(((0.2, y), (0.8, y)))
    script.walk((0.5, 0.8), (0.5, 1.1), (0.5, 0.8))
    assert script.event_fields("direction") == ["down", "up"]


@pytest.mark.parametrize("afterwards", [{}, HIDDEN])
def test_a_track_that_is_lost_just_past_the_line_counts_once(afterwards):
    script = script_of()
    script.walk((0.3, 0.7), (0.504, 0.7))
    assert script.remarks == ["track 1 is 0.004 past line gate, and counts from 0.010"]
    script.hold(afterwards, 2)
    assert script.event_fields("direction") == ["right"]
    script.frame({})
    assert len(script.events) == 1


def test_a_crossing_while_hidden_counts():
    script = script_of()
    for seen in [at(0.4), *[HIDDEN] * 10, at(0.6)]:
        script.frame(seen)
    assert script.event_fields("direction") == ["right"]


@pytest.mark.parametrize(("then", "ways"), [(at(0.6), ["right"]), ({}, [])])
def test_crossings_before_confirmation_wait_for_it_and_cancel_out(then, ways):
    script = script_of()
    script.walk((0.4, 0.7), (0.6, 0.7), (0.4, 0.7), (0.6, 0.7), confirmed=False)
    assert not script.events
    script.frame(then)
    assert script.event_fields("direction") == ways


@pytest.mark.parametrize("fps", RATES)
def test_hidden_legs_do_not_cross(fps):
    script = script_of(FLAT, fps)
    for seen in [at(0.5, 0.65), at(0.5, 0.55, height=0.14)] * 2:
        script.hold(seen, 2)
    assert not script.events


@pytest.mark.parametrize("fps", RATES)
def test_walking_away_is_not_taken_for_hidden_legs(fps):
    script = script_of(FLAT, fps)
    for step in range(2 * fps):
        scale = 1 / (1 + step / fps)
        script.frame(at(0.5, 0.3 + 0.6 * scale, 0.2 * scale, 0.6 * scale))
    assert script.event_fields("direction") == ["up"]


def test_labels_and_anchor():
    script = script_of(FLAT, labels=("car",), anchor="centre")
    for y in (0.5, 0.8):
        script.frame({1: at(0.2, y), 2: at(0.5, y, label="car"), 3: at(0.8, y - 0.1, label="car")})
    assert script.event_fields("track") == [2]
    assert script.remarks == ["track 1 crossed line gate, whose labels do not include person"]


def test_a_wider_margin_asks_for_more():
    script = script_of(stage=("lines", {"margin": 0.05}))
    script.walk((0.3, 0.7), (0.54, 0.7), (0.3, 0.7))
    assert not script.events
