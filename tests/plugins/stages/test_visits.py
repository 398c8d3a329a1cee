from tests.support.stages.pipeline import found, pipeline_of, show
from tests.support.stages.scripted_tracks import HIDDEN, Script, at


def test_a_visit_runs_from_the_first_sighting_to_the_last():
    script = Script("visits")
    script.hold({}, 1)
    script.hold(at(0.5, confirmed=False), 1)
    assert not script.events
    script.hold(at(0.5), 2)
    script.hold(HIDDEN, 2)
    script.frame({})
    assert script.event_fields("kind", "phase", "time", "since", "duration", "reason", "count") == [
        ("visit", "start", 2, 1, None, None, 1),
        ("visit", "end", 6, 1, 2.8, "gone", 0),
    ]


def test_a_track_that_a_later_stage_drops_makes_no_stream_of_visits():
    class Dropper:
        def process(self, scene):
            scene.tracks = []

    script = Script("visits", lambda _: Dropper())
    script.hold(at(0.5), 2)
    assert script.event_fields("phase") == ["start", "end"]


def test_with_the_real_tracker_a_pedestrian_visits_and_a_stray_box_does_not():
    pipeline, events = pipeline_of("track", "visits"), []
    for step in range(60):
        boxes = [found((50 + 10 * step, 200, 100 + 10 * step, 350))] * (step < 20)
        events += show(pipeline, step / 5, boxes + [found((500, 0, 550, 80))] * (step == 5)).events
    assert [(event["phase"], event["since"]) for event in events] == [("start", 0), ("end", 0)]
