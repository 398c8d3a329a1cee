"""Every head, in every layout: a box is planted by its family's formulas, written out here number by number."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

from sightd import SightdError
from sightd.core import limits
from sightd.plugins.heads.anchors import YOLOV3_ANCHORS
from sightd.plugins.heads.fastestv2 import FASTESTV2_ANCHORS
from sightd.plugins.heads.suppression import suppress
from sightd.plugins.protocols import Blob, Candidates, LabelCountError
from sightd.plugins.registry import HEADS

CLASSES = 7
STRIDES = (8, 16, 32)
OFF = -30.0


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


def logit(value):
    return math.log(value / (1 - value))


def around(x, y, width, height):
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


class Spot(NamedTuple):
    column: int
    row: int
    stride: int
    anchor: tuple[float, float]
    size: tuple[int, int]
    t: list[float]
    """Four numbers from -1 to 1."""


def classes_of(class_id, score, off):
    return [score if index == class_id else off for index in range(CLASSES)]


def darknet(spot, class_id, reach=1.0, squared=False, squashed=False):
    x, y, w, h = spot.t
    centre = [(at + sigmoid(t) * reach - (reach - 1) / 2) * spot.stride for at, t in ((spot.column, x), (spot.row, y))]
    sides = [
        ((2 * sigmoid(t)) ** 2 if squared else math.exp(t)) * side for t, side in zip((w, h), spot.anchor, strict=True)
    ]
    row = [*spot.t, logit(0.9), *classes_of(class_id, logit(0.8), OFF)]
    return [sigmoid(value) for value in row] if squashed else row, around(*centre, *sides), 0.72


def yolov5(spot, class_id, squashed=False):
    return darknet(spot, class_id, 2, True, squashed)


def yolox(spot, class_id):
    x, y, w, h = spot.t
    box = [value * spot.stride for value in (spot.column + x, spot.row + y, math.exp(w), math.exp(h))]
    return [*spot.t, 0.9, *classes_of(class_id, 0.8, 0)], around(*box), 0.72


def decoded(spot, class_id, objectness=()):
    box = [50 + 40 * t for t in spot.t]
    return [*box, *objectness, *classes_of(class_id, 0.8, 0)], around(*box), 0.8 * math.prod(objectness)


def binned(spot, bins, offset):
    """Each distance lies between two bins, which share the probability."""
    distances, logits = [3.5 + 2.4 * t for t in spot.t], []
    for distance in distances:
        whole, part = int(distance), distance % 1
        logits += [{whole: math.log(1 - part) + 5, whole + 1: math.log(part) + 5}.get(at, OFF) for at in range(bins)]
    x, y = spot.column + offset, spot.row + offset
    left, top, right, bottom = distances
    return logits, [value * spot.stride for value in (x - left, y - top, x + right, y + bottom)]


def yolov8(spot, class_id):
    logits, box = binned(spot, 16, 0.5)
    return [*logits, *classes_of(class_id, logit(0.8), OFF)], box, 0.8


def nanodet(spot, class_id, offset=0, logits=False):
    bins, box = binned(spot, 8, offset)
    return [*(classes_of(class_id, logit(0.8), OFF) if logits else classes_of(class_id, 0.8, 0)), *bins], box, 0.8


def fastestdet(spot, class_id):
    x, y, w, h = spot.t
    centre = (spot.column + math.tanh(x)) * spot.stride, (spot.row + math.tanh(y)) * spot.stride
    box = around(*centre, sigmoid(w) * spot.size[0], sigmoid(h) * spot.size[1])
    return [0.9, *spot.t, *classes_of(class_id, 0.7, 0.3 / (CLASSES - 1))], box, 0.9**0.6 * 0.7**0.4


# Each takes an array of (anchors, rows, columns, fields) for each stride.
def grids(levels):
    return [level.transpose(0, 3, 1, 2).reshape(-1, *level.shape[1:3]) for level in levels]


def lists(levels):
    return [level.reshape(len(level), -1, level.shape[-1]) for level in levels]


def joined(levels):
    return [np.concatenate([level.reshape(-1, level.shape[-1]) for level in levels])]


def fields_first(levels):
    return [joined(levels)[0].T]


def pairs(levels):
    matrices = [rows[0] for rows in lists(levels)]
    return [matrix[:, CLASSES:] for matrix in matrices] + [matrix[:, :CLASSES] for matrix in matrices]


@dataclass(frozen=True)
class Form:
    head: str
    plant: Callable
    """Maps a spot and a class to the row that holds it, its box and its score."""
    pack: Callable
    options: dict = field(default_factory=dict)
    empty: float = 0.0
    strides: tuple[int, ...] = STRIDES
    anchors: int = 1


def anchored(head, plant, pack, empty=OFF, **options):
    return Form(head, plant, pack, {"anchors": YOLOV3_ANCHORS, **options}, empty, anchors=3)


FORMS = {
    "yolov3": anchored("yolov3", darknet, grids),
    "yolov4": anchored(
        "yolov3",
        lambda spot, row: darknet(spot, row, {8: 1.2, 16: 1.1, 32: 1.05}[spot.stride]),
        grids,
        scale_x_y=(1.05, 1.1, 1.2),
    ),
    "yolov4-csp": anchored("yolov3", lambda *args: yolov5(*args, True), grids, 0, scale_x_y=(2,), new_coords=True),
    "yolov5-grids": anchored("yolov5", yolov5, grids),
    "yolov5-lists": anchored("yolov5", yolov5, lists, anchors=YOLOV3_ANCHORS[::-1]),
    "yolov5-rank-4": anchored("yolov5", lambda *args: yolov5(*args, True), list, 0, logits=False),
    "yolov5-decoded": Form("yolov5", lambda *args: decoded(*args, [0.9]), joined, anchors=3),
    "yolov8-decoded": Form("yolov8", decoded, fields_first),
    "yolov8-raw": Form("yolov8", yolov8, joined, {"decoded": False}, OFF),
    "yolov8-raw-fields-first": Form("yolov8", yolov8, fields_first, {"decoded": False}, OFF),
    "yolov8-grids": Form("yolov8", yolov8, grids, {"decoded": False}, OFF),
    "yolox": Form("yolox", yolox, joined),
    "yolox-strides": Form("yolox", yolox, joined, {"strides": (32, 16)}, strides=(32, 16)),
    "yolox-decoded": Form("yolox", lambda *args: decoded(*args, [0.9]), joined, {"decoded": True}),
    "nanodet-plus": Form("nanodet", nanodet, joined, strides=(*STRIDES, 64)),
    "nanodet-plus-grids": Form("nanodet", lambda *args: nanodet(*args, 0, True), grids, {"logits": True}, OFF, (8, 64)),
    "nanodet": Form("nanodet", lambda *args: nanodet(*args, 0.5), pairs),
    "fastestdet": Form("fastestdet", fastestdet, grids, strides=(16,)),
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def planted(form, seed, size=None):
    """Returns the levels with one box in them, that box's row as a view, and the expected result."""
    random = np.random.default_rng(seed)
    size = size or tuple(32 * int(cells) for cells in random.choice(range(3, 10), 2, replace=False))
    level, anchor, class_id = (int(random.integers(count)) for count in (len(form.strides), form.anchors, CLASSES))
    shapes = [(form.anchors, math.ceil(size[1] / stride), math.ceil(size[0] / stride)) for stride in form.strides]
    row, column = (side - 1 if seed == 0 else int(random.integers(side)) for side in shapes[level][1:])
    sides = YOLOV3_ANCHORS[2 - level][2 * anchor :][:2]
    spot = Spot(column, row, form.strides[level], sides, size, random.uniform(-1, 1, 4).tolist())
    values, box, score = form.plant(spot, class_id)
    levels = [np.full((*shape, len(values)), form.empty, np.float32) for shape in shapes]
    levels[level][anchor, row, column] = values
    return size, levels, levels[level][anchor, row, column], (box, score, class_id)


