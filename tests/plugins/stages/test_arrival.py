"""Which tracks become visits."""

import numpy as np
import pytest

from sightd.core.rules import LabelRule, Line, Mark
from tests.support.stages.pipeline import CLASS_IDS, found, pipeline_of, show
from tests.support.stages.street import CAR, DARK, OTHER_CAR, PARKED_X, VAN, Street, blocks

PARKED = [(CAR, PARKED_X)]
PARKED_BOX = (PARKED_X, 40, PARKED_X + 60, 70)
DOOR = blocks(5, 60, 30, 10, (90, 200, 90))
GATED = ["motion", "track"]
EVENT_LABELS = frozenset(("person", "car", "truck", "cat", "dog"))


def looking(*stages, **rules):
    labels = sorted(CLASS_IDS, key=CLASS_IDS.get)
    return Street(*stages, has_closer_look=True, model_labels=tuple(labels), **rules)


def reasons(scene):
    return " ".join(note.reason for note in scene.remarks)


def detect_briefly(street, things, times, **how):
    """The detector barely finds them, and then for long not at all."""
    for _ in range(times):
        street.wait(2, things, score=0.45, **how)
        street.wait(20, things, blind_to=[paint for paint, _ in things], **how)


@pytest.mark.parametrize(
    ("first", "later"), [("same", "same"), ("dusk", "dusk"), ("same", "dusk"), ("same", "infrared")]
)
def test_a_box_that_comes_and_goes_in_one_place_is_announced_once(first, later):
    street = Street()
    detect_briefly(street, PARKED, 1, light=first)
    detect_briefly(street, PARKED, 3, light=later)
    assert street.starts() == [1]


@pytest.mark.parametrize("stages", [GATED, ["track"]])
@pytest.mark.parametrize("light", ["same", "dusk", "infrared"])
def test_a_parked_car_that_is_first_detected_late_arrives_only_when_it_drives(light, stages):
    street = Street(*stages)
    street.wait(25, PARKED, blind_to=[CAR])
    street.wait(12, PARKED, light=light)
    assert not street.events
    street.drive_off(light=light)
    assert street.phases() == ["start", "end"]
    assert street.starts("since")[0] > 25


@pytest.mark.parametrize("stages", [GATED, ["track"]])
def test_what_appears_in_an_empty_place_arrives_each_time_without_moving(stages):
    street = Street(*stages)
    for _ in range(3):
        street.wait(25, [])
        street.wait(3, PARKED, score=0.5)
    assert len(street.starts()) == 3


def test_another_object_in_a_known_place_arrives():
    street = Street()
    detect_briefly(street, PARKED, 2)
    street.wait(2, [(OTHER_CAR, PARKED_X)], score=0.45)
    assert len(street.starts()) == 2


def test_a_parked_thing_is_remembered_while_something_undetected_passes():
    street = Street()
    for _ in range(3):
        detect_briefly(street, PARKED, 1)
        street.wait(2, [*PARKED, (VAN, 80)], blind_to=[CAR, VAN])
    assert street.starts() == [1]


def test_a_lasting_visit_does_not_hide_one_who_comes_and_stops_in_front():
    street = Street()
    street.wait(30, PARKED, score=0.45)
    for x in (-30, 0, 30, 60, 80, 90, 90):
        street.show([*PARKED, (OTHER_CAR, x)])
    assert street.starts() == [1, 2]


@pytest.mark.parametrize("frames", [1, 20])
@pytest.mark.parametrize("cover", [[], [(VAN, PARKED_X + 22)]], ids=["slip", "van"])
def test_a_box_on_a_part_of_an_object_is_the_same_visit(cover, frames):
    street = Street()
    street.wait(30, PARKED, score=0.5)
    for _ in range(frames):
        street.show([*PARKED, (CAR[:, :22], PARKED_X), *cover], blind_to=[CAR, VAN], score=0.5)
    street.wait(30, PARKED, score=0.5)
    assert [(event["phase"], event["track"]) for event in street.events] == [("start", 1)]


