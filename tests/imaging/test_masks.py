"""Blur, morphology, regions and polygons, against OpenCV."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightd.imaging.blur import BLUR_GAIN, blur
from sightd.imaging.morphology import dilate, erode, polygon_mask
from sightd.imaging.regions import connected_regions

cv2 = pytest.importorskip("cv2")
quick = settings(max_examples=60, derandomize=True, deadline=None)
shapes, seeds = st.tuples(st.integers(1, 50), st.integers(1, 50)), st.integers(0, 1000)
masks = st.builds(
    lambda shape, seed, fill: np.random.default_rng(seed).random(shape) < fill, shapes, seeds, st.floats(0, 1)
)


@quick
@given(shapes, seeds)
def test_blur(shape, seed):
    planes = np.random.default_rng(seed).choice(np.array([-512, 0, 7, 1020], np.int16), (3, *shape))
    expected = [
        cv2.GaussianBlur(plane.astype(np.float32), (3, 3), 0, borderType=cv2.BORDER_REPLICATE) for plane in planes
    ]
    assert np.array_equal(blur(planes) / BLUR_GAIN, expected)


@quick
@given(masks)
def test_erode_and_dilate(mask):
    square = np.ones((2, 2), np.uint8)
    assert np.array_equal(erode(mask), cv2.erode(mask.astype(np.uint8), square, anchor=(0, 0)))
    assert np.array_equal(dilate(mask), cv2.dilate(mask.astype(np.uint8), square, anchor=(1, 1)))


@quick
@given(masks)
def test_regions(mask):
    expected = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=8)[2][1:].tolist()
    found = [[x0, y0, x1 - x0, y1 - y0, area] for (x0, y0, x1, y1), area in zip(*connected_regions(mask), strict=True)]
    assert sorted(found) == sorted(expected)


@pytest.mark.parametrize("seed", range(10))
def test_polygons(seed):
    polygons = np.random.default_rng(seed).random((2, 5, 2), np.float32)
    expected = [
        [
            any(cv2.pointPolygonTest(polygon, ((x + 0.5) / 23, (y + 0.5) / 17), False) > 0 for polygon in polygons)
            for x in range(23)
        ]
        for y in range(17)
    ]
    assert polygon_mask(polygons.tolist(), (23, 17)).tolist() == expected
