import numpy as np
import pytest

from sightd.core.records import Frame, FrameFormat
from sightd.daemon.cameras.freeze import FreezeDetector
from sightd.imaging.frames import frame_from_rgb
from tests.support.toy import scene

RED, BLUE = frame_from_rgb(scene("red")), frame_from_rgb(scene("blue"))


def verdicts(frames, seconds=10, *, was_frozen=False):
    """One frame a second."""
    watch = FreezeDetector(seconds, was_frozen=was_frozen)
    return [watch.judge(frame, now) for now, frame in enumerate(frames)]


def even(pixels, *planes):
    layout = FrameFormat(pixels, 64, 48)
    return Frame(
        layout,
        tuple(np.resize(np.uint8(group), shape) for group, shape in zip(planes, layout.plane_shapes, strict=True)),
    )


def test_only_an_unbroken_run_of_one_picture_is_frozen():
    assert verdicts([RED] * 12) == ["live"] * 11 + ["frozen"]
    assert set(verdicts(([RED] * 9 + [BLUE]) * 3)) == {"live"}
    assert set(verdicts([RED] * 30, seconds=0)) == {"live"}


@pytest.mark.parametrize("plane", [0, 2])
def test_one_byte_that_changes_between_the_sampled_rows_is_life(plane):
    frames = [even("yuv420p", [0, 200], [128], [128]) for _ in range(30)]
    for count, frame in enumerate(frames):
        frame.planes[plane][1, 5] = count
    assert set(verdicts(frames)) == {"live"}


@pytest.mark.parametrize(
    ("frame", "verdict"),
    [
        (even("yuv420p", [16, 17], [128], [127]), "blank"),
        (even("nv12", [16], [128, 128]), "blank"),
        (even("yuyv422", [16, 128, 16, 128]), "blank"),
        (even("uyvy422", [128, 235, 128, 235]), "blank"),
        (even("rgb0", [0, 0, 0, 255]), "blank"),
        (even("gray", [3]), "blank"),
        (even("yuv420p", [0], [0], [0]), "frozen"),
        (even("rgb24", [0, 0, 255]), "frozen"),
        (even("gray", [0, 90]), "frozen"),
    ],
)
def test_darkness_is_not_frozen_but_an_unwritten_buffer_or_a_blue_screen_is(frame, verdict):
    assert verdicts([frame] * 12)[-1] == verdict


def test_a_reopened_camera_has_to_move_or_go_dark_after_it_has_settled():
    black = even("gray", [0])
    assert verdicts([black] + [RED] * 11, was_frozen=True) == ["doubtful"] * 11 + ["frozen"]
    assert verdicts([RED] * 3 + [BLUE] * 2, was_frozen=True) == ["doubtful"] * 3 + ["live"] * 2
    assert verdicts([black] * 3, was_frozen=True) == ["doubtful", "doubtful", "live"]
