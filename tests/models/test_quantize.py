"""`sightd models quantize`, on tiny networks and on real ones."""

import json
import shutil
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import sightd
from sightd.backends.numpy.backend import NumpyProgram
from sightd.backends.registry import prepared
from sightd.cli.main import main
from sightd.core.records import Detection, DetectionResult
from sightd.graph import ops
from sightd.graph.files import load_graph
from sightd.graph.shapes import with_size
from sightd.imaging.drawing import video_writer
from sightd.imaging.network_input import InputSpec
from sightd.imaging.preprocessing import Preprocessing
from sightd.models.cards.resolve import open_graph, resolve_card
from sightd.models.quantization import samples
from sightd.models.quantization.comparison import compare
from sightd.models.quantization.equalization import channel_factors, equalized
from sightd.models.quantization.quantizer import MAX_NOISE
from sightd.models.quantization.rounding import quantized_conv
from sightd.models.quantization.sensitivity import tolerable_layers
from tests.support.engine.graphs import Builder, window, write_pair
from tests.support.engine.onnx_files import OnnxBuilder, onnx_package, run_onnxruntime
from tests.support.engine.oracle import assert_close, random_image
from tests.support.needs import shared


def pictures(folder, count=3):
    folder.mkdir()
    for number in range(count):
        Image.fromarray(np.random.default_rng(number).integers(0, 256, (32, 32, 3), np.uint8)).save(
            folder / f"{number}.png"
        )
    return folder


def detector(folder, *, outlier=1):
    """One channel before the depthwise layer is `outlier` times as large as the others, and then scaled back."""
    b = Builder(3, 32, 32)
    gains = np.float32([outlier, *[1] * 7])[:, None, None, None]
    stem = ops.Weights.of(b.random.normal(0, 0.5, (8, 3, 3, 3)).astype(np.float32) * gains)
    x = b.node(ops.Conv(stem, None, window(3, 2, pad=1), activation=ops.Mish()), "in")
    x = b.node(
        ops.Conv(ops.Weights.of(b.random.random((8, 1, 3, 3), np.float32) / gains), None, window(3, 2, pad=1), 8), x
    )
    x = b.add(b.conv(x, 8, 3, pad=1, activation=ops.Mish()), x)
    b.conv(b.concat(b.conv(b.pool(x, 3, pad=1), 4), x), 18, activation=None)
    write_pair(b.graph(), folder)
    keys = "size: 32x32, head: yolov3, anchors: [[4, 4, 8, 8, 9, 12]], labels: [thing], resize: letterbox"
    (card := folder / "model.yaml").write_text(
        f"{{graph: model.param, colour: bgr, mean: [9], scale: [0.004], {keys}}}"
    )
    return card


def run(capsys, *arguments):
    onnx_package()
    status = main([*map(str, arguments), "--json"])
    out, err = capsys.readouterr()
    return json.loads(out) if status == 0 else err


def quantize(capsys, model, calibration, folder):
    return run(capsys, "models", "quantize", model, "--calibration", calibration, "-o", folder, "--threads", 1)


def noise(found, expected):
    (name,) = expected
    return np.square(found[name] - expected[name]).mean() / expected[name].var(axis=(1, 2)).mean()


@pytest.mark.parametrize(("outlier", "float_layers"), [(1, []), (300, ["layer_t1"])])
def test_the_folder_is_a_model_that_moves_and_runs_at_any_size(outlier, float_layers, tmp_path, capsys):
    card = detector(tmp_path, outlier=outlier)
    report = quantize(capsys, card, pictures(tmp_path / "pictures"), tmp_path / "out")
    assert (report["layers"], report["float_layers"], report["any_size"]) == (5, float_layers, True)
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    ours, original = resolve_card(moved), resolve_card(card)
    for key in ("size", "preprocessing", "labels", "head", "head_options", "nms_iou", "outputs"):
        assert getattr(ours, key) == getattr(original, key)
    assert sum(bool(conv.weights.levels) for _, conv in open_graph(ours).convolutions()) == 5 - len(float_layers)

    image = (random_image((3, 40, 64)) + 1) * 0.48
    expected, found = (sightd.load_network(model.files.graph, size=(64, 40)).run(image) for model in (original, ours))
    assert 0 < noise(found, expected) < MAX_NOISE
    assert noise(found, run_onnxruntime(ours.files.graph, image)) < MAX_NOISE / 10
    assert "int8 already" in quantize(capsys, moved, tmp_path / "pictures", tmp_path / "again")


