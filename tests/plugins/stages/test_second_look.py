"""The second look, with scripted motion and a detector that overlooks whatever is small in its input."""

import numpy as np
import pytest

from sightd.core.records import DetectionResult, Frame, FrameFormat
from sightd.core.rules import CameraRules
from tests.support.stages.pipeline import found, pipeline_of


def person(x, y, height=70):
    return x, y, x + 0.4 * height, y + height


class Camera:
    """A scripted camera, which also stands in for the motion stage."""

    least_score = 0.2

    def __init__(self, size=(2560, 1440), network=(320, 320), **options):
        self.frame = Frame(FrameFormat("gray", *size), (np.broadcast_to(np.uint8(0), size[::-1]),))
        self.network = network
        self.pipeline = pipeline_of(lambda rules: self, ("second_look", options))

    def prepare(self, scene):
        scene.motion, scene.skipped = list(self.motion), self.skipped

    def process(self, scene):
        pass

    def show(self, time, people=(), motion=None, *, skipped=False, busy=False, whole=None, close=None):
        """`whole` and `close` replace what the whole frame and the crops show."""
        self.motion, self.skipped, self.asked = people if motion is None else motion, skipped, 0

        def detect(request):
            self.asked += bool(request.crop)
            if request.crop and busy:
                return None
            if (scripted := close if request.crop else whole) is not None:
                return DetectionResult(scripted)
            left, top, right, bottom = request.crop or (0, 0, *self.frame.format.upright_size)
            parts = [(max(x0, left), max(y0, top), min(x1, right), min(y1, bottom)) for x0, y0, x1, y1 in people]
            return DetectionResult(
                [found(part) for part in parts if part[2] > part[0] and part[3] - part[1] > (bottom - top) / 16]
            )

        self.outcome = self.pipeline.analyse(self.frame, time, detect, self.network)
        self.reasons = [note.reason for note in self.outcome.scene.rejected if note.rule == "second_look"]
        return sorted(sighting.box for sighting in self.outcome.scene.sightings)


@pytest.mark.parametrize("seed", range(20))
def test_two_groups_anywhere_are_found_once_each(seed):
    random, camera = np.random.default_rng(seed), Camera()
    corners = random.integers(-200, (2200, 1200), (2, 2)).clip(0, (2250, 1100)).tolist()
    people = sorted(person(x + 140 * step, y + 130 * step) for x, y in corners for step in range(3))
    assert camera.show(0, people) == people
    assert all((x1 - x0, y1 - y0) == (560, 560) for x0, y0, x1, y1 in camera.outcome.crops)


def test_someone_at_the_frames_own_edge_is_not_cut():
    people = [person(0, 0), person(2532, 1370)]
    assert Camera().show(0, people) == people


@pytest.mark.parametrize(
    "camera",
    [{"size": (768, 576)}, {"size": (768, 432), "network": (416, 416)}, {"network": None}, {"crops": 0}],
)
def test_no_crops(camera):
    camera = Camera(**camera)
    camera.show(0, [person(100, 100, 20)])
    assert camera.asked == 0


def test_a_near_person_and_the_place_that_they_left_cost_no_crop():
    camera, near = Camera((1920, 1080)), person(700, 100, 900)
    assert camera.show(0, [near], [(680, 90, 1100, 1040)]) == [near]
    for time in range(1, 9):
        camera.show(time, [near], [], skipped=True)
    camera.show(9, [near], [(720, 500, 780, 560)])
    assert camera.asked == 0
    camera.show(10, [], [near])
    assert camera.asked == 0


@pytest.mark.parametrize("label", ["truck", "person"])
def test_a_parked_truck_or_a_poster_does_not_explain_who_walks_before_it(label):
    still, pedestrian = found((500, 300, 1500, 900), label), person(900, 700)
    assert Camera().show(0, [pedestrian], whole=[still]) == [still.box, pedestrian]