@pytest.mark.parametrize("step", [3, 8, 15])
def test_what_was_there_from_the_start_keeps_its_visit_as_it_moves_off(step):
    street = Street()
    street.wait(30, PARKED, score=0.5)
    for x in range(PARKED_X, 180, step):
        street.show([(CAR, x)], score=0.5)
    assert [(event["phase"], event["track"]) for event in street.events] == [("start", 1)]


@pytest.mark.parametrize(("is_there", "starts"), [(True, [1]), (False, [1, 2])])
def test_someone_whom_the_detector_loses_as_they_sit_keeps_their_visit_unless_they_left(is_there, starts):
    street = Street(*GATED)
    street.wait(3, [])
    for x in range(10, 91, 20):
        street.show([(CAR, x)], label="person")
    street.wait(9, PARKED * is_there, blind_to=[CAR])
    for x in range(90, 160, 10):
        scene = street.show([(CAR, x)], label="person")
    assert street.starts() == starts
    assert [sighting.track.id for sighting in scene.sightings] == starts[-1:]


def test_a_track_that_breaks_at_a_line_is_one_visit_with_one_crossing():
    street = Street("track", "lines", lines={"gate": Line(((0.5, 0), (0.5, 1)))})
    street.wait(2, [])
    for x in range(0, 81, 20):
        street.show([(CAR, x)])
    street.wait(6, [(CAR, 80)], blind_to=[CAR])
    scenes = [street.show([(CAR, x)]) for x in range(100, 150, 10)]
    assert "track 2 goes on as track 1" in "".join(map(reasons, scenes))
    assert [(event["kind"], event["track"]) for event in street.events] == [("visit", 1), ("line", 1)]


@pytest.mark.parametrize(("seconds", "visits"), [(1, 1), (5, 2)])
def test_a_box_that_overlaps_a_visitor_is_announced_only_if_it_stays(seconds, visits):
    pipeline, events = pipeline_of("track", "visits"), []
    for step in range(40):
        x = 50 + 10 * step
        boxes = [found((x, 200, x + 40, 300)), found((x + 20, 190, x + 60, 290), score=0.6)]
        events += show(pipeline, step / 5, boxes if 10 <= step < 10 + 5 * seconds else boxes[:1]).events
    assert sum(event["phase"] == "start" for event in events) == visits


def test_a_rider_gets_a_visit_whatever_the_model_calls_people():
    pipeline, events = pipeline_of("track", "visits"), []
    boxes = [found((100, 110, 160, 245), "bicycle", 0.9), found((100, 100, 160, 225), "Pedestrian")]
    for step in range(4):
        events += show(pipeline, step / 5, boxes).events
    assert [event["label"] for event in events] == ["bicycle", "Pedestrian"]


@pytest.mark.parametrize(("speed", "labels"), [(20, ["car"]), (0, [])])
def test_a_phone_that_drives_along_is_a_car_and_one_that_lies_still_is_no_event(speed, labels):
    pipeline, events = pipeline_of("track", "visits", event_labels=EVENT_LABELS), []
    for step in range(12):
        box = (100 + speed * step, 200, 160 + speed * step, 300)
        outcome = show(pipeline, step / 5, [found(box, "cell phone"), found(box, "car", 0.45 if step % 4 else 0.3)])
        events += outcome.events
    assert [event["label"] for event in events] == labels
    assert outcome.scene.sightings[0].label == (labels or ["cell phone"])[0]


def test_a_chair_does_not_keep_the_visit_of_whoever_sat_in_it():
    pipeline, events = pipeline_of("track", "visits", event_labels=EVENT_LABELS), []
    for step in range(300):
        events += show(pipeline, step / 2, [found((100, 200, 160, 300), "person" if step < 8 else "chair")]).events
    assert [(event["phase"], event["label"]) for event in events] == [("start", "person"), ("end", "person")]