def test_a_result_that_is_right_at_one_size_only_runs_at_no_other(tmp_path, capsys):
    b = OnnxBuilder(3, "height", "width")
    width = b.Cast(b.Gather(b.Shape("in"), 3), to=b.onnx.TensorProto.FLOAT)
    x = b.Clip(b.Conv("in", b.weights(8, 3, 4, 4), strides=(4, 4)), 0.0, b.Div(width, 64.0))
    b.write(tmp_path, b.Conv(x, b.weights(18, 8, 1, 1)))
    keys = "size: 32x24, head: yolov3, anchors: [[4, 4, 8, 8, 9, 12]], labels: [thing], resize: letterbox"
    (card := tmp_path / "model.yaml").write_text(f"{{graph: model.onnx, colour: rgb, scale: [0.004], {keys}}}")
    assert not quantize(capsys, card, pictures(tmp_path / "pictures"), tmp_path / "out")["any_size"]
    path, image = tmp_path / "out/int8.onnx", abs(random_image((3, 24, 32)))
    assert noise(sightd.load_network(path).run(image), run_onnxruntime(path, image)) < MAX_NOISE / 10
    for size in ((16, 24), (24, 32), (64, 48)):
        with pytest.raises(sightd.SightdError, match="made for 32x24"):
            sightd.load_network(path, size=size)


def test_bad_input_is_named_and_no_file_of_the_user_is_replaced(tmp_path, capsys, caplog):
    attempt, out = partial(quantize, capsys, detector(tmp_path)), tmp_path / "out"
    assert "holds no pictures" in attempt(pictures(tmp_path / "empty", 0), out)
    assert "No such file" in attempt(tmp_path / "gone.mp4", out)
    folder = pictures(tmp_path / "pictures")
    assert "not a folder" in attempt(folder, tmp_path / "model.bin" / "out")
    assert not out.exists()

    (folder / "1.png").write_text("damaged")
    assert attempt(folder, out)["calibration_pictures"] == attempt(folder, out)["calibration_pictures"] == 2
    assert "1.png is not a picture" in caplog.text
    (out / "card.yaml").write_text("graph: mine.onnx")
    assert "choose another folder" in attempt(folder, out)
    assert (out / "card.yaml").read_text() == "graph: mine.onnx"


def test_blank_pictures_are_left_out(tmp_path, capsys):
    attempt, out = partial(quantize, capsys, detector(tmp_path)), tmp_path / "out"
    with video_writer(tmp_path / "black.mp4") as append:
        append(Image.new("RGB", (32, 32)), 0)
    assert "black.mp4 holds only blank pictures" in attempt(tmp_path / "black.mp4", out)
    assert not out.exists()
    Image.new("RGB", (32, 32), "blue").save(pictures(tmp_path / "pictures") / "no-signal.jpg")
    assert attempt(tmp_path / "pictures", out)["calibration_pictures"] == 3


def test_samples_are_few_and_spread_over_a_video(tmp_path, monkeypatch):
    with video_writer(tmp_path / "fade.mp4") as append:
        for number in range(100):
            (picture := Image.new("RGB", (32, 32), (2 * number,) * 3)).paste("white", (0, 24, 32, 32))
            append(picture, number / 25)
    monkeypatch.setattr(samples, "MAX_SAMPLES", 8)
    spec = InputSpec(Preprocessing(scale=(0.5,)), (16, 16))
    numbers = [sample.tensor(spec)[:, :8].mean() for sample in samples.read_samples(tmp_path / "fade.mp4", spec)]
    assert numbers == pytest.approx(range(0, 100, 16), abs=3)


@pytest.mark.parametrize("seed", range(5))
def test_equalizing_changes_no_result(seed):
    b = Builder(3, 6, 7, seed)
    x = b.conv("in", 8, 3, pad=1)
    halves = [b.node(ops.Slice(0, start, start + 4), x) for start in (0, 4)]
    joined = b.concat(halves[0], b.add(b.conv(halves[1], 4, 3, groups=4, pad=1), halves[1]))
    shuffled = b.node(ops.Take(0, b.random.permutation(8).astype(np.int32)), joined)
    gated = b.conv(b.pool(shuffled, 2), 6, groups=2, activation=ops.Swish())
    b.node(ops.Sigmoid(), b.conv(gated, 5))
    graph, image = prepared(b.graph()), random_image(b.shape)
    factors = channel_factors(graph, {name: b.random.uniform(2, 50, 8) for name in (x, joined)})
    assert (factors[x] > 1).all()
    assert_close(NumpyProgram(equalized(graph, factors)).run(image), NumpyProgram(graph).run(image), 1e-5)


