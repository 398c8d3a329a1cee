"""Bare ONNX files of each family as detectors: tiny ones that find red cells, and real ones."""

import contextlib
import json
from itertools import cycle, islice

import numpy as np
import pytest
from PIL import Image

import sightd
from sightd.cli.main import main
from sightd.core import limits
from sightd.daemon.tools.check import check_config
from sightd.models.cards.resolve import resolve_card
from sightd.plugins.heads.detr import DetrHead, DetrOptions
from sightd.plugins.outputs.common.detector.label_map import FRIGATE_LABELS
from sightd.plugins.protocols import Blob
from tests.support.engine.onnx_files import OnnxBuilder, mutate, run_onnxruntime
from tests.support.engine.oracle import assert_close
from tests.support.needs import native, shared

WIDTH, HEIGHT, STRIDES = 96, 64, (8, 16, 32)
METADATA = {"task": "detect", "imgsz": [HEIGHT, WIDTH], "names": {0: "green", 1: "red"}}


def picture(width=WIDTH, height=HEIGHT):
    """Of all cells, only one of 8 pixels is wholly red."""
    rgb = np.zeros((height, width, 3), np.uint8)
    rgb[16:24, 40:48, 0] = 255
    return rgb


def found(model, rgb=None, **options):
    detections = sightd.Detector(model, threads=1, **options).detect(picture() if rgb is None else rgb)
    return [(detection.label, *np.round(detection.box).tolist()) for detection in detections]