@pytest.mark.parametrize(
    "rain", [[(0, 0, 2560, 1440)], [person(x, y, 30) for x in range(20, 2560, 320) for y in range(20, 1440, 180)]]
)
@pytest.mark.parametrize("crops", [1, 2])
def test_in_rain_the_cap_holds_and_every_place_has_its_turn(rain, crops):
    camera, looked = Camera(crops=crops), []
    for _ in range(48 // crops):
        camera.show(0, motion=rain)
        assert camera.asked == crops
        looked += camera.outcome.crops
    for x0, y0, x1, y1 in (
        rain if len(rain) > 1 else [person(x, y) for x in range(60, 2500, 99) for y in (50, 650, 1300)]
    ):
        x, y = (x0 + x1) / 2, (y0 + y1) / 2
        assert any(left <= x <= right and top <= y <= bottom for left, top, right, bottom in looked)


def test_someone_who_was_found_is_followed_through_rain():
    camera, rain = Camera(), [person(x, y, 30) for x in range(20, 2560, 320) for y in range(20, 1440, 180)]
    camera.show(0, [person(900, 700)])
    for step in range(1, 20):
        people = [person(900 + 10 * step, 700)]
        assert camera.show(step / 5, people, rain + people) == people


def test_someone_who_stands_still_stays_until_they_are_gone():
    camera, people = Camera(), [person(900, 700)]
    camera.show(0, people)
    for time in range(1, 40):
        assert camera.show(time, people, [], skipped=time % 10 > 0) == people
        assert camera.asked == (time % 10 == 0)
    assert camera.show(40) == []
    assert camera.outcome.scene.look_again
    assert camera.show(41, people, []) == people
    assert not any(camera.show(time) for time in range(42, 46))
    assert (camera.asked, camera.outcome.scene.look_again) == (0, False)


def test_the_search_for_a_briefly_seen_object_soon_ends():
    camera = Camera()
    camera.show(0, [person(900, 700)])
    camera.show(0.5)
    assert camera.asked == 1
    camera.show(1)
    assert camera.asked == 0
    people = [person(900, 700), person(1000, 700)]
    assert camera.show(20, people, people[1:]) == people


def test_more_still_people_than_crops_let_the_gate_rest():
    camera, people = Camera(), [person(100, 100), person(1200, 1200), person(2400, 100)]
    camera.show(0, people)
    camera.show(0.2, people)
    for time in range(1, 9):
        assert camera.show(time, people, []) == people
        assert not camera.outcome.scene.look_again


def test_a_refusal_ends_the_asking_and_boxes_are_repeated_briefly():
    camera, people = Camera(), [person(100, 100), person(2000, 1000)]
    camera.show(0, people)
    assert camera.show(0.2, people, busy=True) == people
    assert camera.asked == 1
    shown = {step / 5: camera.show(step / 5, people, people[:1], busy=True) for step in range(2, 21)}
    assert (shown[1], shown[4]) == (people[1:], [])


PEDESTRIAN, NEAR = person(1000, 700), person(1150, 400, 600)


@pytest.mark.parametrize(
    ("whole", "close", "kept", "reason"),
    [
        ([], [found((734, 700, 760, 770))], [], "cut by the edge of the crop at 734,455"),
        ([], [found((760, 480, 1270, 990))], [], "spans 91% of a crop"),
        ([], [found(person(800, 500))], [], "0% of it moves"),
        ([], [found((950, 600, 1250, 850))], [], "3% of it moves, which is under 60%"),
        ([found((990, 690, 1040, 780), score=0.9)], [found(PEDESTRIAN)], [PEDESTRIAN], "a crop shows better"),
        (
            [found((1001, 700, 1029, 771), "dog")],
            [found(PEDESTRIAN)],
            [PEDESTRIAN],
            "a person that a crop shows better",
        ),
        ([found(PEDESTRIAN)], [found(person(1002, 702), score=0.3)], [PEDESTRIAN], "the whole frame shows better"),
        ([found(NEAR)], [found((1160, 480, 1280, 800), score=0.99)], [NEAR], "100% of it lies in a person"),
        ([found(person(800, 500))], [], [], "no box of a crop"),
        ([found(person(800, 500))], [found(person(802, 500))], [person(802, 500)], "a crop shows better"),
    ],
)
def test_merging(whole, close, kept, reason):
    camera = Camera()
    assert camera.show(0, motion=[PEDESTRIAN], whole=whole, close=close) == kept
    assert len(camera.reasons) == 1
    assert reason in camera.reasons[0]
    assert camera.show(1, skipped=True) == kept


def test_the_best_hundred_are_kept():
    crowd = [found(person(800 + n % 15 * 30, 500 + n // 15 * 50, 40), score=0.25 + n / 200) for n in range(120)]
    kept = Camera().show(0, motion=[(790, 490, 1260, 900)], close=crowd[::-1])
    assert kept == sorted(detection.box for detection in crowd[30:])
    strong = [found(detection.box, score=0.4 + detection.score / 2) for detection in crowd]
    assert Camera().show(0, motion=[(790, 490, 1260, 900)], close=strong) == sorted(
        detection.box for detection in crowd[20:]
    )


@pytest.mark.parametrize(
    ("rules", "kept"), [({"threshold": 0.5}, True), ({"threshold": 0.9}, False), ({"labels": ("car",)}, False)]
)
def test_a_reload_keeps_someone_who_stands_still_unless_the_new_rules_exclude_them(rules, kept):
    camera, people = Camera(), [person(900, 700)]
    camera.show(0, people)
    camera.pipeline.reload(CameraRules(**rules))
    assert camera.show(1, people, [], busy=True) == (people if kept else [])


def test_someone_who_stands_still_is_sought_after_a_gap_in_the_stream():
    camera, people = Camera(), [person(900, 700)]
    for step in range(5):
        camera.show(step / 5, people)
    assert camera.show(9, people, []) == people
