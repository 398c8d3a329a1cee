"""Static false positives, and the visitors who must not be taken for one."""

import pytest

from tests.support.stages.street import CAR, OTHER_CAR, PARKED_X, STREET, VAN, Street, blocks


def detect_briefly(street, things, times, **how):
    """The detector barely finds them, and then for long not at all."""
    for _ in range(times):
        street.wait(2, things, score=0.45, **how)
        street.wait(20, things, blind_to=[paint for paint, _ in things], **how)
    return [event["phase"] for event in street.events]


def starts(street):
    return [event for event in street.events if event["phase"] == "start"]


def test_a_box_that_comes_and_goes_in_one_place_is_announced_once():
    street = Street()
    assert detect_briefly(street, [(CAR, PARKED_X)], 3) == ["start", "end"]
    assert "has arrived here before" in street.wait(2, [(CAR, PARKED_X)], score=0.45).remarks[0].reason


@pytest.mark.parametrize(
    ("places", "paint", "score"), [([90] * 4, OTHER_CAR, 0.45), ([90] * 4, CAR, 0.8), (range(90, 140, 10), CAR, 0.45)]
)
def test_a_false_positives_place_gives_a_visit_for_another_object_a_good_score_or_a_move(places, paint, score):
    street = Street()
    detect_briefly(street, [(CAR, PARKED_X)], 2)
    for x in places:
        street.show([(paint, x)], score=score)
    assert [event["phase"] for event in street.events] == ["start", "end", "start"]


@pytest.mark.parametrize(("seen_empty", "stood"), [(0, 12), (5, 62)])
def test_a_lasting_false_track_does_not_hide_a_new_visit(seen_empty, stood):
    street = Street()
    street.wait(seen_empty, [])
    street.wait(stood, [(CAR, PARKED_X)], score=0.45)
    street.wait(3, [(CAR, PARKED_X), (blocks(5, 70, 40, 10, (230, 60, 60)), PARKED_X + 20)])
    assert [event["track"] for event in starts(street)] == [1, 2]


@pytest.mark.parametrize("seen_empty", [5, 0])
def test_an_object_that_scores_poorly_arrives_each_time_it_is_back(seen_empty):
    street = Street()
    for gap in (seen_empty, 60, 60):
        street.wait(gap, [])
        street.wait(3, [(CAR, PARKED_X)], score=0.5)
    assert len(starts(street)) == 3


@pytest.mark.parametrize("light", ["same", "dusk"])
def test_two_figures_do_not_match_by_their_shared_background(light):
    street = Street()

    def figure(seed):
        paint = STREET[40:70, PARKED_X : PARKED_X + 60].copy()
        paint[:, 26:34] = blocks(seed, 8, 30, 2, (130,) * 3)
        return paint

    detect_briefly(street, [(figure(6), PARKED_X)], 1, light=light)
    street.wait(2, [(figure(7), PARKED_X)], score=0.45, light=light)
    assert len(starts(street)) == 2


def test_an_object_that_came_and_stood_keeps_its_visit_when_it_sets_off_at_once():
    street = Street()
    street.wait(5, [])
    street.wait(12, [(CAR, PARKED_X)], score=0.5)
    for x in (118, 146, 174):
        street.show([(CAR, x)], score=0.5)
    assert len(starts(street)) == 1


def test_a_visitor_does_not_inherit_the_time_of_a_false_positive():
    street = Street()
    detect_briefly(street, [(CAR, PARKED_X)], 1)
    street.wait(30, [(CAR, PARKED_X)], score=0.45)
    arrival = street.count / 2
    street.wait(2, [(OTHER_CAR, PARKED_X)], score=0.9)
    assert [event["since"] for event in starts(street)] == [0, arrival]


def test_a_visitor_squarely_before_a_lasting_false_track_has_a_visit_of_their_own():
    street = Street()
    street.wait(30, [(CAR, PARKED_X)], score=0.45)
    street.wait(2, [(blocks(5, 60, 30, 10, (230, 60, 60)), PARKED_X)], score=0.9)
    assert [(event["phase"], event["track"]) for event in street.events] == [("start", 1), ("end", 1), ("start", 2)]


@pytest.mark.parametrize(("first", "later"), [("dusk", "dusk"), ("same", "dusk"), ("dusk", "same")])
def test_the_noise_of_a_dim_picture_does_not_make_a_false_positive_arrive_again(first, later):
    street = Street()
    detect_briefly(street, [(CAR, PARKED_X)], 1, light=first)
    street.wait(3, [(CAR, PARKED_X)], blind_to=[CAR], light=later)
    assert detect_briefly(street, [(CAR, PARKED_X)], 5, light=later) == ["start", "end"]


def test_a_false_positive_is_remembered_while_something_undetected_passes():
    street = Street()
    for _ in range(3):
        detect_briefly(street, [(CAR, PARKED_X)], 1)
        street.wait(2, [(CAR, PARKED_X), (VAN, 80)], blind_to=[CAR, VAN])
        street.wait(3, [(CAR, PARKED_X)], blind_to=[CAR])
    assert len(starts(street)) == 1


@pytest.mark.parametrize("frames", [1, 20])
@pytest.mark.parametrize("cover", [[], [(VAN, PARKED_X + 22)]], ids=["slip", "van"])
def test_a_box_on_a_part_of_an_object_does_not_end_the_visit_at_a_low_score(cover, frames):
    street = Street()
    street.wait(30, [(CAR, PARKED_X)], score=0.5)
    part = CAR[:, :22]
    for _ in range(frames):
        street.show([(CAR, PARKED_X), (part, PARKED_X), *cover], blind_to=[CAR, VAN], score=0.5)
    street.wait(30, [(CAR, PARKED_X)], score=0.5)
    assert [(event["phase"], event["track"]) for event in street.events] == [("start", 1)]
    # Nor was it a move, after which its track would take a visitor's box.
    street.wait(2, [(OTHER_CAR, PARKED_X)], score=0.9)
    assert [event["track"] for event in starts(street)] == [1, 2]


def test_a_box_on_a_part_of_a_false_positive_is_no_arrival():
    street = Street()
    detect_briefly(street, [(CAR, PARKED_X)], 1)
    street.wait(5, [(CAR, PARKED_X)], score=0.45)
    street.wait(2, [(CAR, PARKED_X), (CAR[:, :26], PARKED_X)], blind_to=[CAR], score=0.45)
    street.wait(5, [(CAR, PARKED_X)], score=0.45)
    assert len(starts(street)) == 1


@pytest.mark.parametrize("step", [3, 8, 15])
def test_an_object_that_scores_poorly_and_was_there_from_the_start_keeps_its_visit_as_it_moves_off(step):
    street = Street()
    street.wait(30, [(CAR, PARKED_X)], score=0.5)
    for x in range(PARKED_X, 180, step):
        street.show([(CAR, x)], score=0.5)
    assert [(event["phase"], event["track"]) for event in street.events] == [("start", 1)]