@pytest.mark.parametrize(
    ("score", "closer", "starts"),
    [
        (0.5, [found(PARKED_BOX, "truck", 0.4)], [1]),
        (0.5, [found(PARKED_BOX, "car", 0.2)], []),
        (0.5, [found((0, 40, 60, 70), "car", 0.9)], []),
        (0.85, [], [1]),
        (0.5, None, [1]),
    ],
    ids=["confirmed", "weak", "elsewhere", "sure", "overloaded"],
)
def test_the_closer_look_decides_on_a_still_thing_in_a_few_looks(score, closer, starts):
    street = looking()
    street.closer = closer
    street.wait(60, PARKED, score=score)
    assert street.starts() == starts
    assert 1 <= street.looks <= 3


def test_a_refuted_thing_is_not_looked_at_each_time_that_it_flickers_and_hides_nobody():
    street = looking(*GATED)
    street.wait(3, PARKED, score=0.45)
    detect_briefly(street, PARKED, 3)
    assert "a closer look did not confirm it" in reasons(street.wait(12, PARKED, score=0.45)) + "".join(
        reasons(street.show(PARKED, score=0.45)) for _ in range(22)
    )
    assert (street.looks, street.events) == (3, [])
    street.closer, arrival = [found(PARKED_BOX, "car")], street.count / 2
    street.wait(3, [(OTHER_CAR, PARKED_X)], score=0.45)
    assert street.starts("since") == [pytest.approx(arrival, abs=10)]


@pytest.mark.parametrize(("closer", "latest"), [(None, 3), ([], 8)], ids=["overloaded", "refuted"])
def test_what_travels_is_never_lost_to_the_closer_look(closer, latest):
    street = looking()
    street.closer = closer
    for x in range(0, 180, 20):
        street.show([(CAR, x)], score=0.5)
    assert len(street.starts()) == 1
    assert street.starts("time")[0] <= latest / 2


@pytest.mark.parametrize(("closer", "label"), [("cat", "cat"), ("person", "person"), ("dog", "dog")])
def test_the_closer_look_settles_the_label_for_good(closer, label):
    street = looking()
    street.closer = [found(PARKED_BOX, closer, 0.9)]
    street.wait(30, PARKED, label="dog", score=0.5)
    assert [(event["phase"], event["label"]) for event in street.events] == [("start", label)]


@pytest.mark.parametrize("light", ["same", "dusk", "infrared"])
def test_a_mark_ends_its_visit_and_outlives_a_restart_but_hides_nobody_else(light):
    street = Street()
    marks = (Mark("event-1", "car", street.wait(5, PARKED).tracks[0].look),)
    street.reload(marks=marks)
    street.wait(5, PARKED)
    assert street.phases() == ["start", "end"]

    restarted = Street(marks=marks)
    assert "event-1, which is marked as false" in reasons(restarted.wait(5, PARKED, light=light))
    assert not restarted.events
    restarted.wait(3, [(OTHER_CAR, PARKED_X)], light=light)
    assert len(restarted.starts()) == 1


def test_an_overloaded_engine_does_not_lose_one_who_stands_only_briefly():
    street = looking()
    street.closer = None
    for _ in range(3):
        street.show(PARKED, score=0.5)
    assert street.starts() == [1]


def test_an_overloaded_engine_does_not_undo_a_verdict():
    street = looking()
    street.wait(3, PARKED, score=0.45)
    street.closer = None
    for step in range(30):
        street.show([(blocks(step, 60, 30, 10, (230, 60, 60)), PARKED_X)], score=0.45)
    assert street.looks > 6
    assert not street.events


