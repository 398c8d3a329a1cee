"""Windows, with painted objects and a detector that reports the part of each that it is shown."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from sightd.core.overlap import shared_area
from sightd.core.records import DetectionResult, TimedFrame
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.network_input import InputSpec
from sightd.imaging.preprocessing import Preprocessing
from sightd.plugins.pipeline.windows import Windows
from tests.support.stages.pipeline import found, pipeline_of
from tests.support.stages.street import blocks

SIZE = 384, 384
GROUND = blocks(1, *SIZE, 8, (90, 90, 90))
CAR = found((290, 20, 370, 60), "car")


def person(x, y=280):
    return found((x, y, x + 24, y + 64))


def setting(**values):
    """A stage that overrules what the earlier ones asked for."""
    return lambda _: SimpleNamespace(process=lambda scene: vars(scene).update(values))


class Camera:
    def __init__(self, *stages, step=(32, 32), motion=None):
        self.pipeline = pipeline_of(("motion", motion or {}), "windows", "track", *stages, "visits")
        self.grid = InputSpec(Preprocessing(), SIZE, window_step=step).grid(SIZE)
        self.time, self.starts, self.wholes = 0.0, [], []

    def show(self, *things, painted=None, light=0, drops=False):
        picture, self.asked = GROUND + light, []
        for thing in things if painted is None else painted:
            x0, y0, x1, y1 = map(int, thing.box)
            picture[y0:y1, x0:x1] = blocks(2, 400, 400, 4, (120, 40, 40))[: y1 - y0, : x1 - x0] + 120

        def detect(_, request):
            self.asked.append(request.windows)
            parts = [
                found((*np.maximum(thing.box, view)[:2], *np.minimum(thing.box, view)[2:]), thing.label, thing.score)
                for view in request.windows or [(0, 0, *SIZE)]
                for thing in things
                if shared_area(thing.box, view)
            ]
            return None if drops else DetectionResult(parts)

        timed = TimedFrame(frame_from_rgb(picture.astype(np.uint8)), 0, self.time, self.time)
        result = self.pipeline.process(timed, detect, SIZE, self.grid)
        self.wholes += [self.time] * (() in self.asked)
        self.time += 0.25
        if result is None:
            return None
        self.starts += [
            event["label"] for event in self.pipeline.events.apply(result.changes) if event["phase"] == "start"
        ]
        self.scene = result.scene
        return sorted(sighting.box for sighting in result.scene.sightings)

    def settle(self, *things):
        for _ in range(20):
            self.show(*things)
        return self


def test_a_walker_gets_one_small_window_and_a_parked_car_keeps_its_box_and_visit():
    camera = Camera().settle(CAR)
    for x in range(10, 200, 12):
        assert camera.show(CAR, person(x)) == [person(x).box, CAR.box]
        (((x0, y0, x1, y1),),) = camera.asked
        assert (x1 - x0) * (y1 - y0) <= 128 * 160
        assert [(seen.label, seen.held) for seen in camera.scene.sightings if seen.kept] == [("car", False)]
    assert camera.starts == ["car", "person"]


def test_the_box_of_what_has_left_is_not_kept():
    camera = Camera().settle(CAR)
    camera.show(person(10))
    assert camera.asked != [()]
    assert [seen.label for seen in camera.scene.sightings] == ["person"]


def test_a_kept_box_confirms_nothing():
    camera = Camera(setting(look_at=[(0, 300, 9, 309)]))
    for x in range(10, 200, 12):
        camera.show(CAR, person(x))
    assert [(seen.kept, seen.track.confirmed) for seen in camera.scene.sightings if seen.label == "car"] == [
        (True, False)
    ]
    assert camera.starts == ["person"]


def test_a_box_that_one_look_imagined_is_looked_at_again_and_goes():
    camera = Camera()
    camera.show(CAR, painted=[])
    for x in range(10, 200, 12):
        assert camera.show(person(x)) == [person(x).box]
    assert camera.starts == ["person"]


def test_something_larger_than_its_change_is_seen_whole_in_the_same_frame():
    camera, bus = Camera().settle(), found((40, 100, 340, 300), "truck")
    assert camera.show(bus, painted=[person(180, 170)]) == [bus.box]
    assert [bool(windows) for windows in camera.asked] == [True, False]


def test_the_whole_frame_is_seen_at_every_look_every_although_something_keeps_moving():
    camera = Camera(motion={"look_every": 2})
    for x in range(10, 270, 10):
        camera.show(person(x))
    assert camera.wholes == [0, 2, 4, 6]


def test_a_change_of_light_renews_every_box():
    camera = Camera().settle(CAR)
    camera.show(CAR, light=60)
    assert camera.asked == [()]


def test_a_change_in_a_dropped_frame_is_not_forgotten():
    camera = Camera().settle()
    assert camera.show(CAR, drops=True) is None
    assert camera.show(CAR, person(10)) == [person(10).box, CAR.box]
    assert camera.asked != [()]


def test_an_object_in_a_masked_place_is_still_found_when_the_detector_runs():
    camera = Camera(motion={"masks": (((0, 0), (1, 0), (1, 0.3), (0, 0.3)),)}).settle()
    assert camera.show(CAR) == []
    assert camera.show(CAR, person(10)) == [person(10).box, CAR.box]


def test_a_stage_that_asks_for_another_look_and_names_no_place_gets_the_whole_frame():
    camera = Camera(setting(look_again=True)).settle(CAR)
    camera.show(CAR, person(10))
    assert camera.asked == [()]


def test_a_model_that_takes_no_windows_sees_whole_frames():
    camera = Camera(step=None).settle()
    assert camera.show(person(10)) == [person(10).box]
    assert camera.asked == [()]


@pytest.mark.parametrize("seed", range(40))
def test_windows_hold_every_place_never_overlap_and_have_few_sides(seed):
    random = np.random.default_rng(seed)
    frame, canvas = tuple(random.integers(40, 3000, 2).tolist()), tuple((64 * random.integers(1, 11, 2)).tolist())
    spec = InputSpec(Preprocessing(resize=("stretch", "letterbox")[seed % 2]), canvas, window_step=(64, 32))
    corners = random.uniform(0, 0.9, (random.integers(1, 7), 2))
    places = [
        tuple((np.hstack([corner, corner + random.uniform(0.02, 0.1, 2)]) * (frame * 2)).tolist()) for corner in corners
    ]
    windows = Windows(spec.grid(frame), places, [])
    assert windows.news_among(boxes := [found(place) for place in places]) == (boxes, [])
    assert not any(shared_area(*pair) for pair in itertools.combinations(windows.rectangles, 2))
    for x0, y0, x1, y1 in windows.rectangles:
        assert (0 <= x0 < x1 <= canvas[0], 0 <= y0 < y1 <= canvas[1], x0 % 64 + x1 % 64, y0 % 32 + y1 % 32) == (
            1,
            1,
            0,
            0,
        )
