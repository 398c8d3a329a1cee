import random

import pytest

from sightd.core.rules import LabelRule, Line
from tests.support.stages.pipeline import found, pipeline_of, show
from tests.support.stages.scripted_tracks import HIDDEN, RATES, Script, Seen, at

WHOLE = (200, 200, 400, 300)
GATE = {"gate": Line(((0.5, 0), (0.5, 1)))}


def script_of(stage="moved", **rest):
    return Script(stage, "visits", "lines", label_rules={"person": LabelRule(must_move=True)}, **rest)


def test_a_statue_is_rejected_with_the_numbers_and_other_labels_pass():
    script = script_of()
    script.frame({1: at(0.5), 2: at(0.2, label="car")})
    script.frame({1: at(0.512), 2: at(0.2, label="car")})
    assert [(note.rule, note.reason) for note in script.scene.rejected] == [
        ("must_move", "it has moved 0.20 of its size, and must move 0.5 in 2 frames in a row")
    ]
    assert [track.id for track in script.scene.tracks] == script.event_fields("track") == [2]


def test_jitter_and_single_stray_boxes_are_not_movement():
    script, rng = script_of(), random.Random(1)
    for _ in range(10):
        script.hold(lambda: Seen(tuple(edge + rng.uniform(-12, 12) for edge in WHOLE)), 5)
        script.frame(Seen((350, 200, 550, 300)))
        script.hold(HIDDEN, 1)
    assert not script.events


@pytest.mark.parametrize(
    "boxes",
    [
        [WHOLE, (260, 200, 400, 300), (350, 200, 400, 300), (200, 200, 250, 300), WHOLE],
        [WHOLE, (200, 200, 400, 230), (200, 200, 290, 245)],
        [WHOLE, (100, 200, 400, 300), (200, 150, 520, 330)],
        [(200, 200, 260, 300), WHOLE, (340, 200, 400, 300)],
    ],
    ids=["passed", "lower part hidden", "merged with a passer", "first seen half hidden"],
)
def test_a_box_that_changes_as_someone_passes_has_not_moved(boxes):
    script = script_of()
    for box in boxes:
        script.hold(Seen(box), 1)
    assert not script.events


@pytest.mark.parametrize("fps", RATES)
def test_once_moved_always_moved(fps):
    script = script_of(fps=fps)
    script.walk((0.5, 0.7), (0.55, 0.7), (0.5, 0.7), speed=0.02)
    script.hold(at(0.5), 3)
    assert script.event_fields("phase", "since") == [("start", 0)]
    assert len(script.scene.sightings) == 1


@pytest.mark.parametrize("growth", [1.05, 1 / 1.05])
def test_walking_straight_at_the_camera_or_away_is_movement(growth):
    script = script_of()
    for step in range(12):
        scale = growth**step
        script.frame(at(0.5, 0.3 + 0.3 * scale, 0.1 * scale, 0.3 * scale))
    assert script.event_fields("phase") == ["start"]


@pytest.mark.parametrize("fps", RATES)
@pytest.mark.parametrize("way", [((0.5, 1.2), (0.5, 1.05)), ((-0.02, 0.7), (0.02, 0.7))], ids=["bottom", "side"])
def test_entering_at_an_edge_is_movement_before_all_of_it_shows(way, fps):
    script = script_of(fps=fps)
    script.walk(*way)
    script.frame(at(*way[1]))
    assert script.event_fields("phase") == ["start"]


def test_a_box_without_a_track_is_rejected():
    script = script_of()
    script.frame({}, [found(WHOLE), found(WHOLE, "dog")])
    assert [(note.sighting.label, note.rule) for note in script.scene.rejected] == [("person", "must_move")]


def test_a_crossing_before_it_has_moved_enough_counts():
    script = script_of(("moved", {"distance": 3}), lines=GATE)
    script.walk((0.45, 0.7), (0.49, 0.7))
    script.hold(HIDDEN, 1)
    script.walk((0.52, 0.7), (0.6, 0.7))
    assert not script.events
    script.walk((0.6, 0.7), (0.8, 0.7))
    assert script.event_fields("kind", "direction") == [("visit", None), ("line", "right")]


def test_what_a_still_box_did_on_a_line_is_not_counted_when_it_moves():
    script = script_of(lines=GATE)
    for box in [WHOLE, (340, 200, 400, 300)] * 3 + [WHOLE, (50, 200, 250, 300)]:
        script.hold(Seen(box), 1)
    assert script.event_fields("kind") == ["visit"]


def test_what_has_arrived_under_another_label_stays():
    script = script_of()
    for label in ("person", "dog", "person", "dog"):
        script.hold(at(0.5, label=label), 2)
    assert script.event_fields("phase", "label") == [("start", "dog"), ("update", "person"), ("update", "dog")]


def test_the_prediction_after_a_stray_box_is_no_second_sighting():
    pipeline = pipeline_of("track", ("moved", {"distance": 0.8}), "visits", other_labels=LabelRule(must_move=True))
    boxes = [[found((x, 200, x + 50, 300))] for x in (100, 100, 100, 110, 126, 142)] + [[]] * 3
    outcomes = [show(pipeline, step / 4, detections) for step, detections in enumerate(boxes)]
    assert not any(outcome.events for outcome in outcomes)
    assert [note.sighting.held for note in outcomes[6].scene.rejected] == [True]
