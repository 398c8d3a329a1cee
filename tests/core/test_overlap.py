import numpy as np
import pytest

from sightd.core.overlap import iou, ious, overlaps_among, shares, table

SIDE = 12


def random_boxes(random, count):
    corners = [sorted(random.choice(SIDE + 1, 2, replace=False).tolist()) for _ in range(2 * count)]
    return [(x0, y0, x1, y1) for (x0, x1), (y0, y1) in zip(corners[::2], corners[1::2], strict=True)]


def pixels_of(box):
    return {(x, y) for x in range(box[0], box[2]) for y in range(box[1], box[3])}


@pytest.mark.parametrize("seed", range(5))
def test_overlaps_equal_counted_pixels(seed):
    boxes = random_boxes(np.random.default_rng(seed), 9)
    pixels = [pixels_of(box) for box in boxes]
    by_union = np.array([[len(row & column) / len(row | column) for column in pixels] for row in pixels])
    by_row = np.array([[len(row & column) / len(row) for column in pixels] for row in pixels])

    np.testing.assert_allclose([[iou(row, column) for column in boxes] for row in boxes], by_union)
    np.testing.assert_allclose(ious(boxes[:4], boxes[2:]), by_union[:4, 2:])
    np.testing.assert_allclose(shares(boxes[:4], boxes[2:]), by_row[:4, 2:])
    np.testing.assert_allclose(overlaps_among(table(boxes, 4)), [by_union - np.eye(9), by_row - np.eye(9)])


def test_no_boxes_and_boxes_without_area_overlap_nothing():
    point, square = (2, 2, 2, 2), (0, 0, 4, 4)
    assert ious([], [square]).shape == (0, 1)
    assert shares([square], []).shape == (1, 0)
    assert ious([point], [point, square]).tolist() == shares([point], [point, square]).tolist() == [[0, 0]]
    assert iou(point, point) == 0
