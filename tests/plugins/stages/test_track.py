"""The tracker with a scripted detector."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightd.core.records import PIXEL_FORMATS, Frame, FrameFormat
from sightd.core.rules import LabelRule, Line
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.stages.track.tracker import MAX_TRACKS
from tests.support.stages.pipeline import found, pipeline_of, show

RED, BLUE = (200, 40, 40), (40, 60, 200)


def person(x, score=0.8, label="person"):
    return found((x, 200, x + 40, 300), label, score)


def painted(*things):
    picture = np.full((480, 640, 3), 110, np.uint8)
    for detection, colour in things:
        x0, y0, x1, y1 = map(int, detection.box)
        picture[y0:y1, x0:x1] = colour
    return frame_from_rgb(picture)


def play(script, rate=5, pipeline=None):
    pipeline = pipeline or pipeline_of("track")
    return [show(pipeline, number / rate, detections).scene for number, detections in enumerate(script)]


def ids(scenes):
    return {track.id for scene in scenes for track in scene.tracks}


class Gate:
    """Skips every frame from `start` on, but for one in `every`."""

    def __init__(self, start, every=10**6):
        self.start, self.every, self.count = start, every, -1

    def prepare(self, scene):
        self.count += 1
        scene.skipped = self.count >= self.start and self.count % self.every > 0

    def process(self, scene):
        pass


@pytest.mark.parametrize(("rate", "first_confirmed"), [(2, 2), (5, 2), (30, 9)])
def test_confirmation_takes_frames_and_time(rate, first_confirmed):
    scenes = play([[person(100 + 60 * step / rate)] for step in range(12)], rate)
    assert [scene.sightings[0].track.confirmed for scene in scenes] == [step >= first_confirmed for step in range(12)]
    assert ids(scenes) == {1}
    assert "2 of 3 frames" in scenes[1].remarks[0].reason
    assert [scenes[0].look_again, scenes[-1].look_again] == [True, False]


@pytest.mark.parametrize("rate", [2, 30])
@pytest.mark.parametrize("afterwards", [[], [person(100, 0.3)]])
def test_a_box_in_a_single_frame_is_never_confirmed(rate, afterwards):
    scenes = play([[person(100)]] + [afterwards] * 4 * rate, rate)
    assert not any(track.confirmed for scene in scenes for track in scene.tracks)
    assert not scenes[-1].tracks


def test_weak_boxes_continue_a_track_but_start_none():
    scores = [0.3, 0.8, 0.7, 0.6, 0.3, 0.25, 0.9]
    scenes = play([[person(100 + 10 * step, score)] for step, score in enumerate(scores)])
    assert (scenes[0].tracks, scenes[0].rejected[0].rule) == ([], "threshold")
    shown = [
        (sighting.score, sighting.held, sighting.box[0], sighting.track.id)
        for scene in scenes[3:]
        for sighting in scene.sightings
    ]
    assert shown == [(0.6, False, 130, 1), (0.6, True, 140, 1), (0.6, True, 150, 1), (0.9, False, 160, 1)]


def test_weak_boxes_continue_a_pedestrian_but_not_the_post_that_its_track_sticks_to():
    walk = [[person(10 + 10 * step, 0.8 if step < 5 else 0.3)] for step in range(50)]
    scenes = play(walk + [walk[-1]] * 40)
    assert all(scene.sightings[0].track.id == 1 for scene in scenes[:50])
    assert not scenes[-1].tracks


def test_weak_is_relative_to_each_labels_threshold():
    pipeline = pipeline_of("track", threshold=0.3, label_rules={"person": LabelRule(threshold=0.8)})
    scenes = play([[person(100, score)] for score in (0.95, 0.95, 0.95, 0.45, 0.35)], pipeline=pipeline)
    assert [len(scene.sightings) for scene in scenes[3:]] == [1, 0]


def test_a_missed_pedestrian_is_predicted_briefly_and_found_again():
    scenes = play([[] if 10 <= step < 20 else [person(100 + 12 * step)] for step in range(22)])
    assert [len(scene.sightings) for scene in scenes[9:21]] == [1, 1, 1] + [0] * 8 + [1]
    assert scenes[11].sightings[0].held
    assert scenes[11].sightings[0].box == pytest.approx(person(232).box, abs=3)
    assert scenes[15].tracks[0].box == person(208).box
    assert ids(scenes) == {1}


@pytest.mark.parametrize(("last_x", "seconds"), [(300, 3), (600, 1)])
def test_a_lost_track_ends_sooner_at_the_border(last_x, seconds):
    scenes = play([[person(last_x - 20 * step)] for step in range(9, -1, -1)] + [[]] * 20)
    assert sum(bool(scene.tracks) for scene in scenes[10:]) / 5 == pytest.approx(seconds, abs=0.21)


def test_the_prediction_uses_the_real_time_between_frames():
    pipeline = pipeline_of("track")
    for time in (0, 0.1, 0.2, 0.2, 0.5, 0.6, 1.6, 1.7, 2.9):
        # In a second, each comes to where the one ahead was.
        scene = show(pipeline, time, [person(80 * (place + time)) for place in range(4)]).scene
        assert [sighting.track.id for sighting in scene.sightings] == [1, 2, 3, 4]


@pytest.mark.parametrize("colours", [(RED, BLUE), ((30,) * 3, (220,) * 3)])
@pytest.mark.parametrize("turn_back", [False, True])
def test_appearance_tells_who_is_who_after_a_meeting(colours, turn_back):
    pipeline = pipeline_of("track")
    for step, apart in enumerate([100, 75, 50, 25, None, None, 25 if turn_back else -25]):
        people = [] if apart is None else [person(300 - apart), person(300 + apart)]
        scene = show(pipeline, step / 2, people, painted(*zip(people, colours, strict=False))).scene
    assert [sighting.track.id for sighting in scene.sightings] == [1, 2]


def test_someone_who_comes_in_head_first_at_a_low_rate_is_one_track():
    pipeline = pipeline_of("track")
    ways = [((180, 260, 370, 480), RED), ((260, 110, 420, 480), BLUE), ((300, 40, 440, 470), BLUE)]
    for step, (box, colour) in enumerate(ways):
        scene = show(pipeline, step / 2, [found(box)], painted((found(box), colour))).scene
    assert [(track.id, track.confirmed) for track in scene.tracks] == [(1, True)]


def test_a_fast_car_is_one_track_from_border_to_border():
    boxes = [(max(0, x - 200), 200, min(640, x), 290) for x in range(60, 800, 170)]
    assert ids(play([[found(box, "car")] for box in boxes], rate=2)) == {1}


@pytest.mark.parametrize("second", [found((102, 101, 300, 200), "truck", 0.6), found((100, 100, 200, 200), "car", 0.6)])
def test_a_duplicate_box_stays_but_gets_no_track(second):
    scene = play([[found((100, 100, 300, 200), "car"), second]] * 4)[-1]
    assert [sighting.track and sighting.track.id for sighting in scene.sightings] == [1, None]
    assert [note.sighting for note in scene.remarks if "second box on track 1" in note.reason] == scene.sightings[1:]


@pytest.mark.parametrize("other", [found((95, 130, 165, 250), "bicycle"), found((110, 140, 150, 180), "dog")])
def test_a_person_and_what_they_ride_or_hold_are_two_tracks(other):
    scene = play([[found((100, 110, 160, 245)), other]] * 4)[-1]
    assert [(track.label, track.confirmed) for track in scene.tracks] == [("person", True), (other.label, True)]


def test_the_label_is_a_vote_that_changes_once():
    labels = ["cat"] * 3 + ["dog", "cat"] * 10 + ["dog"] * 20
    shown = [scene.sightings[0] for scene in play([[person(100, label=label)] for label in labels])]
    votes = [(sighting.label, sighting.class_id) for sighting in shown]
    assert votes == sorted(votes)
    assert (votes[23], votes[-1], shown[-1].track.id) == (("cat", 15), ("dog", 16), 1)


def test_a_voted_label_never_shows_a_score_under_its_threshold():
    pipeline = pipeline_of("track", label_rules={"dog": LabelRule(threshold=0.7)})
    (last,) = play([[person(100, 0.9, "dog")]] * 4 + [[person(100, 0.5, "cat")]], pipeline=pipeline)[-1].sightings
    assert (last.label, last.score, last.held) == ("dog", 0.9, True)


def test_another_label_with_another_appearance_is_another_object():
    pipeline = pipeline_of("track")
    for step, thing in enumerate([(person(100, label="cat"), RED)] * 5 + [(person(100, label="dog"), BLUE)]):
        scene = show(pipeline, step / 5, [thing[0]], painted(thing)).scene
    assert [(sighting.label, sighting.track.id) for sighting in scene.sightings if not sighting.held] == [("dog", 2)]


def test_skipped_frames_repeat_what_stood_and_let_lost_tracks_end():
    script = [[person(100), person(300 + 10 * step)] for step in range(5)] + [[person(100, 0.3)]] * 60
    last = play(script, pipeline=pipeline_of(lambda _: Gate(6), "track"))[-1]
    assert last.skipped
    assert [(sighting.score, sighting.held, sighting.track.last_seen) for sighting in last.sightings] == [
        (0.8, True, last.time)
    ]
    assert ids([last]) == {1}


def test_skipped_frames_confirm_nothing():
    def ignoring_requests(_):
        gate = Gate(1)
        gate.process = lambda scene: setattr(scene, "look_again", False)
        return gate

    last = play([[person(100)]] * 20, pipeline=pipeline_of("track", ignoring_requests))[-1]
    assert [(track.confirmed, track.last_seen) for track in last.tracks] == [(False, last.time)]


@pytest.mark.parametrize(("options", "step"), [({"confirm_frames": 40}, 39), ({"confirm_after": 10}, 50)])
def test_the_gate_does_not_put_off_a_long_confirmation(options, step):
    scenes = play([[person(100)]] * 60, pipeline=pipeline_of(lambda _: Gate(1), ("track", options)))
    assert [scene.tracks[0].confirmed for scene in scenes].index(True) == step
    assert scenes[-1].skipped


def view(seed):
    return frame_from_rgb(
        np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8).repeat(40, 0).repeat(40, 1)
    )


@pytest.mark.parametrize(("second_view", "jump", "crossings"), [(0, 30, 1), (1, 30, 0), (0, 250, 0)])
def test_a_cut_to_another_view_or_to_a_distant_double_is_no_crossing(second_view, jump, crossings):
    pipeline = pipeline_of("track", "lines", lines={"gate": Line(((0.5, 0), (0.5, 1)))})
    frames = [(200 + 5 * step, view(0)) for step in range(15)]
    frames += [(270 + jump + 5 * step, view(second_view)) for step in range(20)]
    outcomes = [show(pipeline, step / 5, [person(x)], frame) for step, (x, frame) in enumerate(frames)]
    assert sum(len(outcome.events) for outcome in outcomes) == crossings


def test_a_flickering_box_does_not_defeat_the_gate():
    random = np.random.default_rng(0)
    script = [[person(60 * random.integers(10))] for _ in range(600)]
    scenes = play(script, pipeline=pipeline_of(lambda _: Gate(1, every=50), "track"))
    assert np.mean([scene.skipped for scene in scenes]) > 0.9


def test_tracks_and_sightings_are_capped():
    def grid(left, top):
        corners = [(left + 20 * (index % 10), top + 45 * (index // 10)) for index in range(100)]
        return [found((x, y, x + 4, y + 4), "car") for x, y in corners]

    scenes = play([grid(left, top) for left in (0, 220, 440, 10, 230) for top in range(4)], rate=10)
    assert max(len(scene.tracks) for scene in scenes) <= 2 * MAX_TRACKS
    assert all(len(scene.sightings) == 100 and all(sighting.track for sighting in scene.sightings) for scene in scenes)


FRACTIONS = st.sampled_from([0, 0.1, 0.12, 0.5, 0.55, 0.99])
BOXES = st.tuples(
    st.tuples(FRACTIONS, FRACTIONS, st.sampled_from([0.01, 0.3, 1]), st.sampled_from([0.01, 0.3, 1])),
    st.sampled_from(["person", "car", "truck"]),
    st.sampled_from([0.2, 0.39, 0.4, 0.9]),
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    layout=st.builds(
        FrameFormat,
        st.sampled_from(sorted(PIXEL_FORMATS)),
        *[st.sampled_from([1, 2, 33, 120])] * 2,
        quarter_turns=st.integers(0, 3),
        mirrored=st.booleans(),
    ),
    boxes=st.lists(BOXES, min_size=1, max_size=6, unique=True),
    seed=st.integers(0, 1000),
)
def test_the_contract_holds_for_any_frames(layout, boxes, seed):
    random, (width, height) = np.random.default_rng(seed), layout.upright_size
    frame = Frame(layout, tuple(random.integers(0, 256, shape, np.uint8) for shape in layout.plane_shapes))
    pool = [
        found((x * width, y * height, min(x + across, 1) * width, min(y + down, 1) * height), label, score)
        for (x, y, across, down), label, score in boxes
    ]
    pipeline, time, before, ended = pipeline_of(lambda _: Gate(16, every=3), "track"), 0.0, set(), set()
    for _ in range(25):
        time += random.choice([0, 0.03, 0.5, 0.5, 2, 1000])
        offered = [detection for detection in pool if random.random() < 0.8]
        scene = show(pipeline, time, offered, frame).scene
        if not scene.skipped:
            strong = sorted(detection.box for detection in offered if detection.score >= 0.4)
        assert sorted(sighting.box for sighting in scene.sightings if not sighting.held) == strong
        for sighting in scene.sightings:
            assert sighting.score >= 0.4
            assert 0 <= sighting.box[0] < sighting.box[2] <= width
            assert 0 <= sighting.box[1] < sighting.box[3] <= height
        seen = sorted(sighting.track.id for sighting in scene.sightings if sighting.track)
        assert seen == [track.id for track in scene.tracks if track.last_seen == time]
        ended |= before - ids([scene])
        before = ids([scene])
        assert not before & ended
