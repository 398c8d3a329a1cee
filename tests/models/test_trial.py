"""Real models, changed so that the usual guess is wrong for them."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

import sightd
from sightd.backends.options import compile_options
from sightd.cli.main import main
from sightd.core.files import cache_root
from sightd.graph.files import load_graph
from sightd.imaging.pictures import read_picture
from sightd.models.autodetect import trial
from sightd.models.cards.resolve import resolve_card
from sightd.models.frame_detector import FrameDetector
from sightd.plugins.heads.anchors import YOLOV3_ANCHORS, YOLOV7_ANCHORS
from sightd.plugins.heads.yolov3 import Yolov3Options
from tests.support.daemon import running_daemon
from tests.support.needs import shared

FASTEST, FASTESTDET = "yolo-fastest-1.1", "fastestdet"


def original(model):
    return shared(f"models/{model}/{model}.param")


def with_first_weights(model, folder, change):
    """Writes the model with its first convolution's weights changed, so that it needs another input."""
    source, param = original(model), folder / "model.param"
    param.write_text(source.read_text())
    weights = next(load_graph(source, source.with_suffix(".bin")).convolutions())[1].weights
    data, count = source.with_suffix(".bin").read_bytes(), np.prod(weights.shape)
    halves = np.frombuffer(data, np.float16, count, offset=4).reshape(weights.shape)
    floats = change(halves.astype(np.float32)).tobytes()
    param.with_suffix(".bin").write_bytes(bytes(4) + floats + data[4 + 2 * count :])
    return param


def found_by(model):
    detections = sightd.Detector(model, threads=1).detect(read_picture(shared("samples/astronaut.png")))
    return np.array([(found.class_id, 100 * found.score, *found.box) for found in detections])


def assert_finds_what(model, expected):
    boxes = found_by(model)
    assert len(boxes)
    np.testing.assert_allclose(boxes, found_by(expected), atol=0.5)


@pytest.mark.parametrize(
    ("model", "change", "words"),
    [
        (FASTEST, lambda weights: weights[:, ::-1], "using BGR scaled by 1/255"),
        (FASTESTDET, lambda weights: weights[:, ::-1] / 255, "using RGB scaled by 1,"),
    ],
    ids=["colour", "colour-and-scale"],
)
def test_the_photos_correct_a_wrong_guess_once(shared_models, tmp_path, monkeypatch, caplog, model, change, words):
    param = with_first_weights(model, tmp_path, change)
    assert_finds_what(param, model)
    assert words in caplog.text
    monkeypatch.setattr(trial, "_measure", None)
    assert_finds_what(param, model)


def test_another_file_of_that_name_or_a_damaged_cache_is_tried_anew(shared_models, tmp_path):
    assert_finds_what(with_first_weights(FASTEST, tmp_path, lambda weights: weights / 255), FASTEST)
    assert_finds_what(param := with_first_weights(FASTEST, tmp_path, lambda weights: weights), FASTEST)
    for path in (cache_root() / "trials").iterdir():
        path.write_text('{"version": 1, "merits": [[')
    assert_finds_what(param, FASTEST)


def test_a_model_that_finds_nothing_needs_a_card_and_its_draft_will_do(tmp_path, capsys):
    param = with_first_weights(FASTESTDET, tmp_path, lambda weights: weights * 0)
    with pytest.raises(sightd.SightdError, match='model needs a card that states "colour", "mean", "scale"'):
        sightd.Detector(param)
    assert main(["models", "inspect", str(param), "--card"]) == 0
    (tmp_path / "draft.yaml").write_text(capsys.readouterr().out)
    assert not resolve_card(tmp_path / "draft.yaml").guessed
    # A card that the release accepted still opens.
    (tmp_path / "short.yaml").write_text("graph: model.param\n")
    assert len(sightd.Detector(tmp_path / "short.yaml").labels) == 80


