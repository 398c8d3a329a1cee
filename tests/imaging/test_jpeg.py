import io
import random
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from sightd.core.records import PIXEL_FORMATS, Frame
from sightd.imaging.frames import frame_from_av, frame_from_rgb
from sightd.imaging.jpeg import Picture, crop_to_object, encode_picture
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


def test_a_crop_holds_the_whole_object_wherever_it_is_and_an_old_file_is_shown_whole():
    rng = random.Random(0)
    for _ in range(20):
        size = width, height = rng.randrange(200, 900), rng.randrange(200, 900)
        (left, right), (top, bottom) = (sorted(rng.sample(range(0, side + 1, 25), 2)) for side in size)
        image, file = Image.new("RGB", size), io.BytesIO()
        image.paste("white", (left, top, right, bottom))
        image.save(file, "JPEG")
        picture = Picture(file.getvalue(), size, (left / width, top / height, right / width, bottom / height))
        crop = Image.open(io.BytesIO(crop_to_object(picture.render_file(900, draw_box=False), 100)))
        x0, y0, x1, y1 = crop.convert("L").point(lambda level: level > 128).getbbox()
        scale = max(x1 - x0, y1 - y0) / max(right - left, bottom - top)
        assert (x1 - x0, y1 - y0) == pytest.approx((scale * (right - left), scale * (bottom - top)), abs=2)
        assert max(x1 - x0, y1 - y0) >= min(0.75 * max(crop.size), 24)
    whole = Image.open(io.BytesIO(crop_to_object(picture.jpeg, 100)))
    assert whole.size == pytest.approx([100 * side / max(size) for side in size], abs=1)