def make(head, arrays, size, classes=CLASSES, **options):
    outputs = {f"out{index}": np.array(array, np.float32, order="C") for index, array in enumerate(arrays)}
    head_type, blobs = HEADS.load(head), [Blob(name, array.shape, 0) for name, array in outputs.items()]
    decoder = head_type(head_type.Options(**options), blobs, size, classes)
    return lambda threshold: decoder.decode(outputs, threshold)


def decode(form, levels, size, threshold=0.4, classes=CLASSES):
    return make(form.head, form.pack(levels), size, classes, **form.options)(threshold)


def test_yolo_fastestv2_shares_a_cells_classes_among_its_anchors():
    fine, coarse = np.zeros((4, 6, 15 + CLASSES), np.float32), np.zeros((2, 3, 15 + CLASSES), np.float32)
    fine[3, 4, 4:12], fine[3, 4, 12:15] = (0.25, 0.75, 0.5, 0.25, 0.5, 0.5, 0.5, 0.5), (0, 0.9, 0.6)
    coarse[1, 2, :4], coarse[1, 2, 12] = 0.5, 1
    fine[3, 4, 15 + 2], coarse[1, 2, 15 + 6] = 0.8, 0.7
    head_type, outputs = HEADS.load("fastestv2"), {"coarse": coarse, "fine": fine}
    blobs = [Blob(name, grid.shape, 2) for name, grid in outputs.items()]
    found = head_type(head_type.Options(FASTESTV2_ANCHORS), blobs, (96, 64), CLASSES).decode(outputs, 0.4)
    expected = [around(64, 64, 37.88, 51.48 / 4), around(72, 56, 55.71, 138.31), around(80, 48, 126.91, 78.23)]
    np.testing.assert_allclose(found.boxes, expected, atol=1e-3)
    assert (found.scores.tolist(), found.class_ids.tolist()) == (pytest.approx([0.72, 0.48, 0.7]), [2, 2, 6])