@pytest.mark.parametrize("stood", [1, 20])
@pytest.mark.parametrize(("second", "visits"), [(CAR, 1), (OTHER_CAR, 2)], ids=["same", "other"])
def test_a_door_that_is_left_open_does_not_make_two_visitors_one(stood, second, visits):
    street = Street(*GATED)
    street.wait(3, [])
    for x in range(10, 91, 20):
        street.show([(CAR, x)], label="person")
    street.wait(stood, PARKED, label="person")
    street.wait(6, [(DOOR, PARKED_X)], blind_to=[DOOR])
    street.wait(2, [(second, PARKED_X)], label="person")
    assert len(street.starts()) == visits


def test_a_lasting_visit_does_not_hide_a_larger_one_who_steps_out_in_front():
    street, statue = Street(), CAR[:16, :16]
    street.wait(30, [(statue, PARKED_X + 20)], label="person")
    street.wait(2, [(statue, PARKED_X + 20), (OTHER_CAR, PARKED_X)], label="person")
    assert street.starts() == [1, 2]


def test_a_parked_car_keeps_its_visit_when_infrared_ends_the_dark():
    street = Street().park()
    street.wait(10, PARKED, light=DARK, blind_to=[CAR])
    street.wait(3, PARKED, light="infrared")
    assert street.starts() == [1]


def test_a_visitor_with_the_outline_of_one_half_a_minute_ago_arrives():
    street = Street()
    for _ in range(2):
        street.wait(28, [])
        street.wait(5, PARKED)
    assert len(street.starts()) == 2


def test_a_visitor_who_left_unknown_ground_does_not_hide_a_like_one():
    street = Street()
    street.wait(3, PARKED)
    street.wait(20, [])
    street.wait(3, PARKED)
    assert len(street.starts()) == 2


@pytest.mark.parametrize(("second", "phases"), [(CAR, ["start"]), (OTHER_CAR, ["start", "end", "start"])])
def test_bursts_of_stills_an_hour_apart_are_one_visit_only_if_they_look_the_same(second, phases):
    street = Street()
    street.wait(2, PARKED, light="infrared")
    street.count += 7200
    street.wait(2, [(second, PARKED_X)], light="infrared")
    assert [event["phase"] for event in street.events if event["phase"] != "update"] == phases


@pytest.mark.parametrize("hidden", [0, 5])
def test_scenery_does_not_carry_on_the_visit_of_one_who_vanishes_in_front_of_it(hidden):
    street, shrub = Street(), [(CAR, 150)]
    street.wait(25, shrub, blind_to=[CAR])
    street.wait(2, shrub)
    street.wait(5, shrub, blind_to=[CAR])
    walker = CAR[::-1, ::-1]
    for x in [*range(0, 151, 15), 150]:
        street.show([*shrub, (walker, x)], blind_to=[CAR])
    street.wait(hidden, shrub, blind_to=[CAR])
    street.wait(15, shrub)
    assert [event["phase"] for event in street.events if event["phase"] != "update"] == ["start", "end"]


def test_a_mark_holds_under_any_label_and_hides_nobody_whose_greys_are_alike():
    marks = (Mark("event-1", "car", Street().wait(5, PARKED, light="infrared").tracks[0].look),)
    street = Street(marks=marks)
    street.wait(3, PARKED, light="infrared", label="cat")
    assert not street.events
    street.wait(3, [(np.roll(CAR[:, 10:50], 10, 1).repeat(3, 1)[:, ::2], PARKED_X)], light="infrared", label="cat")
    assert len(street.starts()) == 1


def test_a_reload_keeps_a_visit_whose_label_came_from_the_closer_look():
    street = looking(label_rules={"cat": LabelRule(threshold=0.95)}, threshold=0.4)
    street.closer = [found(PARKED_BOX, "cat", 0.96)]
    street.wait(3, PARKED, label="dog", score=0.5)
    street.reload(lines={"gate": Line(((0.1, 0), (0.1, 1)))})
    street.wait(3, PARKED, label="dog", score=0.5)
    assert [(event["phase"], event["label"]) for event in street.events] == [("start", "cat")]