def test_a_draft_has_the_corrected_values_and_a_stated_key_is_left_alone(tmp_path, capsys):
    param = with_first_weights(FASTESTDET, tmp_path, lambda weights: weights[:, ::-1] / 255)
    assert main(["models", "inspect", str(param), "--card"]) == 0
    assert "\ncolour: rgb\nmean: [0]\nscale: [1]\n" in capsys.readouterr().out
    (tmp_path / "own.yaml").write_text("graph: model.param\ncolour: bgr\n")
    assert main(["models", "inspect", str(tmp_path / "own.yaml"), "--card"]) == 0
    assert "\ncolour: bgr\nmean: [0]\nscale: [1]\n" in capsys.readouterr().out


def test_grids_whose_classes_the_photos_lack_need_their_anchors_stated(tmp_path):
    param = with_first_weights("yolov5-lite-s", tmp_path, lambda weights: weights)
    param.with_suffix(".names").write_text("\n".join(f"bird {number}" for number in range(80)))
    with pytest.raises(sightd.SightdError, match=r'states "head", "anchors", .* no label for what the built-in photos'):
        sightd.Detector(param)


def test_the_photos_correct_the_head_and_the_anchors():
    """The guess is made wrong here, as YOLOv7's would be in a graph that lacks its blocks."""
    right = resolve_card(original("yolov5-lite-s"))
    wrong = replace(right, head="yolov3", head_options=Yolov3Options(YOLOV7_ANCHORS), guessed={"head", "anchors"})
    settled = FrameDetector(wrong, None, "auto", compile_options(1)).card
    assert (settled.head, settled.head_options.anchors) == ("yolov5", YOLOV3_ANCHORS)


@pytest.mark.rig
def test_a_graph_of_no_known_kind_proves_its_head(shared_models, tmp_path):
    source = original("yolox-nano")
    lines = source.read_text().splitlines()
    layers, blobs = map(int, lines[1].split())
    # A last convolution that changes nothing hides the layers that tell a YOLOX.
    lines[1] = f"{layers + 3} {blobs + 3}"
    lines += [
        "Reshape r 1 1 output r 0=85 1=-1 2=1",
        "Convolution c 1 1 r c 0=1 1=1 6=1",
        "Reshape s 1 1 c s 0=85 1=-1",
    ]
    (tmp_path / "model.param").write_text("\n".join(lines) + "\n")
    (tmp_path / "model.bin").write_bytes(source.with_suffix(".bin").read_bytes() + bytes(4) + np.float32(1).tobytes())
    assert "head" in resolve_card(tmp_path / "model.param").guessed
    assert_finds_what(tmp_path / "model.param", "yolox-nano")


@pytest.mark.rig
def test_cameras_send_the_corrected_colours_and_the_supervisor_runs_no_network(shared_models, tmp_path):
    param = with_first_weights(FASTEST, tmp_path, lambda weights: weights[:, ::-1] / 255)
    with running_daemon(tmp_path, param, {"door": {"source": "demo:photos", "loop": True}}) as daemon:
        assert daemon.expect("event")["label"] == "person"
        assert "using BGR scaled by 1," in daemon.log
        with open(f"/proc/{daemon.process.pid}/maps") as libraries:
            assert "backends/native" not in libraries.read()


@pytest.mark.rig
def test_a_bare_onnx_file_gets_the_colours_and_scale_that_it_needs(tmp_path, caplog):
    """The input's normalisation is undone at the start of the graph, so that the model needs it."""
    model = onnx.load(source := shared("onnx/yolox-nano.onnx"))
    name, nodes = model.graph.input[0].name, list(model.graph.node)
    constants = {"deviation": (58.395, 57.12, 57.375), "average": (123.675, 116.28, 103.53)}
    for key, values in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values).reshape(1, 3, 1, 1), key))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2, 1, 0]), "order"))
    model.graph.input[0].name = "normalised"
    start = [
        onnx.helper.make_node("Mul", ["normalised", "deviation"], ["centred"]),
        onnx.helper.make_node("Add", ["centred", "average"], ["rgb"]),
        onnx.helper.make_node("Gather", ["rgb", "order"], [name], axis=1),
    ]
    model.graph.ClearField("node")
    model.graph.node.extend([*start, *nodes])
    onnx.save(model, tmp_path / "old.onnx")
    assert_finds_what(tmp_path / "old.onnx", source)
    assert "old: using RGB less [123.675, 116.28, 103.53]" in caplog.text
