"""Tracking of parked objects."""

import numpy as np
import pytest

from sightd.core.rules import LabelRule
from tests.support.stages.pipeline import found, pipeline_of, show
from tests.support.stages.street import CAR, DARK, HEIGHT, LIGHTS, OTHER_CAR, PARKED_X, VAN, WIDTH, Street, blocks


@pytest.mark.parametrize("step", [6, 26])
def test_a_van_stands_in_front_for_longer_than_the_car_has_stood(step):
    street, way = Street().park(), range(78 - 130 // step * step, 240, step)
    for x in way:
        scene = street.show([(CAR, PARKED_X), (VAN, x)])
        if x == 78:
            scene = street.wait(90, [(CAR, PARKED_X), (VAN, x)])
            assert [sighting.track.id for sighting in scene.sightings] == [2]
    street.assert_leaves_once(visits=2)


@pytest.mark.parametrize(("begin", "stood", "hidden"), [(Street.find_parked, 130, 60), (Street.park, 320, 150)])
def test_something_undetected_hides_a_parked_car(begin, stood, hidden):
    street = begin(Street(), stood)
    street.wait(hidden, [(CAR, PARKED_X), (VAN, 78)], blind_to=[VAN])
    street.assert_leaves_once()


@pytest.mark.parametrize("begin", [Street.park, Street.find_parked])
def test_a_parked_car_is_kept_in_the_dark(begin):
    street = begin(Street(), 30)
    assert not street.wait(200, [(CAR, PARKED_X)], light=DARK, blind_to=[CAR]).sightings
    street.assert_leaves_once()


@pytest.mark.parametrize("light", ["same", "dusk"])
def test_a_car_that_is_gone_after_the_dark_ends_with_the_light(light):
    street = Street().park(100)
    assert street.wait(100, [], light=DARK).tracks
    assert not street.wait(4, [], light=light).tracks


@pytest.mark.parametrize("light", LIGHTS)
def test_the_detector_loses_a_parked_car_for_minutes(light):
    street = Street().park(15)
    (held,) = street.wait(120, [(CAR, PARKED_X)], light=light, blind_to=[CAR]).sightings
    assert held.held
    street.assert_leaves_once(light=light)


@pytest.mark.parametrize("label", ["car", "truck"])
def test_the_light_changes_while_a_parked_car_is_detected(label):
    street = Street().park(10)
    street.wait(5, [(CAR, PARKED_X)], light="infrared", label=label)
    street.assert_leaves_once(light="infrared", label=label)


@pytest.mark.parametrize("blind_to", [[], [CAR]])
def test_a_passing_car_does_not_take_a_parked_cars_id(blind_to):
    street = Street().park(15)
    for x in range(-30, 240, 20):
        scene = street.show([(CAR, PARKED_X), (OTHER_CAR, x)], blind_to=blind_to)
        assert [
            sighting.track.id for sighting in scene.sightings if sighting.box[0] == max(x, 0) and not sighting.held
        ] in ([2], [])
    street.assert_leaves_once(visits=2)


@pytest.mark.parametrize(("options", "seconds"), [({}, 18), ({"parked_patience": 5}, 8), ({"parked_patience": 0}, 3)])
def test_a_car_that_vanishes_from_unknown_ground_is_kept_by_the_time_it_stood_but_not_shown(options, seconds):
    street = Street(("track", options)).find_parked(30)
    scenes = [street.show([]) for _ in range(50)]
    assert not any(scene.sightings for scene in scenes[1:])
    assert sum(bool(scene.tracks) for scene in scenes) / 2 == pytest.approx(seconds, abs=1)


@pytest.mark.parametrize("stages", [["track"], ["motion", "track"]])
@pytest.mark.parametrize("light", ["same", "dusk"])
def test_a_car_that_vanishes_from_known_ground_ends_at_once(stages, light):
    street = Street(*stages).park(60)
    scenes = [street.show([], light=light) for _ in range(50)]
    assert sum(bool(scene.tracks) for scene in scenes) / 2 == pytest.approx(3, abs=1)
    assert any("looks as it did before it came" in note.reason for scene in scenes for note in scene.remarks)


def test_a_later_car_neither_hides_nor_continues_a_car_that_has_gone():
    street = Street().find_parked(60)
    street.wait(8, [])
    for x in (-30, 0, 30, 60, 80):
        street.show([(OTHER_CAR, x)])
    scene = street.wait(25, [(OTHER_CAR, PARKED_X)])
    assert [track.id for track in scene.tracks] == [2]
    assert (street.phases(1), street.phases(2)) == (["start", "end"], ["start"])


def test_a_missed_track_does_not_take_the_box_of_a_similar_passing_car():
    street = Street().find_parked(60)
    street.wait(5, [])
    ids = [sighting.track.id for x in range(-30, 200, 10) for sighting in street.show([(CAR, x)]).sightings]
    assert set(ids) == {2}


def test_a_damaged_frame_ends_nothing_that_stands():
    street = Street().park(15)
    assert street.show([], ground=blocks(9, WIDTH, HEIGHT, 8, (200,) * 3)).new_view
    street.assert_leaves_once()


def test_a_neighbour_that_was_always_there_does_not_count_as_cover():
    pipeline = pipeline_of("track")
    boxes = [found((90, 40, 150, 70), "car"), found((125, 40, 185, 70), "car")]
    scenes = [show(pipeline, step / 2, boxes[step >= 40 :]).scene for step in range(80)]
    assert [[track.id for track in scene.tracks] for scene in (scenes[39], scenes[-1])] == [[1, 2], [2]]


def test_unchanged_pixels_do_not_hold_a_brief_track_for_ever():
    street = Street().park(3)
    assert street.wait(30, [(CAR, PARKED_X)], blind_to=[CAR]).tracks
    assert not street.wait(50, [(CAR, PARKED_X)], blind_to=[CAR]).tracks


def test_a_parked_car_stays_while_frames_are_skipped_and_the_detector_misses_it():
    street = Street("motion", "track").park(8)
    scenes = [street.show([(CAR, PARKED_X)], blind_to=[CAR]) for _ in range(120)]
    assert all([sighting.track.id for sighting in scene.sightings] == [1] for scene in scenes)
    assert 0.9 <= np.mean([scene.skipped for scene in scenes]) < 1
    street.assert_leaves_once()


RIGHT_HALF = ((0.5, 0), (1, 0), (1, 1), (0.5, 1))


@pytest.mark.parametrize("gate", [{"masks": (RIGHT_HALF,)}, {"min_area": 0.5, "look_every": 2}])
def test_a_car_that_drives_off_where_the_gate_does_not_watch_is_followed_and_ends(gate):
    street = Street(("motion", gate), "track")
    street.wait(3, [])
    boxes = [[sighting.box[0] for sighting in street.show([(CAR, x)]).sightings] for x in range(0, 190, 10)]
    assert boxes[-8:] == [[x] for x in range(110, 190, 10)]
    street.wait(5, [])
    assert [event["phase"] for event in street.events] == ["start", "end"]


def test_a_car_that_must_move_is_followed_where_the_gate_does_not_watch():
    street = Street(("motion", {"masks": (RIGHT_HALF,)}), "track", "moved", other_labels=LabelRule(must_move=True))
    street.wait(3, [])
    way = range(112, 180, 6)
    boxes = [[sighting.box[0] for sighting in street.show([(CAR, x)]).sightings] for x in way]
    assert boxes[-4:] == [[x] for x in way[-4:]]
    street.wait(30, [])
    assert [event["phase"] for event in street.events] == ["start", "end"]


def test_a_car_that_the_gate_cannot_see_go_is_not_kept_by_its_bare_ground():
    class Blind:
        def prepare(self, scene):
            scene.skipped = scene.time > 6 and scene.time % 10 > 0

        def process(self, scene):
            pass

    street = Street(lambda _: Blind(), "track")
    street.wait(3, [])
    for x in range(0, 140, 20):
        street.show([(CAR, x)])
    street.wait(8, [])
    assert [event["phase"] for event in street.events] == ["start", "end"]
