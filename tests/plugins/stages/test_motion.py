"""The motion gate, on pictures whose truth is known."""

import functools
import itertools

import numpy as np
import pytest
from PIL import Image

from sightd.core.records import PIXEL_FORMATS, Frame, FrameFormat
from sightd.imaging.frames import frame_from_rgb
from tests.support import toy
from tests.support.stages.pipeline import found, pipeline_of, show

NOISE = np.random.default_rng(0).standard_normal(400_000, np.float32)


@functools.cache
def yard(size=(192, 108)):
    """Patches of many tones and colours, some of them clipped."""
    random = np.random.default_rng(1)
    patches = np.clip(random.integers(20, 280, (9, 16, 1)) + random.integers(-25, 25, (9, 16, 3)), 0, 255)
    return np.asarray(Image.fromarray(patches.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR))


def with_box(rgb, box, colour=(10, 10, 10)):
    rgb = rgb.copy()
    rgb[box[1] : box[3], box[0] : box[2]] = colour
    return rgb


def watch(pictures, rate=5, noise=0, **options):
    pipeline, random, scenes = pipeline_of(("motion", options)), np.random.default_rng(2), []
    for number, rgb in enumerate(pictures):
        if np.any(noise):
            rgb = rgb + noise * NOISE[random.integers(200_000) :][: rgb.size].reshape(rgb.shape)
        frame = frame_from_rgb(rgb if rgb.dtype == np.uint8 else rgb.clip(0, 255).round().astype(np.uint8))
        scenes.append(show(pipeline, number / rate, frame=frame).scene)
    return scenes


def covers(scene, x, y):
    return any(x0 <= x <= x1 and y0 <= y <= y1 for x0, y0, x1, y1 in scene.motion)


@pytest.mark.parametrize(("noise", "rate"), [(0, 2), (3, 30), (10, 2), (20, 10)])
def test_a_still_noisy_scene_is_skipped(noise, rate):
    scenes = watch([yard()] * 60, rate, noise)
    assert sum(scene.skipped for scene in scenes) >= 54
    assert not any(scene.motion for scene in scenes)


def test_noise_in_one_part_of_the_picture_is_learnt():
    noise = with_box(np.zeros((108, 192, 1), np.float32), (0, 0, 70, 108), 5)
    assert sum(scene.skipped for scene in watch([yard()] * 80, noise=noise)[20:]) >= 54


@pytest.mark.parametrize("rate", [2, 10])
def test_the_detector_runs_periodically_and_the_gate_says_why(rate):
    scenes = watch([yard()] * (4 * rate + 1), rate, look_every=2)
    assert [scene.time for scene in scenes if not scene.skipped] == [0, 2, 4]
    assert "look_every is 2 s" in scenes[-1].remarks[0].reason
    assert "changed by 4.5 levels" in scenes[-2].remarks[0].reason


def test_a_distant_person_in_a_large_frame_is_motion():
    still = np.full((1440, 2560, 3), 110, np.uint8)
    places = [(1003, 500), (77, 1301), (2200, 9)]
    scenes = watch([still] * 2 + [with_box(still, (x, y, x + 16, y + 44), (70, 70, 70)) for x, y in places], rate=2)
    for scene, (x, y) in zip(scenes[2:], places, strict=True):
        assert len(scene.motion) == 1
        assert covers(scene, x + 8, y + 22)


def test_a_block_that_an_encoder_redraws_is_looked_at_but_not_lingered_on():
    still = np.full((360, 640, 3), 110, np.uint8)
    scenes = watch([still] * 20 + [with_box(still, (300, 200, 310, 210), 124)] * 6 + [still] * 20, 30)
    assert [number for number, scene in enumerate(scenes) if not scene.skipped] == [0, 20, 26]
    assert covers(scenes[20], 305, 205)


