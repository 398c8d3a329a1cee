import numpy as np
import pytest

from sightd import SightdError
from sightd.plugins.heads.suppression import suppress
from sightd.plugins.heads.yolov3 import Yolov3Head, Yolov3Options
from sightd.plugins.protocols import Blob, Candidates

ANCHORS = Yolov3Options(((10, 20, 30, 40),))


def decode(cells, threshold=0.01, channel_axis=0):
    """Two anchors and two classes on a grid of 3 rows and 4 columns."""
    grid = np.full((2, 7, 3, 4), -20, np.float32)
    for (anchor, row, column), values in cells.items():
        grid[anchor, :, row, column] = values
    blob = np.moveaxis(grid.reshape(14, 3, 4), 0, channel_axis).copy()
    return Yolov3Head(ANCHORS, [Blob("out", blob.shape, channel_axis)], (128, 96), 2).decode({"out": blob}, threshold)


@pytest.mark.parametrize("channel_axis", [0, 2])
def test_a_box_follows_its_cell_and_anchor(channel_axis):
    found = decode({(1, 2, 3): (0, np.log(3), np.log(2), 0, 9, -20, 9)}, channel_axis=channel_axis)
    assert found.boxes.tolist() == [pytest.approx([112 - 30, 88 - 20, 112 + 30, 88 + 20])]
    assert found.class_ids.tolist() == [1]


@pytest.mark.parametrize(("objectness", "logit", "score"), [(6, -3, 0.0473), (10, 10, 0.9999), (0, 0, 0.25)])
def test_the_score_is_the_product_of_two_sigmoids(objectness, logit, score):
    """ncnn's own output layer gives 0.950 for the first."""
    assert decode({(0, 0, 0): (0, 0, 0, 0, objectness, logit, -20)}).scores.tolist() == [pytest.approx(score, abs=1e-4)]


def test_a_score_at_the_threshold_is_kept():
    cell = {(0, 0, 0): (0, 0, 0, 0, 0, 40, -20)}
    assert (len(decode(cell, 0.5).scores), len(decode(cell, 0.501).scores), len(decode(cell, 1).scores)) == (1, 0, 0)


@pytest.mark.parametrize(
    ("field", "value"),
    [(0, np.nan), (1, np.inf), (2, 100), (2, -200), (3, -np.inf), (4, np.nan), (4, np.inf), (5, np.nan)],
)
def test_bad_boxes_are_dropped_and_counted(field, value):
    good, bad = [0, 0, 0, 0, 9, 9, -20], [0, 0, 0, 0, 9, 9, -20]
    bad[field] = value
    found = decode({(0, 1, 1): good, (1, 2, 2): bad})
    assert (found.boxes.tolist(), found.invalid) == ([[43, 38, 53, 58]], 1)


def test_outputs_that_do_not_fit_are_refused_with_both_shapes():
    with pytest.raises(SightdError, match=r"anchors x \(5 \+ classes\), height, width\), not out \(84, 8400\)"):
        Yolov3Head(ANCHORS, [Blob("out", (84, 8400), 0)], (640, 640), 80)
    with pytest.raises(SightdError, match=r"\(170, 13, 13\) has 170 channels.* 79 labels need 168; give 80 labels"):
        Yolov3Head(ANCHORS, [Blob("out", (170, 13, 13), 0)], (416, 416), 79)


@pytest.mark.parametrize("seed", range(10))
def test_suppression_agrees_with_opencv(seed):
    import cv2

    random = np.random.default_rng(seed)
    corners, sides = random.uniform(0, 60, (90, 2)), random.uniform(20, 50, (90, 2))
    boxes, scores, classes = (
        np.hstack([corners, corners + sides]),
        random.random(90, np.float32),
        random.integers(0, 3, 90),
    )
    expected = cv2.dnn.NMSBoxesBatched(np.hstack([corners, sides]).tolist(), scores.tolist(), classes.tolist(), 0, 0.45)
    assert suppress(Candidates(boxes.astype(np.float32), scores, classes), np.arange(90), 0.45) == list(expected)
    assert len(expected) < 90


def test_when_every_cell_fires_the_best_hundred_remain():
    grid = np.full((14, 80, 80), 3, np.float32)
    grid[[2, 3, 9, 10]] = -1
    grid[4:6, 70, 71] = 9
    found = Yolov3Head(ANCHORS, [Blob("out", grid.shape, 0)], (2560, 2560), 2).decode({"out": grid}, 0)
    kept = suppress(found, np.arange(len(found.scores)), 0.45)
    assert len(kept) == 100
    assert found.scores[kept[0]] > 0.999