def test_rounding_keeps_each_kernels_sum_and_each_outputs_mean():
    b = Builder(6, 5, 5)
    b.conv("in", 4, 3, groups=2, activation=None)
    exact, (mean, rounded_mean) = b.nodes[0].op, b.random.uniform(5, 9, (2, 6)).astype(np.float32)
    conv = quantized_conv(exact, mean, rounded_mean)
    errors = (conv.weights.read() - exact.weights.read()).sum(axis=(2, 3))
    assert (abs(errors) <= 0.501 * np.array(conv.weights.levels.scales)[:, None]).all()
    other = Builder(6, 5, 5)
    other.node(conv, "in")
    found, expected = (
        NumpyProgram(builder.graph()).run(np.tile(values[:, None, None], (1, 5, 5)))
        for builder, values in ((other, rounded_mean), (b, mean))
    )
    assert_close(found, expected, 1e-5)


def test_the_search_finds_a_few_noisy_layers_in_few_trials():
    noises, trials = dict.fromkeys(map(str, range(128)), 0.001) | {"17": 5, "90": 0.7}, []

    def noise_of(layers):
        trials.append(layers)
        return min(sum(noises[layer] for layer in layers), 1)

    assert set(noises).difference(tolerable_layers(dict.fromkeys(noises, 1), noise_of, 0.2)) == {"17", "90"}
    assert len(trials) < 32


def test_lost_and_new_boxes_both_lower_the_agreement():
    def finding(*boxes):
        result = DetectionResult([Detection(label, 0, score, (x, 0, x + 9, 9)) for label, score, x in boxes], 0)
        return SimpleNamespace(card=SimpleNamespace(head="yolox"), backend="", run=lambda: lambda *_: result)

    original = finding(("cat", 0.9, 0), ("cat", 0.42, 20), ("dog", 0.8, 40), ("cat", 0.3, 60))
    report = compare(original, finding(("cat", 0.8, 1), ("cat", 0.32, 20), ("cat", 0.8, 40)), [()])
    assert (report["results"], report["agreement"], report["score_difference"]) == (5, 0.6, 0.1)


@pytest.mark.rig
def test_the_starter_calibrated_on_a_video_still_finds_people_in_another_scene(tmp_path, capsys):
    report = quantize(capsys, "starter", shared("video/TUD-Stadtmitte.mp4"), tmp_path / "out")
    assert report["agreement"] >= 0.95
    assert len(report["float_layers"]) <= report["layers"] // 10
    rgb = np.asarray(Image.open(shared("samples/astronaut.png")).convert("RGB"))[:320]
    found, expected = (sightd.Detector(model, size="fit").detect(rgb)[0] for model in (tmp_path / "out", "starter"))
    assert (found.label, found.score) == (expected.label, pytest.approx(expected.score, abs=0.05))


@pytest.mark.rig
def test_a_classifier_from_onnx_gives_the_top_1_list_of_onnx_runtime(tmp_path, capsys):
    onnx_package()
    from sightd.graph.onnx.export.writer import export_onnx

    source = shared("models/squeezenet-v1.1/squeezenet-v1.1.param")
    graph = with_size(load_graph(source, source.with_suffix(".bin")), (227, 227))
    (path := tmp_path / "squeezenet.onnx").write_bytes(export_onnx(prepared(graph)))
    (folder := tmp_path / "pictures").mkdir()
    best = []
    for number, photo in enumerate(sorted(shared("coco/images").iterdir())[:12]):
        (picture := Image.open(photo).convert("RGB").resize((227, 227))).save(folder / f"{number}.bmp")
        image = (np.asarray(picture)[..., ::-1] - np.float32([104, 117, 123])).transpose(2, 0, 1)
        best.append(run_onnxruntime(path, image)["prob"].argmax())
    assert len(set(best)) > 6
    (truth := tmp_path / "top1.txt").write_text("\n".join(map(str, best)))
    assert run(capsys, "eval", folder, truth, "--model", path)["top1"] == 1
    assert quantize(capsys, path, folder, tmp_path / "out")["agreement"] >= 0.9
