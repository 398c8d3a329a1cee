"""Which frame becomes an event's picture, and when the outputs get it."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from sightd.config.schema import Plugin
from sightd.core.messages import message
from sightd.daemon.outputs import pictures
from sightd.daemon.outputs.pictures import PictureChooser
from sightd.daemon.outputs.runner import OutputRunner
from sightd.imaging.jpeg import Picture
from tests.support.events import EventScript

SMALL, MEDIUM, LARGE, CUT = [100, 100, 140, 180], [100, 60, 180, 200], [100, 20, 200, 220], [0, 0, 140, 240]


@dataclass
class Recorder:
    picture_side: int = 640
    picture_interval: float = 10
    live_side: int | None = None

    def __post_init__(self):
        self.events, self.pictures, self.frames = [], [], []

    def publish_picture(self, event, picture):
        self.events.append(event)
        self.pictures.append(picture)

    def frame_side(self, detections):
        return self.live_side

    def publish_frame(self, detections, picture):
        self.frames.append(picture)

    @property
    def shown(self):
        """The numbers of the frames that it was given for events."""
        return [int(picture.jpeg) for picture in self.pictures]


class Camera(EventScript):
    """Feeds a chooser as a camera does. A picture's bytes are its frame's number."""

    def __init__(self):
        super().__init__()
        self.runners = []
        self.chooser = PictureChooser(lambda: self.runners)

    def add(self, **settings):
        output = Recorder(**settings)
        self.runners.append(OutputRunner(Plugin("recorder", None), None, lambda _: output))
        return output

    def note(self, events):
        for event in events:
            self.chooser.note(event)

    def request(self, box, events=(), *, tracks=(1,), score=0.8, skipped=False, **marks):
        self.note(events or self.tell(0))
        found = [{"track": track, "box": box, "score": score, **marks} for track in tracks]
        fields = {"camera": "door", "frame": self.frame, "width": 320, "height": 240, "detections": found}
        return self.chooser.request(message("detections", **fields, **({"skipped": True} if skipped else {})))

    def deliver(self, request):
        request.deliver({side: Picture(b"%d" % self.frame, (side, side)) for side in request.sides})
        return request.sides

    def show(self, *arguments, **options):
        """Returns the sides that were encoded."""
        return self.deliver(self.request(*arguments, **options))


@pytest.fixture
def camera():
    return Camera()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pictures, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("later", "is_taken"),
    [
        ({"box": LARGE}, True),
        ({"box": MEDIUM, "score": 0.99}, True),
        ({"box": [100, 60, 184, 204]}, False),
        ({"box": CUT}, False),
        ({"box": LARGE, "held": True}, False),
        ({"box": LARGE, "skipped": True}, False),
        ({"box": LARGE, "score": 0.5}, False),
        ({"box": LARGE, "tracks": [2]}, False),
    ],
)
def test_only_a_clearly_better_view_is_encoded_and_it_comes_at_the_end(camera, later, is_taken):
    output = camera.add()
    camera.show(MEDIUM, start := camera.arrive(0))
    assert bool(camera.show(**later)) == is_taken
    assert output.shown == [1]
    camera.note(camera.leave(2))
    assert output.shown == ([1, 2] if is_taken else [1])
    assert output.events[-1] == start[0]


def test_each_output_gets_better_views_at_its_own_interval(camera, clock):
    slow, fast = camera.add(picture_interval=10), camera.add(picture_interval=0, picture_side=320)
    for step in range(5):
        clock.now, edge = 4 * step, 10 + 10 * 1.3**step
        assert camera.show([10, 10, edge, edge], () if step else camera.arrive(0)) == {640}
    assert (slow.shown, fast.shown) == ([1, 4], [1, 2, 3, 4, 5])
    clock.now = 22
    camera.show([10, 10, 11, 11])
    assert slow.shown == [1, 4, 5]


def test_events_share_one_picture_each_with_its_own_box(camera):
    output = camera.add()
    assert camera.show(LARGE, [*camera.arrive(0), *camera.cross(0, box=(-5, 0, 160, 300))]) == {640}
    assert [picture.box for picture in output.pictures] == [(100 / 320, 20 / 240, 200 / 320, 220 / 240), (0, 0, 0.5, 1)]
    assert output.pictures[0].jpeg is output.pictures[1].jpeg


def test_an_event_that_is_over_before_its_frame_came_gets_no_later_frame(camera):
    output = camera.add()
    camera.note([*camera.arrive(0), *camera.table.end_all("offline", 0), *camera.cross(1)])
    assert (camera.show(LARGE), output.shown) == (set(), [])


def test_an_event_that_ends_while_its_frame_is_being_encoded_still_gets_it(camera):
    output = camera.add()
    request = camera.request(LARGE, camera.arrive(0))
    camera.note(camera.table.end_all("paused", 0))
    camera.deliver(request)
    camera.show(LARGE)
    assert output.shown == [1]


def test_if_a_picture_never_comes_the_next_frame_is_asked_for(camera):
    output = camera.add()
    camera.request(LARGE, camera.arrive(0))
    camera.show(SMALL)
    assert output.shown == [2]


def test_nothing_is_encoded_until_an_output_wants_it(camera):
    assert camera.show(LARGE, camera.arrive(0)) == set()
    live = camera.add(picture_side=0, live_side=100)
    assert camera.show(LARGE) == {100}
    late = camera.add()
    assert camera.show(SMALL) == {100, 640}
    assert (live.shown, [frame.size[0] for frame in live.frames], late.shown) == ([], [100, 100], [3])


def test_an_output_that_closes_gets_the_best_picture_first(camera):
    output = camera.add()
    camera.show(SMALL, camera.arrive(0))
    camera.show(LARGE)
    camera.chooser.flush(camera.runners[0])
    assert output.shown == [1, 2]


def test_a_larger_size_after_a_reload_does_not_cost_the_best_view(camera):
    output = camera.add(picture_interval=0)
    camera.show(LARGE, camera.arrive(0))
    camera.add(picture_side=1280)
    assert [camera.show(box) for box in (SMALL, LARGE, LARGE)] == [set(), {1280}, set()]
    assert output.shown == [1, 3]
