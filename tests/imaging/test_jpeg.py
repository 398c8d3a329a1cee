import io
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from sightd.core.records import PIXEL_FORMATS, Frame
from sightd.imaging.frames import frame_from_av, frame_from_rgb
from sightd.imaging.jpeg import Picture, encode_picture
from sightd.imaging.scaler import Scaler


def waves(pixels, width, height, **layout):
    y, x = np.mgrid[:height, :width]
    rgb = np.stack([40 + 170 * x / width, 40 + 170 * y / height, 128 + 90 * np.sin(4 * x / width + y / height)], 2)
    frame = frame_from_av(av.VideoFrame.from_ndarray(rgb.astype(np.uint8), "rgb24").reformat(format=pixels))
    return Frame(replace(frame.format, **layout), frame.planes)


def opened(jpeg):
    return Image.open(io.BytesIO(jpeg))


@pytest.mark.parametrize("pixels", sorted(PIXEL_FORMATS))
def test_a_picture_shows_its_frame_upright(pixels):
    for turns, mirrored in ((0, False), (1, True), (2, True), (3, False)):
        frame = waves(pixels, 401, 299, quarter_turns=turns, mirrored=mirrored)
        stored = Scaler().scale(waves(pixels, 401, 299), (80, 60))
        upright = np.rot90(stored[:, ::-1] if mirrored else stored, turns)
        picture = encode_picture(frame, 80, Scaler())
        assert opened(picture.jpeg).size == picture.size == ((60, 80) if turns % 2 else (80, 60))
        assert np.abs(np.asarray(opened(picture.jpeg)).astype(int) - upright).mean() < 3, (turns, mirrored)


@pytest.mark.parametrize("size", [(1, 1), (2, 1), (1, 700), (701, 3)])
@pytest.mark.parametrize("pixels", ["gray", "nv12", "yuyv422", "bgr0"])
def test_the_smallest_and_thinnest_frames_make_a_jpeg(pixels, size):
    picture = replace(encode_picture(waves(pixels, *size), 128, Scaler()), box=(0, 0, 1, 1))
    assert max(opened(picture.render(64)).size) == min(64, max(size))


def test_the_box_lies_around_the_object_and_only_where_it_is_asked_for():
    plain = encode_picture(frame_from_rgb(np.zeros((100, 200, 3), np.uint8)), 200, Scaler())
    picture = Picture(plain.jpeg, plain.size, box=(0.25, 0.2, 0.5, 0.8))
    drawn = opened(picture.render(200)).convert("L").point(lambda level: level > 100)
    assert drawn.getbbox() == (48, 18, 103, 83)
    assert drawn.crop((50, 20, 100, 80)).getbbox() is None
    assert picture.render(200, draw_box=False) == plain.jpeg
