"""A reload keeps tracks and open events, and ends those that the new rules exclude."""

import random
from collections import Counter

import pytest

from sightd.config.pipeline_reader import DEFAULT_STAGES
from sightd.core.rules import CameraRules, LabelRule, Line, Zone
from tests.support.stages.pipeline import found, pipeline_of, show, specs_of
from tests.support.stages.scripted_tracks import HIDDEN, Script, at
from tests.support.stages.street import CAR, OTHER_CAR, PARKED_X, Street

GATED = ("motion", "second_look", "filter", "track", "moved")
PARKED = [(CAR, PARKED_X)]
MUST_MOVE = LabelRule(must_move=True)


def strip(left, right):
    return (left, 0), (right, 0), (right, 1), (left, 1)


def line_at(x, **settings):
    return Line(((x, 0), (x, 1)), **settings)


@pytest.mark.parametrize("blind_to", [[], [CAR]], ids=["detected", "missed"])
@pytest.mark.parametrize(
    "change",
    [
        {"threshold": 0.7},
        {"threshold": 0.2},
        {"labels": ("car",)},
        {"other_labels": LabelRule(min_width=0.1, ignore=(strip(0, 0.2),), must_move=True)},
        {"label_rules": {"person": LabelRule(threshold=0.9, max_width=0.1)}},
    ],
)
def test_rules_that_a_parked_car_meets_leave_its_visit_open(change, blind_to):
    street = Street(*GATED).park(15)
    street.wait(12, PARKED, blind_to=blind_to)
    street.reload(**change)
    street.wait(12, PARKED, blind_to=blind_to)
    street.assert_leaves_once()


@pytest.mark.parametrize("seen", [{}, {"score": 0.35}, {"blind_to": [CAR]}], ids=["strong", "weak", "missed"])
@pytest.mark.parametrize(
    "change",
    [
        {"labels": ("person",)},
        {"threshold": 0.85},
        {"label_rules": {"car": LabelRule(threshold=0.85)}},
        {"other_labels": LabelRule(ignore=(strip(0.4, 0.6),))},
        {"other_labels": LabelRule(min_height=0.5)},
        {"label_rules": {"car": LabelRule(max_area=0.05)}},
        {"other_labels": MUST_MOVE},
    ],
)
def test_rules_that_exclude_a_parked_car_end_its_visit(change, seen):
    street = Street(*GATED).find_parked(15)
    street.wait(12, PARKED, **seen)
    assert street.phases() == ["start"]
    street.reload(**change)
    assert not street.show(PARKED, **seen).sightings
    street.wait(3, PARKED, **seen)
    assert street.phases() == ["start", "end"]
    street.wait(12, PARKED, **seen)
    assert len(street.events) == 2


def test_a_dropped_label_ends_although_boxes_of_another_label_continue_the_track():
    street = Street(*GATED).park(15)
    street.reload(labels=("truck",))
    street.wait(14, PARKED, label="truck")
    assert [(event["phase"], event["label"]) for event in street.events] == [
        ("start", "car"),
        ("end", "car"),
        ("start", "truck"),
    ]


def test_one_low_score_just_before_the_threshold_rises_does_not_end_a_visit():
    street = Street().park(5)
    street.show(PARKED, score=0.5)
    street.reload(threshold=0.6)
    street.wait(1, PARKED, score=0.5)
    street.wait(5, PARKED)
    street.assert_leaves_once()


def test_repeated_reloads_do_not_put_off_the_end():
    street = Street().park(15)
    for threshold in (0.81, 0.82, 0.83, 0.84):
        street.reload(threshold=threshold)
        street.wait(1, PARKED)
    assert street.phases() == ["start", "end"]


@pytest.mark.parametrize("frames_between", [0, 3])
def test_switching_the_tracker_off_and_on_gives_a_new_visit_with_a_new_id(frames_between):
    street, rules = Street("track").park(5), CameraRules()
    street.events += street.pipeline.reload(rules, [])
    for _ in range(frames_between):
        street.show(PARKED)
    street.events += street.pipeline.reload(rules, specs_of("track", "visits"))
    street.wait(2, PARKED)
    assert [(event["phase"], event["track"]) for event in street.events] == [("start", 1), ("end", 1), ("start", 2)]


