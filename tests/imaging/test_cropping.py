"""Crops, channels and thumbnails show what the scaler shows, in every format and orientation."""

from dataclasses import replace

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightd.core.records import PIXEL_FORMATS, Frame, FrameFormat
from sightd.imaging.channels import channels_of
from sightd.imaging.cropping import crop_frame
from sightd.imaging.frames import frame_from_av, is_yuv
from sightd.imaging.scaler import Scaler
from sightd.imaging.thumbnail import MAX_CELLS, THUMBNAIL_GAIN, thumbnail

ORIENTATIONS = [(turns, mirrored) for turns in range(4) for mirrored in (False, True)]
every_format = pytest.mark.parametrize("pixels", PIXEL_FORMATS)


def ramps(pixels, width, height, turns, mirrored):
    """Makes a picture that differs in every channel and corner, and is so smooth that interpolation hardly matters."""
    y, x = np.mgrid[:height, :width] / max(width, height)
    rgb = np.dstack([40 + 170 * x, 40 + 170 * y, 210 - 85 * (x + y)]).astype(np.uint8)
    frame = frame_from_av(av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=pixels))
    return Frame(replace(frame.format, quarter_turns=turns, mirrored=mirrored, full_range=True), frame.planes)


def shown(frame, pixels="rgb24", size=None):
    return Scaler().scale(frame, size or frame.format.upright_size, pixels).astype(int)


def expected_channels(frame, size=None):
    rgb = shown(frame, size=size).transpose(2, 0, 1)
    if not is_yuv(frame.format.pixels):
        return rgb[:1] if frame.format.pixels == "gray" else rgb
    luma = np.tensordot([0.299, 0.587, 0.114], rgb, 1)
    return np.array([luma, 128 + (rgb[2] - luma) / 1.772, 128 + (rgb[0] - luma) / 1.402])


@every_format
@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.sampled_from([(64, 48), (61, 47)]), *[st.integers(0, 22)] * 2, *[st.integers(2, 24)] * 2)
def test_a_crop_is_that_part_of_the_picture(pixels, size, left, top, width, height):
    for orientation in ORIENTATIONS:
        layout = FrameFormat(pixels, *size, "bt601", True, *orientation)
        random = np.random.default_rng(0)
        frame = Frame(layout, tuple(random.integers(256, size=shape, dtype=np.uint8) for shape in layout.plane_shapes))
        part, (x0, y0, x1, y1) = crop_frame(frame, (left, top, left + width, top + height))
        assert (x1 - x0, y1 - y0) == part.format.upright_size == (width, height)
        assert max(abs(x0 - left), abs(y0 - top)) <= 1
        assert np.array_equal(channels_of(part)[0], channels_of(frame)[0][y0:y1, x0:x1])


@every_format
def test_crops_and_channels_agree_with_the_scaler(pixels):
    for orientation in ORIENTATIONS:
        frame = ramps(pixels, 96, 64, *orientation)
        part, (x0, y0, x1, y1) = crop_frame(frame, (13, 22, 44, 60))
        assert np.abs(shown(part) - shown(frame)[y0:y1, x0:x1]).max() <= 4
        for channel, expected in zip(channels_of(frame), expected_channels(frame), strict=True):
            down, across = np.array(expected.shape) // channel.shape
            assert np.abs(channel - expected[::down, ::across]).max() <= 3


@every_format
def test_a_thumbnail_agrees_with_the_scaler(pixels):
    for orientation in ORIENTATIONS:
        frame = ramps(pixels, 128, 96, *orientation)
        found = thumbnail(frame) / THUMBNAIL_GAIN
        grey, *others = expected_channels(frame, found.shape[:0:-1])
        if others and not is_yuv(pixels):
            expected = [others[0], (others[1] - others[0]) / 2, (grey - others[0]) / 2]
        else:
            expected = [grey, *(chroma - 128 for chroma in others)]
        assert np.abs(found - expected).max() <= 3


@every_format
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (3, 3), (8192, 1), (3, 8192), (8192, 3), (641, 479), (8192, 8192)])
def test_a_thumbnail_is_small_and_never_empty(pixels, size):
    layout = FrameFormat(pixels, *size)
    planes = thumbnail(Frame(layout, tuple(np.broadcast_to(np.uint8(128), shape) for shape in layout.plane_shapes)))
    assert 0 < planes[0].size <= MAX_CELLS
    assert (planes[0] == 128 * THUMBNAIL_GAIN).all()
    assert not planes[1:].any()
