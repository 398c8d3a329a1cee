import pytest

from sightd.core.clips import ClipSettings
from sightd.daemon.cameras.clips.activity import Activity
from sightd.plugins.pipeline.recorder import FrameChanges
from tests.support.events import EventScript, track


class Scene:
    def __init__(self):
        self.script, self.activity = EventScript(), Activity()

    def cue(self, at, events=(), **more):
        frame = FrameChanges(0, at, self.script.start + at, [], list(self.script.live.values()))
        return self.activity.follow(ClipSettings(), frame, list(events), **more)

    def see(self, at, left, width=100, **more):
        self.script.live[1] = track(box=(left, 100, left + width, 300), seen=at)
        return self.cue(at, self.script.tell(at), **more)


def test_a_visit_is_recorded_from_its_start_until_after_it_was_last_seen():
    scene = Scene()
    assert scene.cue(99) is None
    (event,) = scene.script.arrive(100)
    assert scene.cue(100, [event | {"since": event["since"] - 2}]).since == pytest.approx(98)
    assert scene.see(103, 100, best_for={event["id"]}).until > 120
    scene.see(104, 100)
    del scene.script.live[1]
    cue = scene.cue(107, scene.script.tell(107), still_side=640)
    assert (cue.until, cue.stills[0].moment) == (pytest.approx(109, abs=0.01), 103)
    assert scene.cue(108) is None


def test_a_parked_car_is_recorded_when_it_comes_and_goes_however_its_box_flickers():
    scene = Scene()
    scene.cue(0, scene.script.arrive(0))
    cues = {at: cue for at in range(1, 500) if (cue := scene.see(at, 100 + at % 3, 250 if at % 2 else 100))}
    assert (max(cues), cues[max(cues)].until) == (62, 66)
    leaving = scene.see(500, 300)
    assert (leaving.since, len(leaving.events)) == (500, 1)


def test_a_crossing_has_a_clip_and_an_event_that_was_ended_between_frames_holds_none_open():
    scene = Scene()
    cue = scene.cue(10, scene.script.cross(10))
    assert (cue.since, cue.until) == pytest.approx((10, 15))
    scene.cue(20, scene.script.arrive(20))
    scene.script.live.clear()
    assert (scene.cue(21).until, scene.cue(22)) == (25, None)
