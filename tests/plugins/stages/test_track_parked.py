"""Things that stand still, in painted scenes with sensor noise."""

import numpy as np
import pytest

from sightd.imaging.frames import frame_from_rgb
from tests.support.stages import found, pipeline_of, show

WIDTH, HEIGHT, PARKED_X = 240, 96, 90
NOISE = np.random.default_rng(0).integers(-3, 4, (7, HEIGHT, WIDTH, 1), np.int16)


def blocks(seed, width, height, side, tint):
    levels = np.random.default_rng(seed).uniform(0.2, 1, (height // side, width // side, 1))
    return (levels.repeat(side, 0).repeat(side, 1) * tint).astype(np.int16)


STREET = blocks(1, WIDTH, HEIGHT, 8, (120, 130, 120))
CAR, OTHER_CAR, VAN = (
    blocks(2, 60, 30, 10, (230, 60, 60)),
    blocks(3, 60, 30, 10, (60, 80, 230)),
    blocks(4, 84, 48, 12, (240,) * 3),
)
LIGHTS = {
    "same": lambda it: it,
    "dusk": lambda it: it // 4 + 5,
    "infrared": lambda it: it[..., :1].repeat(3, 2),
    "inverted": lambda it: 250 - it[..., :1].repeat(3, 2),
}
DARK = "dark"


class Street:
    """The detector gives the box of what is in view of each thing, if that is most of it."""

    def __init__(self, *stages):
        self.pipeline, self.count, self.events = pipeline_of(*stages or ["track"], "visits"), 0, []

    def show(self, things, light="same", blind_to=(), label="car", ground=STREET, score=0.8):
        picture, owners = ground.copy(), np.full(WIDTH, -1)
        for number, (paint, x) in enumerate(things):
            left, right = np.clip([x, x + paint.shape[1]], 0, WIDTH)
            picture[70 - len(paint) : 70, left:right] = paint[:, left - x : right - x]
            owners[left:right] = number
        boxes = []
        for number, (paint, _) in enumerate(things):
            columns = np.flatnonzero(owners == number)
            if len(columns) > 0.4 * paint.shape[1] and not any(paint is it for it in blind_to):
                boxes.append(found((columns[0], 70 - len(paint), columns[-1] + 1, 70), label, score))
        lit = picture // 100 + 4 if light == DARK else LIGHTS[light](picture)
        frame = frame_from_rgb((lit + NOISE[self.count % 7]).astype(np.uint8))
        outcome = show(self.pipeline, self.count / 2, boxes, frame)
        self.count += 1
        self.events += outcome.events
        return outcome.scene

    def wait(self, seconds, things, **how):
        return [self.show(things, **how) for _ in range(2 * seconds)][-1]

    def park(self, seconds=30):
        for x in (-30, 10, 45, 70, 85):
            self.show([(CAR, x)])
        self.wait(seconds, [(CAR, PARKED_X)])
        return self

    def find_parked(self, seconds=30):
        """The street under the car has never been seen."""
        self.wait(seconds, [(CAR, PARKED_X)])
        return self

    def drive_off(self, **how):
        for x in (94, 105, 125, 155, 195):
            self.show([(CAR, x)], **how)
        self.wait(3, [], **how)

    def phases(self, track=1):
        return [it["phase"] for it in self.events if it["track"] == track and it["phase"] != "update"]

    def assert_leaves_once(self, visits=1, **how):
        assert self.phases() == ["start"]
        assert [it.track.id for it in self.wait(1, [(CAR, PARKED_X)], **how).sightings] == [1]
        self.drive_off(**how)
        assert self.phases() == ["start", "end"]
        assert sum(it["phase"] == "start" for it in self.events) == visits


@pytest.mark.parametrize("step", [6, 26])
def test_a_van_stands_in_front_for_longer_than_the_car_has_stood(step):
    street, way = Street().park(), range(78 - 130 // step * step, 240, step)
    for x in way:
        scene = street.show([(CAR, PARKED_X), (VAN, x)])
        if x == 78:
            scene = street.wait(90, [(CAR, PARKED_X), (VAN, x)])
            assert [it.track.id for it in scene.sightings] == [2]
    street.assert_leaves_once(visits=2)


@pytest.mark.parametrize(("begin", "stood", "hidden"), [(Street.find_parked, 130, 60), (Street.park, 320, 150)])
def test_something_undetected_hides_it(begin, stood, hidden):
    street = begin(Street(), stood)
    street.wait(hidden, [(CAR, PARKED_X), (VAN, 78)], blind_to=[VAN])
    street.assert_leaves_once()


@pytest.mark.parametrize("begin", [Street.park, Street.find_parked])
def test_the_dark_hides_it(begin):
    street = begin(Street(), 30)
    assert not street.wait(200, [(CAR, PARKED_X)], light=DARK, blind_to=[CAR]).sightings
    street.assert_leaves_once()


@pytest.mark.parametrize("light", ["same", "dusk"])
def test_one_that_is_gone_after_the_dark_ends_with_the_light(light):
    street = Street().park(100)
    assert street.wait(100, [], light=DARK).tracks
    assert not street.wait(4, [], light=light).tracks


@pytest.mark.parametrize("light", LIGHTS)
def test_the_detector_loses_it_for_minutes(light):
    street = Street().park(15)
    (held,) = street.wait(120, [(CAR, PARKED_X)], light=light, blind_to=[CAR]).sightings
    assert held.held
    street.assert_leaves_once(light=light)


@pytest.mark.parametrize("label", ["car", "truck"])
def test_the_light_changes_while_it_is_detected(label):
    street = Street().park(10)
    street.wait(5, [(CAR, PARKED_X)], light="infrared", label=label)
    street.assert_leaves_once(light="infrared", label=label)


@pytest.mark.parametrize("blind_to", [[], [CAR]])
def test_a_passing_car_does_not_take_its_id(blind_to):
    street = Street().park(15)
    for x in range(-30, 240, 20):
        scene = street.show([(CAR, PARKED_X), (OTHER_CAR, x)], blind_to=blind_to)
        assert [it.track.id for it in scene.sightings if it.box[0] == max(x, 0) and not it.held] in ([2], [])
    street.assert_leaves_once(visits=2)


@pytest.mark.parametrize(("options", "seconds"), [({}, 18), ({"parked_patience": 5}, 8), ({"parked_patience": 0}, 3)])
def test_one_that_vanishes_from_unknown_ground_is_awaited_by_the_time_it_stood_and_not_shown(options, seconds):
    street = Street(("track", options)).find_parked(30)
    scenes = [street.show([]) for _ in range(50)]
    assert not any(it.sightings for it in scenes[1:])
    assert sum(bool(it.tracks) for it in scenes) / 2 == pytest.approx(seconds, abs=1)


@pytest.mark.parametrize("stages", [["track"], ["motion", "track"]])
@pytest.mark.parametrize("light", ["same", "dusk"])
def test_one_that_vanishes_from_known_ground_ends_at_once(stages, light):
    street = Street(*stages).park(60)
    scenes = [street.show([], light=light) for _ in range(50)]
    assert sum(bool(it.tracks) for it in scenes) / 2 == pytest.approx(3, abs=1)
    assert any("looks as it did before it came" in it.reason for it in scenes[0].remarks)


def test_one_that_comes_later_neither_hides_nor_becomes_one_that_has_gone():
    street = Street().find_parked(60)
    street.wait(8, [])
    for x in (-30, 0, 30, 60, 80):
        street.show([(OTHER_CAR, x)])
    scene = street.wait(25, [(OTHER_CAR, PARKED_X)])
    assert [it.id for it in scene.tracks] == [2]
    assert (street.phases(1), street.phases(2)) == (["start", "end"], ["start"])


def test_one_that_is_awaited_does_not_take_the_box_of_its_double_that_passes():
    street = Street().find_parked(60)
    street.wait(5, [])
    ids = [it.track.id for x in range(-30, 200, 10) for it in street.show([(CAR, x)]).sightings]
    assert set(ids) == {2}


def test_a_damaged_frame_ends_nothing_that_stands():
    street = Street().park(15)
    assert street.show([], ground=blocks(9, WIDTH, HEIGHT, 8, (200,) * 3)).new_view
    street.assert_leaves_once()


def test_a_neighbour_that_was_always_there_does_not_hide_it():
    pipeline = pipeline_of("track")
    boxes = [found((90, 40, 150, 70), "car"), found((125, 40, 185, 70), "car")]
    scenes = [show(pipeline, step / 2, boxes[step >= 40 :]).scene for step in range(80)]
    assert [[track.id for track in it.tracks] for it in (scenes[39], scenes[-1])] == [[1, 2], [2]]


def test_unchanged_pixels_do_not_hold_a_brief_track_for_ever():
    street = Street().park(3)
    assert street.wait(30, [(CAR, PARKED_X)], blind_to=[CAR]).tracks
    assert not street.wait(50, [(CAR, PARKED_X)], blind_to=[CAR]).tracks


def test_behind_the_gate_it_stays_present_though_the_rare_looks_miss_it():
    street = Street("motion", "track").park(8)
    scenes = [street.show([(CAR, PARKED_X)], blind_to=[CAR]) for _ in range(120)]
    assert all([it.track.id for it in scene.sightings] == [1] for scene in scenes)
    assert 0.9 <= np.mean([it.skipped for it in scenes]) < 1
    street.assert_leaves_once()


RIGHT_HALF = ((0.5, 0), (1, 0), (1, 1), (0.5, 1))


@pytest.mark.parametrize("gate", [{"masks": (RIGHT_HALF,)}, {"min_area": 0.5, "look_every": 2}])
def test_one_that_drives_off_where_the_gate_does_not_watch_is_followed_and_ends(gate):
    street = Street(("motion", gate), "track")
    street.wait(3, [])
    boxes = [[it.box[0] for it in street.show([(CAR, x)]).sightings] for x in range(0, 190, 10)]
    assert boxes[-8:] == [[x] for x in range(110, 190, 10)]
    street.wait(5, [])
    assert [it["phase"] for it in street.events] == ["start", "end"]


def test_one_that_the_gate_cannot_see_go_is_not_kept_by_its_bare_ground():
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
    assert [it["phase"] for it in street.events] == ["start", "end"]


def glimpse(street, things, times):
    """The detector barely finds them, and then for long not at all."""
    for _ in range(times):
        street.wait(2, things, score=0.45)
        street.wait(20, things, blind_to=[paint for paint, _ in things])
    return [it["phase"] for it in street.events]


def test_what_is_only_glimpsed_now_and_then_arrives_once():
    street = Street()
    assert glimpse(street, [(CAR, PARKED_X)], 3) == ["start", "end"]
    assert "has arrived here before" in street.wait(2, [(CAR, PARKED_X)], score=0.45).remarks[0].reason


@pytest.mark.parametrize(
    ("places", "paint", "score"), [([90] * 4, OTHER_CAR, 0.45), ([90] * 4, CAR, 0.8), (range(90, 140, 10), CAR, 0.45)]
)
def test_another_in_its_place_arrives_and_so_does_it_once_it_scores_well_or_moves(places, paint, score):
    street = Street()
    glimpse(street, [(CAR, PARKED_X)], 2)
    for x in places:
        street.show([(paint, x)], score=score)
    assert [it["phase"] for it in street.events] == ["start", "end", "start"]


def test_a_lasting_false_track_does_not_swallow_an_arrival():
    street = Street()
    street.wait(12, [(CAR, PARKED_X)], score=0.45)
    street.wait(3, [(CAR, PARKED_X), (blocks(5, 70, 40, 10, (230, 60, 60)), PARKED_X + 20)])
    assert [it["track"] for it in street.events if it["phase"] == "start"] == [1, 2]