def cells(b, stride, weights, bias):
    """A grid whose channels weigh each cell's mean colour, which passes reshapes with fixed sides, as attention has."""
    means = b.AveragePool("in", kernel_shape=[stride] * 2, strides=[stride] * 2)
    listed = b.Softmax(b.Reshape(means, [1, 3, WIDTH * HEIGHT // stride**2]), axis=1)
    grid = b.Reshape(listed, [1, 3, HEIGHT // stride, WIDTH // stride])
    grid = b.Conv(grid, np.float32(weights)[..., None, None], np.float32(bias))
    return b.Reshape(grid, [1, len(bias), -1])


def boxes_and_scores(b, bins=1, offset=0.5):
    """Ultralytics' tail, up to the corners. Each box reaches 1, 1, 2 and 3 cells from its cell's centre."""
    reach = np.array([1, 1, 2, 3])
    bias = reach if bins == 1 else 30 * np.eye(bins)[reach].ravel()
    sides = b.Concat(*(cells(b, stride, np.zeros((4 * bins, 3)), bias) for stride in STRIDES), axis=2)
    logits = b.Concat(*(cells(b, stride, [[0, 90, 0], [90, 0, 0]], [-45, -45]) for stride in STRIDES), axis=2)
    if bins > 1:
        shares = b.Softmax(b.Transpose(b.Reshape(sides, [1, 4, bins, -1]), perm=[0, 2, 1, 3]), axis=1)
        sides = b.Reshape(b.Conv(shares, np.arange(bins, dtype=np.float32).reshape(1, -1, 1, 1)), [1, 4, -1])
    grids = [np.indices((HEIGHT // stride, WIDTH // stride))[::-1].reshape(2, -1) for stride in STRIDES]
    centres = np.hstack(grids)[None] + offset
    strides = np.repeat(np.float32(STRIDES), [grid.shape[1] for grid in grids])
    near, far = b.Split(sides, axis=1, outputs=2)
    return b.Mul(b.Sub(centres, near), strides), b.Mul(b.Add(centres, far), strides), b.Sigmoid(logits)


def decoded(b, **options):
    near, far, scores = boxes_and_scores(b, **options)
    return b.Concat(b.Div(b.Add(near, far), 2.0), b.Sub(far, near), scores, axis=1)


def ranked(b, boxes, scores, count=20):
    best, places = b.TopK(b.Flatten(scores), [count], outputs=2)
    rows = b.GatherElements(boxes, b.Tile(b.Unsqueeze(b.Div(places, 2), [2]), [1, 1, 4]), axis=1)
    return rows, best, b.Mod(places, 2)


def by_box(b, **options):
    near, far, scores = boxes_and_scores(b, **options)
    return (b.Transpose(x, perm=[0, 2, 1]) for x in (b.Concat(near, far, axis=1), scores))


def end_to_end(b, count=20, **options):
    boxes, scores, class_ids = ranked(b, *by_box(b, **options), count)
    return b.Concat(boxes, b.Unsqueeze(scores, [2]), b.Unsqueeze(b.Cast(class_ids, to=1), [2]), axis=2)


def with_nms(b, batch=1):
    """As Ultralytics does, it fills up the batch and drops weak boxes first, so that shapes depend on the picture."""
    rows = b.Transpose(b.Concat(*boxes_and_scores(b, bins=16), axis=1), perm=[0, 2, 1])
    if batch > 1:
        rows = b.Gather(b.Concat(rows, b.ConstantOfShape(b.Shape(rows)), axis=0), [0])
    boxes, scores = b.Split(rows, [4, 2], axis=2, outputs=2)
    best = b.ReduceMax(scores, axes=[2], keepdims=0)
    strong = b.Gather(b.NonZero(b.Greater(best, 0.25)), 1)
    boxes, best = b.Gather(boxes, strong, axis=1), b.Unsqueeze(b.Gather(best, strong, axis=1), [1])
    return b.Gather(boxes, b.Gather(b.NonMaxSuppression(boxes, best, [300], [0.6]), 2, axis=1), axis=1)


BOX = ("red", 36, 12, 60, 44)


@pytest.mark.parametrize(
    ("build", "nms_iou"),
    [
        (decoded, 0.45),
        (lambda b: decoded(b, bins=16), 0.45),
        (end_to_end, 0.7),
        (lambda b: end_to_end(b, count=5), 0.7),
        (with_nms, 0.6),
        (lambda b: with_nms(b, batch=2), 0.6),
    ],
)
def test_an_ultralytics_export_needs_no_guess_and_runs_at_any_size(build, nms_iou, tmp_path, caplog):
    b = OnnxBuilder(3, HEIGHT, WIDTH)
    path = b.write(tmp_path, build(b), **METADATA)
    assert found(path) == found(path, picture(160, 128), size=(160, 128)) == [BOX]
    assert found(path, picture(64, 96), size="fit") == [BOX]
    assert (resolve_card(path).nms_iou, caplog.text) == (nms_iou, "")


@pytest.mark.parametrize("build", [decoded, end_to_end])
def test_a_tail_that_decodes_otherwise_stays_in_the_graph(build, tmp_path):
    b = OnnxBuilder(3, HEIGHT, WIDTH)
    path = b.write(tmp_path, build(b, offset=0.0), **METADATA)
    assert found(path) == [("red", 32, 8, 56, 40)]
    with pytest.raises(sightd.SightdError, match="runs at no other size"):
        found(path, size="fit")


def test_boxes_and_scores_before_a_suppression_from_a_picture_of_bytes(tmp_path):
    b = OnnxBuilder()
    b.Div(b.Cast(b.input("pixels", np.uint8, (1, 3, HEIGHT, WIDTH)), to=1), 255.0, names=["in"])
    b.inputs.pop(0)
    boxes, scores = by_box(b)
    path = b.write(tmp_path, b.NonMaxSuppression(boxes, b.Transpose(scores, perm=[0, 2, 1])), names=["green", "red"])
    assert found(path) == [BOX]
    path.with_suffix(".names").write_text("person\ncat\n")
    with pytest.raises(sightd.SightdError, match='needs a card that states "colour"'):
        found(path)


def test_a_suppression_that_sees_only_each_boxs_best_score_is_not_taken_for_one_class(tmp_path):
    b = OnnxBuilder(3, HEIGHT, WIDTH)
    boxes, scores = by_box(b)
    kept = b.Gather(b.NonMaxSuppression(boxes, b.Unsqueeze(b.ReduceMax(scores, axes=[2], keepdims=0), [1])), 2, axis=1)
    path = b.write(tmp_path, [b.Gather(x, kept, axis=1) for x in (boxes, b.ArgMax(scores, axis=2))])
    with pytest.raises(sightd.SightdError, match="export the model without NMS"):
        found(path)


def queries(b):
    """Returns a DETR's boxes and logits, for queries that a ranking picks and attention passes on unchanged."""
    boxes, scores = by_box(b)
    _, best = b.TopK(b.ReduceMax(scores, axes=[2], keepdims=0), [10], outputs=2)
    boxes, scores = (b.MatMul(np.eye(10), b.Gather(x, b.Squeeze(best), axis=1)) for x in (boxes, scores))
    centring = np.kron([[0.5, -1], [0.5, 1]], np.diag([1 / WIDTH, 1 / HEIGHT]))
    return boxes, b.MatMul(boxes, centring), b.Add(b.MatMul(scores, 10 * np.eye(2)), -5.0)


def test_detrs_in_each_layout(tmp_path):
    b = OnnxBuilder(3, HEIGHT, WIDTH)
    corners, centres, logits = queries(b)
    sizes = b.Cast(b.Tile(b.input("orig_target_sizes", np.int64, ("batch", 2)), [1, 2]), to=1)
    boxes, scores, class_ids = ranked(b, b.Mul(b.Div(corners, [WIDTH, HEIGHT * 1.0] * 2), sizes), b.Sigmoid(logits))
    for outputs in ([logits, centres], b.Concat(centres, b.Sigmoid(logits), axis=2), [class_ids, boxes, scores]):
        assert found(b.write(tmp_path, outputs, names=["green", "red"])) == [BOX]


@pytest.mark.parametrize("kind", ["Sigmoid", "Softmax"])
def test_a_detr_that_gives_probabilities_keeps_them(kind, tmp_path):
    b = OnnxBuilder(3, HEIGHT, WIDTH)
    _, centres, logits = queries(b)
    if kind == "Softmax":
        logits = b.Pad(logits, [0, 0, 0, 0, 0, 1])
    scores = b.Slice(getattr(b, kind)(logits), [0], [2], [2])
    path = b.write(tmp_path, [scores, centres], names=["green", "red"])
    (detection,) = sightd.Detector(path, threads=1, threshold=0.5).detect(picture())
    assert detection.score == pytest.approx(
        run_onnxruntime(path, picture().transpose(2, 0, 1) / np.float32(255))[scores].max()
    )


def test_a_card_that_names_the_head_of_ultralytics_detr_still_stretches(tmp_path):
    b = OnnxBuilder(3, HEIGHT, WIDTH)
    _, centres, logits = queries(b)
    b.write(tmp_path, b.Concat(centres, b.Sigmoid(logits), axis=2), **METADATA)
    (tmp_path / "card.yaml").write_text("graph: model.onnx\nhead: detr\n")
    assert resolve_card(tmp_path / "card.yaml").preprocessing.resize == "stretch"


def rf_detr(folder, columns, **metadata):
    b = OnnxBuilder(3, HEIGHT, WIDTH)
    _, centres, logits = queries(b)
    # Red is the second class, as a person is among COCO's ids.
    logits = b.Add(b.MatMul(logits, np.eye(2, columns)), np.where(np.arange(columns) < 2, 0, -9.0))
    return b.write(folder, [b.Identity(centres, names=["dets"]), b.Identity(logits, names=["labels"])], **metadata)


def test_another_exporters_task_does_not_mean_ultralytics_input(tmp_path):
    """These are LibreYOLO's keys."""
    card = resolve_card(rf_detr(tmp_path, 2, task="detect", imgsz=WIDTH, names=json.dumps(METADATA["names"])))
    assert (card.labels, card.preprocessing.mean) == (("green", "red"), (123.675, 116.28, 103.53))
    assert "mean" in card.guessed


def test_frigates_labels_count_from_zero_where_a_detrs_columns_are_coco_ids(tmp_path):
    (tmp_path / "labelmap.txt").write_text("".join(f"{number}  {name}\n" for number, name in FRIGATE_LABELS.items()))
    rf_detr(tmp_path, 91)
    (tmp_path / "card.yaml").write_text("graph: model.onnx\nlabels: labelmap.txt\ncolour: rgb\nmean: 0\nscale: 0.004\n")
    assert found(tmp_path / "card.yaml") == [("person", *BOX[1:])]


@pytest.mark.parametrize(("columns", "score"), [(91, 0.8808), (92, 0.0751)], ids=["sigmoid", "softmax"])
def test_columns_by_coco_id_become_the_80_labels(columns, score):
    logits = np.zeros((1, columns), np.float32)
    logits[0, 17] = 2
    blobs = [Blob("logits", (1, columns), 0), Blob("pred_boxes", (1, 4), 0)]
    head = DetrHead(DetrOptions(softmax=columns == 92), blobs, (200, 100), 80)
    cat = head.decode({"logits": logits, "pred_boxes": np.float32([[0.5, 0.5, 0.25, 0.5]])}, score - 0.01)
    assert (cat.class_ids.tolist(), cat.boxes.tolist()) == ([15], [[75, 25, 125, 75]])
    assert cat.scores == pytest.approx([score], abs=1e-4)


def test_every_command_takes_the_file_and_its_drafted_card(tmp_path, capsys):
    b = OnnxBuilder(3, HEIGHT, WIDTH)
    path = str(b.write(tmp_path, end_to_end(b), **METADATA))
    Image.fromarray(picture()).save(tmp_path / "red.png")
    assert main(["detect", str(tmp_path / "red.png"), "--model", path, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["detections"][0]["box"] == list(BOX[1:])
    assert main(["bench", path, "--runs", "1", "--size", "64x32", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["seeded"] is False

    assert main(["models", "inspect", path, "--card"]) == 0
    for text in capsys.readouterr().out, "graph: model.onnx\nsize: 160x128":
        (tmp_path / "card.yaml").write_text(text)
        assert found(tmp_path / "card.yaml", picture(160, 128), size=(160, 128)) == [BOX]
    (tmp_path / "sightd.yaml").write_text("model: model.onnx\ncameras:\n  a: {source: red.png, labels: [red]}\n")
    assert check_config(tmp_path / "sightd.yaml")["model"] == "model"
    assert main(["models", "convert", path, path, "-o", str(tmp_path)]) != 0
    assert "does not convert" in capsys.readouterr().err


def test_a_classifier_and_a_task_that_has_no_head(tmp_path):
    b = OnnxBuilder(3, 32, 32)
    scores = b.Softmax(b.Gemm(b.Flatten(b.GlobalAveragePool("in")), [[0, 9.0, 0], [9, 0, 0]], transB=1))
    red = np.full((40, 60, 3), (255, 0, 0), np.uint8)
    assert found(b.write(tmp_path, scores, **METADATA | {"task": "classify"}), red)[0][0] == "red"
    with pytest.raises(sightd.SightdError, match='detect and classify models, not "pose"'):
        found(b.write(tmp_path, scores, task="pose"))


@pytest.mark.rig
@pytest.mark.parametrize("name", ["yolox-nano", "yolov5n", "yolov8n", "yolo26n", "deimv2-femto"])
def test_real_models_agree_with_onnxruntime(name):
    path = shared(f"onnx/{name}.onnx")
    network = sightd.load_network(path, backend=native(), precision="fp32")
    photo = Image.open(shared("samples/astronaut.png")).convert("RGB").resize(network.size)
    image = np.asarray(photo, np.float32).transpose(2, 0, 1) / (1 if name == "yolox-nano" else 255)
    others = {"orig_target_sizes": np.array([network.size])} if name == "deimv2-femto" else {}
    # Further down a ranking, scores lie so close that their order may differ.
    rows = slice(20 if name in ("yolo26n", "deimv2-femto") else None)
    outputs = network.run(image), run_onnxruntime(path, image, **others)
    assert_close(*({name: values[rows] for name, values in blobs.items()} for blobs in outputs), 1e-4)


@pytest.mark.rig
@pytest.mark.parametrize(
    "name",
    [
        "onnx/yolov5n.onnx",
        "onnx/yolo26n.onnx",
        "onnx/yolov8n-qdq.onnx",
        "models/yolo11n-person-int8/yolo11n-person-int8.param",
    ],
)
def test_a_real_export_finds_a_person_at_another_size(name):
    rgb = np.asarray(Image.open(shared("samples/astronaut.png")).convert("RGB"))
    (label, *box), *_ = found(shared(name), rgb, size=(288, 320))
    assert label in ("person", "class0")
    assert box == pytest.approx([10, 15, 365, 510], abs=40)


@pytest.mark.parametrize("count", [30, pytest.param(200, marks=pytest.mark.rig)])
def test_a_mutated_detector_is_refused_or_runs(count, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TENSOR_VALUES", 1 << 20)
    random, ran = np.random.default_rng(count), 0
    for build in islice(cycle((decoded, end_to_end, with_nms, lambda b: queries(b)[1:])), count):
        b = OnnxBuilder(3, HEIGHT, WIDTH)
        mutate(model := b.model(build(b), **METADATA), random)
        (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        with contextlib.suppress(sightd.SightdError):
            found(tmp_path / "model.onnx")
            ran += 1
    assert 0 < ran < count
