import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.letterbox import fit_size, place
from sightd.imaging.preprocessing import Preprocessing
from sightd.imaging.tensor import TensorMaker

SIZES = st.tuples(st.integers(1, 5000), st.integers(1, 5000))


def back(placement, box):
    return placement.to_picture(np.array([box], np.float32))[0].tolist()


def test_letterbox_padding_is_undone_on_the_right_axis():
    assert back(place((1280, 720), (416, 416), "letterbox"), (104, 149.5, 312, 266.5)) == [320, 180, 960, 540]
    assert back(place((720, 1280), (416, 416), "letterbox"), (149.5, 104, 266.5, 312)) == [180, 320, 540, 960]
    assert back(place((1280, 720), (416, 416), "letterbox-topleft"), (104, 58.5, 312, 175.5)) == [320, 180, 960, 540]


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "letterbox-topleft"])
@pytest.mark.parametrize("size", [(1000, 333), (333, 1000), (4055, 3039), (33, 2), (1, 1), (20000, 3), (416, 416)])
def test_the_contents_corners_map_to_the_frames(size, resize):
    placement = place(size, (416, 416), resize)
    white = frame_from_rgb(np.full((size[1], size[0], 3), 255, np.uint8))
    tensor = TensorMaker(Preprocessing(resize=resize, pad=0), placement).make(white)
    assert set(np.unique(tensor)) <= {0, 1}
    rows, columns = np.nonzero(tensor[0])
    corners = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert back(placement, corners) == [0, 0, *size]
    assert corners == (
        placement.left,
        placement.top,
        placement.left + placement.width,
        placement.top + placement.height,
    )


@settings(derandomize=True, database=None, deadline=None)
@given(SIZES, SIZES)
def test_a_letterbox_stays_on_its_canvas_and_fills_one_side(picture, canvas):
    placed = place(picture, canvas, "letterbox")
    assert 0 <= placed.left < placed.left + placed.width <= canvas[0]
    assert 0 <= placed.top < placed.top + placed.height <= canvas[1]
    assert placed.width == canvas[0] or placed.height == canvas[1]


@pytest.mark.parametrize(
    ("picture", "size"),
    [((1920, 1080), (416, 256)), ((640, 480), (416, 320)), ((720, 1280), (256, 416)), ((900, 2), (416, 32))],
)
def test_the_size_that_fits_a_camera(picture, size):
    assert fit_size(picture, 416, (32, 32)) == size


def test_colour_order_mean_and_scale_apply_to_the_padding_too():
    preprocessing = Preprocessing("bgr", mean=(1, 2, 3), scale=(1, 10, 100), resize="letterbox", pad=5)
    frame = frame_from_rgb(np.full((4, 8, 3), (30, 20, 10), np.uint8))
    tensor = TensorMaker(preprocessing, place((8, 4), (8, 8), "letterbox")).make(frame)
    assert tensor[:, 4, 4].tolist() == [9, 180, 2700]
    assert tensor[:, 0, 0].tolist() == [4, 30, 200]


@pytest.mark.parametrize("mean", [(0,), (127.5,), (0, 117, 123)])
@pytest.mark.parametrize("scale", [(1,), (1 / 255,), (1, 0.017, 0.018)])
def test_every_kind_of_mean_and_scale_is_exact_on_every_frame(mean, scale):
    maker = TensorMaker(Preprocessing(mean=mean, scale=scale), place((9, 5), (9, 5), "stretch"))
    for rgb in np.random.default_rng(0).integers(0, 256, (2, 5, 9, 3), np.uint8):
        expected = (rgb - np.array(mean, np.float32)) * np.array(scale, np.float32)
        np.testing.assert_array_equal(maker.make(frame_from_rgb(rgb)), expected.transpose(2, 0, 1))