def test_the_gate_keeps_its_background_unless_its_own_options_change():
    street = Street("motion", "track")
    street.wait(2, [])
    street.reload(threshold=0.5)
    assert street.show([(OTHER_CAR, 20)]).motion
    masked = ("motion", {"masks": (strip(0, 1),)})
    street.pipeline.reload(CameraRules(), specs_of(masked, "track"))
    assert not any(street.show([(OTHER_CAR, x)]).motion for x in range(40, 140, 20))


def test_what_has_moved_or_was_let_through_stays_so():
    script = Script("moved", "visits", label_rules={"person": MUST_MOVE})
    for x, label in ((0.1, "dog"), (0.2, "dog"), (0.2, "person")):
        script.hold({1: at(x), 2: at(0.5, label=label), 3: at(0.8)}, 1)
    script.reload(threshold=0.5)
    script.hold({1: at(0.2), 2: at(0.5), 3: at(0.8)}, 1)
    assert script.event_fields("track", "phase") == [(2, "start"), (1, "start"), (2, "update")]


def zone_script(**zone):
    script = Script("zones", zones={"porch": Zone(strip(0.4, 0.6), **zone)})
    script.hold(at(0.5), 3)
    script.events.clear()
    return script


@pytest.mark.parametrize("seen", [at(0.5), HIDDEN])
@pytest.mark.parametrize(
    ("zone", "ends"),
    [
        (Zone(strip(0.45, 0.9), loiter=2), []),
        (Zone(strip(0.4, 0.6), labels=("person",), anchor="centre", loiter=1), []),
        (Zone(strip(0.7, 0.9), loiter=2), [("loiter", "left"), ("zone", "left")]),
        (Zone(strip(0.4, 0.6), labels=("car",), loiter=2), [("loiter", "reloaded"), ("zone", "reloaded")]),
        (Zone(strip(0.4, 0.6)), [("loiter", "reloaded")]),
        (Zone(strip(0.4, 0.6), loiter=60), [("loiter", "reloaded")]),
    ],
)
def test_a_changed_zone_ends_only_the_events_that_do_not_hold(zone, ends, seen):
    script = zone_script(loiter=2)
    script.reload(zones={"porch": zone, "lawn": Zone(strip(0, 0.1))})
    script.hold(seen, 3)
    assert script.event_fields("kind", "reason") == ends


def test_a_zone_that_is_added_moved_or_put_back_around_someone_is_entered():
    script = zone_script()
    for zones in ({}, {"porch": (0.4, 0.6)}, {"porch": (0, 0.2)}, {"porch": (0.3, 0.7), "lawn": (0, 1)}):
        script.reload(zones={name: Zone(strip(*sides)) for name, sides in zones.items()})
        script.hold(at(0.5), 1)
    assert script.event_fields("zone", "phase", "reason") == [
        ("porch", "end", "reloaded"),
        ("porch", "start", None),
        ("porch", "end", "left"),
        ("porch", "start", None),
        ("lawn", "start", None),
    ]


def test_a_new_loiter_counts_from_the_entry():
    script = zone_script()
    script.reload(zones={"porch": Zone(strip(0.4, 0.6), loiter=2)})
    script.frame(at(0.5))
    assert script.event_fields("kind", "since") == [("loiter", 0)]


@pytest.mark.parametrize("seen", [at(0.5), HIDDEN])
def test_moving_a_line_across_someone_is_no_crossing(seen):
    script = Script("lines", lines={"gate": line_at(0.7)})
    script.hold(at(0.5), 1)
    script.reload(lines={"gate": line_at(0.3)})
    script.hold(seen, 1)
    script.hold(at(0.5), 1)
    assert not script.events
    script.walk((0.5, 0.7), (0.2, 0.7))
    assert script.event_fields("direction") == ["left"]


