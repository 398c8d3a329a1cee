"""A camera's YUV frames at a network's size, against float64."""

import numpy as np
import pytest

from sightd.core.records import Frame, FrameFormat
from sightd.imaging.scaler import Scaler

FORMATS = ("yuv420p", "nv12", "yuyv422")
SIZES = ((416, 416), (416, 256), (640, 360))
RED_AND_BLUE_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}


def frame_of(pixels, y, u, v, **tags):
    """Makes a frame from 4:2:0 planes."""
    y, u, v = (np.rint(plane).astype(np.uint8) for plane in (y, u, v))
    pairs = np.dstack([u, v]).reshape(len(u), -1)
    packed = (np.dstack([y, pairs.repeat(2, 0)]).reshape(len(y), -1),)
    planes = {"yuv420p": (y, u, v), "nv12": (y, pairs), "yuyv422": packed}[pixels]
    return Frame(FrameFormat(pixels, *y.shape[::-1], **tags), planes)


def grey_frame(pixels, y):
    neutral = np.full((len(y) // 2, y.shape[1] // 2), 128)
    return frame_of(pixels, y, neutral, neutral)


def waves(size, across, down, height):
    """The same smooth picture at any size."""
    x, y = ((np.arange(side) + 0.5) / side for side in size)
    return 128 + height / 2 * (np.sin(across * x) + np.sin(down * y)[:, None])


@pytest.mark.parametrize("pixels", FORMATS)
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(("size", "matrix"), list(zip(SIZES, RED_AND_BLUE_WEIGHTS, strict=True)))
def test_colours_are_the_matrixs_everywhere(pixels, size, matrix, full_range):
    shapes = (31, 17, 110), (23, 13, 90), (11, 29, 90)
    planes = [waves(side, *shape) for side, shape in zip([(1920, 1080), (960, 540), (960, 540)], shapes, strict=True)]
    picture = Scaler().scale(frame_of(pixels, *planes, matrix=matrix, full_range=full_range), size)

    y, u, v = (waves(size, *shape) - zero for shape, zero in zip(shapes, (0, 128, 128), strict=True))
    if not full_range:
        y, u, v = (y - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
    of_red, of_blue = RED_AND_BLUE_WEIGHTS[matrix]
    red, blue = y + 2 * (1 - of_red) * v, y + 2 * (1 - of_blue) * u
    green = (y - of_red * red - of_blue * blue) / (1 - of_red - of_blue)
    error = picture - np.dstack([red, green, blue]).clip(0, 255)
    # The planes are rounded as they are stored and again once shrunk, and blue takes U's error twice over.
    assert np.abs(error).max() < 4
    assert np.abs(error).mean() < 0.5
    assert np.abs(error.mean((0, 1))).max() < 0.1


@pytest.mark.parametrize("pixels", FORMATS)
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("axis", [0, 1], ids=["level", "upright"])
def test_a_line_of_one_pixel_keeps_its_light_and_its_place_wherever_it_falls(pixels, size, axis):
    y, spacing = np.zeros((1080, 1920)), 37
    lines = np.arange(spacing, y.shape[axis] - spacing, spacing)
    y.swapaxes(0, axis)[lines] = 255
    profile = Scaler().scale(grey_frame(pixels, y), size).mean((1 - axis, 2))
    shrink = y.shape[axis] / len(profile)
    centres = np.arange(len(profile)) + 0.5
    for place in (lines + 0.5) / shrink:
        near = np.abs(centres - place) < 3
        assert profile[near].sum() == pytest.approx(255 / shrink, rel=0.05)
        assert np.average(centres[near], weights=profile[near]) == pytest.approx(place, abs=0.5)


@pytest.mark.parametrize("pixels", FORMATS)
@pytest.mark.parametrize("size", SIZES)
def test_a_chequerboard_too_fine_to_show_turns_grey(pixels, size):
    board = 255 * (np.add.outer(np.arange(1080), np.arange(1920)) % 2)
    assert np.abs(Scaler().scale(grey_frame(pixels, board), size) - 127.5).max() < 16


@pytest.mark.parametrize("pixels", FORMATS)
def test_a_small_frame_is_enlarged_smoothly(pixels):
    ramp = np.tile(np.arange(16) * 16, (8, 1))
    row = Scaler().scale(grey_frame(pixels, ramp), (128, 64))[32, 8:-8, 1]
    np.testing.assert_allclose(row, 16 * ((np.arange(8, 120) + 0.5) / 8 - 0.5), atol=1)


@pytest.mark.parametrize("pixels", FORMATS)
@pytest.mark.parametrize("frame", [(2, 2), (20000, 4), (4, 20000), (2028, 1520)])
def test_white_stays_white_at_extreme_ratios(pixels, frame):
    white = grey_frame(pixels, np.full(frame[::-1], 255, np.uint8))
    for size in (416, 416), (416, 1), (32, 32):
        assert (Scaler().scale(white, size) == 255).all()