def watch_a_slow_speck(grey):
    """It is 10 pixels wide, and moves by as much each second."""
    still = np.full((360, 640, 3), 110, np.uint8)
    walk = [with_box(still, (300 + step // 3, 200, 310 + step // 3, 210), grey) for step in range(90)]
    return watch([still] * 20 + walk + walk[-1:] * 20, 30)[20:]


def test_a_slow_speck_is_soon_watched_without_a_break():
    assert all(scene.motion for scene in watch_a_slow_speck(150)[15:])


def test_a_barely_visible_speck_is_noticed_as_it_moves_on():
    assert [number // 30 for number, scene in enumerate(watch_a_slow_speck(124)) if scene.motion] == [0, 1, 2]


def test_someone_who_creeps_is_motion_at_a_high_frame_rate():
    still = np.full((108, 192, 3), 110, np.float32)
    scenes = watch([still] * 20 + [with_box(still, (50, 40, 60, 70), 110 + n / 2) for n in range(60)], 30, noise=2)
    assert all(covers(scene, 55, 55) for scene in scenes[-20:])


def test_a_large_object_is_motion_and_not_light():
    scenes = watch([yard()] * 5 + [with_box(yard(), (left, 0, left + 60, 108)) for left in (0, 20, 40)], noise=3)
    assert all(covers(scene, 50, 50) and not covers(scene, 150, 50) for scene in scenes[5:])


def test_a_change_of_colour_alone_is_motion():
    layout, pipeline = FrameFormat("yuv420p", 192, 108), pipeline_of("motion")
    luma, plain = np.full((108, 192), 100, np.uint8), np.full((54, 96), 128, np.uint8)
    for time, red in enumerate([plain, plain, with_box(plain, (10, 10, 20, 20), 150)]):
        scene = show(pipeline, time, frame=Frame(layout, (luma, plain, red))).scene
    assert covers(scene, 30, 30)


def infrared(rgb, amount):
    return rgb + amount * (rgb @ np.array([0.8, 0.1, 0.1], np.float32)[:, None] - rgb)


LIGHTS = {
    "brighter": lambda rgb, amount: rgb * (1 + amount),
    "darker": lambda rgb, amount: rgb * (1 - 0.7 * amount),
    "offset": lambda rgb, amount: rgb + 60 * amount,
    "gamma": lambda rgb, amount: 255 * (rgb / 255) ** (1 - 0.5 * amount),
    "contrast": lambda rgb, amount: 128 + (rgb - 128) * (1 + 0.5 * amount),
    "glare fades": lambda rgb, amount: rgb * (1.5 - 0.5 * amount),
    "warmer": lambda rgb, amount: rgb * (1 + amount * np.array([0.2, 0, -0.2], np.float32)),
}
COURSES = {
    "sudden": [1] * 3,
    "slight": [0.1] * 3,
    "moderate": [0.25] * 3,
    "slow": np.linspace(0, 1, 30).tolist(),
    "flicker": [0.15, 0, 0.05, 0.2, 0],
}


@pytest.mark.parametrize("course", COURSES)
@pytest.mark.parametrize("light", LIGHTS)
def test_a_change_of_light_is_not_motion(light, course):
    pictures = [LIGHTS[light](yard().astype(np.float32), amount) for amount in [0, 0, *COURSES[course]]]
    assert not any(scene.motion for scene in watch(pictures, rate=2, noise=2))


def test_a_switch_to_infrared_earns_one_look_and_motion_is_seen_after_it():
    night = infrared(yard(), 1)
    scenes = watch([yard()] * 4 + [night] * 3 + [with_box(night, (90, 40, 100, 70)), yard(), yard()])
    assert [scene.skipped for scene in scenes[3:8]] == [True, False, True, True, False]
    assert [number for number, scene in enumerate(scenes) if scene.motion] == [7]


def test_someone_is_seen_in_flickering_light():
    walk = [with_box(yard(), (left, 40, left + 10, 70)) * (1 + left % 20 / 200) for left in range(20, 100, 10)]
    assert all(covers(scene, 25 + 10 * number, 55) for number, scene in enumerate(watch([yard()] * 4 + walk)[4:]))


def test_the_first_frames_are_looked_at_but_are_not_motion():
    scenes = watch([with_box(yard(), (0, 0, 192, bottom), (0, 130, 0)) for bottom in (50, 30, 0, 0, 0)])
    assert [scene.skipped for scene in scenes] == [False, False, False, True, True]
    assert not any(scene.motion for scene in scenes)


@pytest.mark.parametrize("rate", [2, 10])
def test_whoever_stays_joins_the_background_by_the_clock(rate):
    scenes = watch([yard()] * rate + [with_box(yard(), (90, 40, 100, 70))] * 5 * rate, rate, linger=1.5)
    assert max(scene.time for scene in scenes if scene.motion) == pytest.approx(3, abs=0.2)
    assert max(scene.time for scene in scenes if not scene.skipped) == pytest.approx(4.25, abs=0.3)


def test_a_slight_change_joins_the_background_while_frames_are_skipped():
    still = np.full((360, 640, 3), 110, np.uint8)
    scenes = watch([still] * 10 + [with_box(still, (300, 200, 315, 240))] * 55)
    assert [(scene.time, bool(scene.motion)) for scene in scenes if not scene.skipped] == [
        (0, False),
        (2, True),
        (12, False),
    ]


def test_at_a_low_rate_the_frame_after_motion_is_looked_at_and_says_so():
    scenes = watch([yard()] * 2 + [with_box(yard(), (90, 40, 120, 70)), yard()], rate=0.5)
    assert scenes[-1].remarks[0].reason == "the frame before had motion"


def test_a_skipped_frame_repeats_who_was_there():
    pipeline = pipeline_of("motion")
    show(pipeline, 0, [found((10, 10, 50, 90))])
    scene = show(pipeline, 5).scene
    assert scene.skipped
    assert [sighting.box for sighting in scene.sightings] == [(10, 10, 50, 90)]


@pytest.mark.parametrize(
    "pictures",
    [
        [*map(toy.scene, toy.LABELS), np.zeros((128, 256, 3), np.uint8)],
        [yard(), yard()[::-1].copy()],
        [np.full((9, 9, 3), level, np.uint8) for level in (0, 255, 100)],
    ],
)
def test_every_visible_change_is_looked_at(pictures):
    assert not any(scene.skipped for scene in watch(itertools.islice(itertools.cycle(pictures), 40), 30, linger=0))


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({}, True),
        ({"masks": (((0.4, 0.2), (0.7, 0.2), (0.7, 0.8), (0.4, 0.8)),)}, False),
        ({"masks": (((0, 0), (0.3, 0), (0, 1)),)}, True),
        ({"masks": (((0, 0), (1, 0), (1, 1), (0, 1)),)}, False),
        ({"min_area": 0.03}, False),
        ({"sensitivity": 0.0}, False),
    ],
)
def test_options(options, seen):
    still = np.full((108, 192, 3), 110, np.uint8)
    scene = watch([still] * 4 + [with_box(still, (90, 40, 100, 70), 121)], **options)[-1]
    assert (covers(scene, 95, 55), scene.skipped) == (seen, not seen)


def test_a_look_that_another_stage_asks_for_becomes_the_last_look():
    class Curious:
        def process(self, scene):
            scene.look_again = scene.time == 1

    pipeline = pipeline_of(("motion", {"look_every": 3}), lambda rules: Curious())
    assert [time for time in range(7) if not show(pipeline, time).scene.skipped] == [0, 2, 5]


@pytest.mark.parametrize("pixels", PIXEL_FORMATS)
def test_any_frames_at_any_times_give_boxes_within_the_frame(pixels):
    random = np.random.default_rng(3)
    for turns, size in enumerate([(1, 1), (2, 301), (7, 5), (131, 77)]):
        layout, pipeline = FrameFormat(pixels, *size, quarter_turns=turns, mirrored=turns > 1), pipeline_of("motion")
        for time, fill in zip([0, 0, 1, 1, 2, 1e7], [0, 1, 0, 0.02, 0.5, 0], strict=True):
            planes = tuple((random.random(shape) < fill) * np.uint8(255) for shape in layout.plane_shapes)
            scene = show(pipeline, time, frame=Frame(layout, planes)).scene
            assert len(scene.remarks) == 1
            assert all(
                0 <= x0 < x1 <= scene.size[0] and 0 <= y0 < y1 <= scene.size[1] for x0, y0, x1, y1 in scene.motion
            )