@every_form
def test_a_planted_box_is_found_at_any_size_and_only_above_the_threshold(form):
    for seed in range(12):
        size, levels, _, (box, score, class_id) = planted(form, seed)
        found = decode(form, levels, size, score - 1e-4)
        assert found.boxes.tolist() == [pytest.approx(box, abs=2e-3)]
        assert (found.scores.tolist(), found.class_ids.tolist()) == ([pytest.approx(score, abs=1e-5)], [class_id])
        assert (found.invalid, found.boxes.dtype, found.scores.dtype) == (0, np.float32, np.float32)
        assert decode(form, levels, size, score + 1e-4).boxes.shape == (0, 4)


@every_form
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_box_with_any_number_that_is_not_finite_is_dropped_and_counted(form, value):
    size, levels, row, _ = planted(form, 1, (96, 64))
    for index, sound in enumerate(row.copy()):
        row[index] = value
        found = decode(form, levels, size)
        assert (len(found.scores), found.invalid) == (0, 1), index
        row[index] = sound


@pytest.mark.parametrize(
    ("name", "fields", "value"),
    [("yolov8-decoded", 2, 0), ("yolox", 2, 100), ("yolov5-lists", 3, -200), ("nanodet", slice(CLASSES, None, 8), 200)],
)
def test_an_empty_or_infinite_box_is_dropped_and_counted(name, fields, value):
    size, levels, row, _ = planted(FORMS[name], 2)
    row[fields] = value
    found = decode(FORMS[name], levels, size)
    assert (len(found.scores), found.invalid) == (0, 1)


@every_form
def test_an_empty_frame_takes_no_exp(form, monkeypatch):
    size, levels, row, _ = planted(form, 3)
    row[:] = form.empty
    monkeypatch.delattr(np, "exp")
    assert len(decode(form, levels, size).scores) == 0


@every_form
def test_when_every_cell_fires_the_best_remains_among_a_bounded_number(form):
    size, levels, row, (_, score, _) = planted(form, 4, (640, 480))
    best, weaker = row.copy(), np.where(row > 0.5, row * 0.9, row)
    for level in levels:
        level[:] = weaker
    row[:] = best
    found = decode(form, levels, size, 0)
    kept = suppress(found, np.arange(len(found.scores)), 0.45)
    assert len(found.scores) == limits.MAX_CANDIDATES
    assert len(kept) <= limits.MAX_DETECTIONS
    assert found.scores[kept[0]] == pytest.approx(score)


@every_form
def test_a_wrong_label_count_is_refused_with_the_right_one(form):
    size, levels, *_ = planted(form, 5)
    with pytest.raises(LabelCountError, match=r"out\d \(\d+, .* 6 labels need \d+; give 7 labels") as caught:
        decode(form, levels, size, classes=CLASSES - 1)
    assert caught.value.classes == CLASSES


@pytest.mark.parametrize("head", ["classifier", "fastestdet", "nanodet", "ssd", "yolov3", "yolov5", "yolov8", "yolox"])
def test_outputs_of_any_shape_are_refused_by_name_or_else_decoded(head):
    random, sides = np.random.default_rng(0), [1, 2, 3, 4, 8, 12, 16, 21, 32, 36, 39, 42, 84, 126]
    accepted, refusals = 0, []
    for _ in range(600):
        shapes = [random.choice(sides, random.integers(1, 4)) for _ in range(random.choice([1, 1, 1, 2, 3]))]
        arrays = [random.random(shape, np.float32) for shape in shapes]
        options = {"anchors": ((9, 9),) * len(arrays)} if head in ("yolov3", "yolov5") else {}
        try:
            try:
                run, classes = make(head, arrays, (64, 32), **options), CLASSES
            except LabelCountError as error:
                run, classes = make(head, arrays, (64, 32), error.classes, **options), error.classes
        except SightdError as error:
            refusals.append(str(error))
            continue
        found = run(0.1)
        accepted += 1
        assert np.isfinite(found.boxes).all()
        assert set(found.class_ids.tolist()) <= set(range(classes))
    assert accepted
    assert refusals
    assert [text for text in refusals if "out" not in text or "(" not in text] == []


