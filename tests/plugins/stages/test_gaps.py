"""Time without frames does not count against a track."""

import pytest

from sightd.core.rules import Line, Zone
from tests.support.stages.pipeline import found, pipeline_of, show
from tests.support.stages.street import CAR, PARKED_X, Street

GAPS = [0.5, 2, 4, 10]
RULES = {"zones": {"yard": Zone(((0, 0), (1, 0), (1, 1), (0, 1)))}, "lines": {"gate": Line(((0.5, 0), (0.5, 1)))}}


def person(x, score=0.8):
    return found((x, 200, x + 40, 300), score=score)


def times_around(gap, rate=5):
    """Two seconds of frames on either side of the gap, each with its number since the gap."""
    return [(step, 2 + step / rate + gap * (step >= 0)) for step in range(-2 * rate, 2 * rate)]


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize("first_scores", [[], [0, 0], [0.3] * 8], ids=["detected", "missed", "weak"])
@pytest.mark.parametrize(("start", "speed", "crossings"), [(280, 0, 0), (250, 30, 1)], ids=["stands", "walks"])
def test_someone_keeps_their_visit_and_zone(start, speed, crossings, first_scores, gap):
    pipeline, events = pipeline_of("track", "visits", "zones", "lines", **RULES), []
    scores = dict(enumerate(first_scores))
    for step, time in times_around(gap):
        events += show(pipeline, time, [person(start + speed * (time - 1), scores.get(step, 0.8))]).events
    assert [(event["kind"], event["phase"]) for event in events] == [
        ("visit", "start"),
        ("zone", "start"),
        *[("line", "instant")] * crossings,
    ]


@pytest.mark.parametrize("gap", GAPS)
def test_someone_who_left_meanwhile_is_not_shown_and_their_visit_ends_at_their_last_sighting(gap):
    pipeline, events = pipeline_of(("track", {"patience": 1}), "visits", "lines", **RULES), []
    for step, time in times_around(gap):
        outcome = show(pipeline, time, [person(200 + 40 * time)] * (step < 0))
        assert len(outcome.scene.sightings) == (step < 0)
        events += outcome.events
    assert [event["phase"] for event in events] == ["start", "end"]
    assert events[1]["duration"] == pytest.approx(1.8)
    assert events[1]["time"] == pytest.approx(3 + gap, abs=0.21)


@pytest.mark.parametrize("blind_to", [[], [CAR]])
def test_a_parked_car_stays_through_repeated_gaps(blind_to):
    street = Street("motion", "track").park(4)
    for _ in range(8):
        street.count += 20
        street.wait(4, [(CAR, PARKED_X)], blind_to=blind_to)
    street.assert_leaves_once()


@pytest.mark.parametrize("interval", [4, 10, 60])
def test_a_low_frame_rate_is_no_gap(interval):
    pipeline = pipeline_of("track")
    scenes = [show(pipeline, step * interval, [person(100 + 20 * step)] * (step < 5)).scene for step in range(6)]
    assert [len(scene.tracks) for scene in scenes] == [1] * 5 + [0]


def test_a_long_pause_counts_in_full():
    pipeline = pipeline_of("track")
    scenes = [show(pipeline, time, [person(100)] * (step < 0)).scene for step, time in times_around(600)]
    assert [len(scene.tracks) for scene in scenes[9:11]] == [1, 0]
