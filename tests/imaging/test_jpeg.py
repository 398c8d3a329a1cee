import io
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from sightd.core.records import PIXEL_FORMATS, Frame
from sightd.imaging.frames import frame_from_av, frame_from_rgb
from sightd.imaging.jpeg import copy_frame, draw_box, to_image, to_jpeg
from sightd.imaging.scaler import Scaler


def waves(pixels, width, height, **layout):
    y, x = np.mgrid[:height, :width]
    rgb = np.stack([40 + 170 * x / width, 40 + 170 * y / height, 128 + 90 * np.sin(4 * x / width + y / height)], 2)
    frame = frame_from_av(av.VideoFrame.from_ndarray(rgb.astype(np.uint8), "rgb24").reformat(format=pixels))
    return Frame(replace(frame.format, **layout), frame.planes)


def difference(image, frame):
    return np.abs(np.asarray(image).astype(int) - Scaler().scale(frame, image.size))


@pytest.mark.parametrize("pixels", sorted(PIXEL_FORMATS))
def test_it_agrees_with_ffmpeg_in_every_matrix_and_range(pixels):
    for matrix in ("bt601", "bt709", "bt2020"):
        for full_range in (False, True):
            frame = waves(pixels, 131, 97, matrix=matrix, full_range=full_range)
            image = to_image(copy_frame(frame, 1280), 1280)
            assert image.size == (131, 97)
            assert difference(image, frame).mean() < 1.2, (matrix, full_range)


@pytest.mark.parametrize("pixels", sorted(PIXEL_FORMATS))
def test_a_thinned_copy_shows_the_same_in_every_orientation(pixels):
    stored = waves(pixels, 401, 299)
    for turns in range(4):
        for mirrored in (False, True):
            frame = Frame(replace(stored.format, quarter_turns=turns, mirrored=mirrored), stored.planes)
            copy = copy_frame(frame, 80)
            assert sum(plane.nbytes for plane in copy.planes) < sum(plane.nbytes for plane in frame.planes) / 8
            assert [plane.shape for plane in copy.planes] == copy.format.plane_shapes
            image = to_image(copy, 80)
            assert image.size == ((60, 80) if turns % 2 else (80, 60))
            assert difference(image, frame).mean() < 2, (turns, mirrored)


@pytest.mark.parametrize("size", [(1, 1), (2, 1), (1, 700), (701, 3)])
@pytest.mark.parametrize("pixels", ["gray", "nv12", "yuyv422", "bgr0"])
def test_the_smallest_and_thinnest_frames_make_a_jpeg(pixels, size):
    frame = waves(pixels, *size)
    copy = copy_frame(frame, 64)
    assert not any(np.shares_memory(ours, theirs) for ours in copy.planes for theirs in frame.planes)
    jpeg = to_jpeg(draw_box(to_image(copy, 64), (0, 0, 1, 1)))
    assert max(Image.open(io.BytesIO(jpeg)).size) == min(64, max(size))


def test_the_box_lies_around_the_object_on_a_copy():
    plain = to_image(frame_from_rgb(np.zeros((100, 200, 3), np.uint8)), 200)
    drawn = draw_box(plain, (0.25, 0.2, 0.5, 0.8))
    assert plain.getbbox() is None
    assert drawn.getbbox() == (48, 18, 103, 83)
    assert drawn.crop((50, 20, 100, 80)).getbbox() is None