def test_cells_that_fit_no_strides_are_refused_with_both_counts():
    with pytest.raises(SightdError, match=r"\(8400, 85\) has 8400 cells, but at 416x416 .*\[8, 16, 32\] give 3549"):
        make("yolox", [np.zeros((8400, 85))], (416, 416), 80)


def test_scale_x_y_moves_the_centre_and_leaves_the_size():
    grid = np.full((6, 13, 13), OFF)
    grid[:, 0, 0] = 20, 0, 0, 0, 9, 9
    found = make("yolov3", [grid], (416, 416), 1, anchors=((10, 20),), scale_x_y=(1.05,))(0.4)
    assert found.boxes.tolist() == [pytest.approx(around(416 * 1.025 / 13, 16, 10, 20))]


@pytest.mark.parametrize("classes_first", [False, True])
def test_ssd_leaves_out_the_background_and_takes_variances_from_the_priors_if_they_have_them(classes_first):
    offsets, scores = np.array([[0, 0, 0, 0], [1, -2, 5, 0]]), np.array([[0.9, 0.05, 0.05], [0.1, 0.2, 0.7]])
    priors = np.array([[0, 0, 1, 1], [0.2, 0.4, 0.6, 0.6]])
    for given, factor in ((priors, 1), (np.array([priors.ravel(), [0.2, 0.2, 0.4, 0.4] * 2]), 2)):
        arrays = [offsets.ravel(), scores.T if classes_first else scores.ravel(), given]
        found = make("ssd", arrays, (200, 100), 2, classes_first=classes_first)(0.4)
        box = around(80 + 8 * factor, 50 - 4 * factor, 80 * math.exp(factor), 20)
        assert (found.boxes.tolist(), found.class_ids.tolist()) == ([pytest.approx(box, abs=1e-3)], [1])


@pytest.mark.parametrize("shape", [(4,), (1, 4), (4, 1, 1)])
@pytest.mark.parametrize("logits", [False, True])
def test_a_classifier_gives_its_best_classes_over_the_whole_picture(shape, logits):
    values = np.array([0.1, 0.4, 0.2, 0.3]).reshape(shape)
    run = make("classifier", [np.log(values) + 500 if logits else values], (64, 32), 4, top_k=3, logits=logits)
    assert (run(0).class_ids.tolist(), run(0.25).class_ids.tolist()) == ([1, 3, 2], [1, 3])
    assert run(0).scores.tolist() == pytest.approx([0.4, 0.3, 0.2], abs=1e-4)
    assert run(0).boxes.tolist() == [[0, 0, 64, 32]] * 3


def test_a_classifier_with_one_logit_gives_its_probability():
    assert make("classifier", [[-np.log(3)]], (8, 8), 1, logits=True)(0).scores.tolist() == pytest.approx([0.25])


@pytest.mark.parametrize(("values", "kept"), [([np.nan, 0.9, np.inf], [1]), ([np.nan] * 3, [])])
def test_a_classifier_counts_scores_that_are_not_finite(values, kept):
    found = make("classifier", [values], (8, 8), 3, logits=True)(0)
    assert (found.class_ids.tolist(), found.invalid) == (kept, 3 - len(kept))


@pytest.mark.parametrize("count", [0, 1, 64, 65, 700])
def test_suppression_in_blocks_is_the_plain_greedy_one(count):
    def overlap(one, other):
        sides = np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])
        shared = np.prod(sides.clip(0))
        return shared / (np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - shared)

    random = np.random.default_rng(count)
    corners = random.uniform(0, 40, (count, 2))
    boxes = np.hstack([corners, corners + random.uniform(30, 50, (count, 2))]).astype(np.float32)
    scores, classes, expected = random.random(count, np.float32), random.integers(0, 2, count), []
    for at in np.argsort(-scores):
        if all(classes[kept] != classes[at] or overlap(boxes[kept], boxes[at]) <= 0.45 for kept in expected):
            expected.append(at)
    assert suppress(Candidates(boxes, scores, classes), np.arange(count), 0.45) == expected