def test_a_line_that_stays_counts_a_step_across_the_reload_under_its_new_words():
    script = Script("lines", lines={"gate": line_at(0.5), "kerb": line_at(0.1)})
    script.hold(at(0.4), 1)
    script.reload(lines={"gate": line_at(0.5, directions={"right": "in"}), "kerb": line_at(0.9)})
    script.frame(at(0.6))
    assert script.event_fields("line", "direction") == [("gate", "in")]


def test_a_pending_crossing_of_a_removed_line_is_dropped():
    script = Script("lines", lines={"gate": line_at(0.5), "kerb": line_at(0.45)})
    script.walk((0.3, 0.7), (0.7, 0.7), confirmed=False)
    script.reload(lines={"gate": line_at(0.5)})
    script.frame(at(0.7))
    assert script.event_fields("line") == ["gate"]


def random_configuration(rng):
    """A person with a score of 0.8 in the lower half of the frame meets all of them. A dog may be excluded."""

    def zone():
        left = rng.choice([0, 0.2, 0.4, 0.6])
        labels, anchor = rng.choice([None, ("person",), ("dog",)]), rng.choice(["bottom", "centre"])
        return Zone(strip(left, left + 0.4), labels, anchor, rng.choice([None, 0, 2]))

    dog_rules = [LabelRule(), MUST_MOVE, LabelRule(threshold=0.9), LabelRule(ignore=(strip(0, 0.5),))]
    rules = CameraRules(
        threshold=rng.uniform(0.2, 0.7),
        labels=rng.choice([None, None, ("person",)]),
        zones={name: zone() for name in rng.sample("abc", rng.randrange(4))},
        lines={name: line_at(rng.choice([0.3, 0.5, 0.7])) for name in rng.sample("xy", rng.randrange(3))},
        label_rules={"dog": rng.choice(dog_rules)},
    )
    options = {
        "motion": {"look_every": 0, "sensitivity": rng.random()},
        "track": {
            "confirm_frames": rng.randint(1, 5),
            "patience": rng.uniform(0, 5),
            "weak_share": rng.uniform(0.1, 1),
        },
        "moved": {"distance": rng.uniform(0.1, 3)},
        "zones": {"margin": rng.uniform(0, 0.1), "delay": rng.uniform(0, 2)},
        "lines": {"margin": rng.uniform(0, 0.05)},
    }
    switched_off = rng.choice([(), (), ("motion", "windows", "second_look"), ("zones",), ("lines",)])
    return rules, specs_of(*((name, options.get(name, {})) for name in DEFAULT_STAGES if name not in switched_off))


@pytest.mark.parametrize("seed", range(8))
def test_random_reloads_end_each_event_once_and_restart_no_visible_person(seed):
    rng, pipeline, events = random.Random(seed), pipeline_of(), []
    events += pipeline.reload(*random_configuration(rng))
    for number in range(200):
        while rng.random() < 0.15:
            events += pipeline.reload(*random_configuration(rng))
        x = 40 + 6 * abs(number % 160 - 80)
        boxes = [found((x, 350, x + 40, 450)), found((300, 200, 340, 300)), found((600 - x, 20, 640 - x, 70), "dog")]
        events += show(pipeline, number / 5, boxes if number < 160 else []).events
    # Nothing is left open once everyone has been gone for longer than any patience.
    for time in range(40, 70):
        events += show(pipeline, time).events

    phases = {event["id"]: [] for event in events if event["phase"] != "instant"}
    for event in events:
        phases.get(event["id"], []).append(event["phase"])
    assert all(seen == ["start", "end"] for seen in phases.values())
    starts = Counter((event["kind"], event["label"]) for event in events if event["phase"] == "start")
    assert starts["visit", "person"] == 2
    assert starts["zone", "person"] > 0
    # The person who stands still has had many lines moved across them.
    assert not any(event["kind"] == "line" and event["box"][1] == 200 for event in events)
