"""Folders laid out as Ultralytics exports them, around tiny graphs that find a red cell."""

import json

import numpy as np
import pytest
from PIL import Image

import sightd
from sightd.cli.main import main
from sightd.daemon.tools.check import check_config
from sightd.imaging.preprocessing import Preprocessing
from sightd.models.cards.resolve import resolve_card
from tests.support.engine.graphs import write_param

METADATA = """\
description: 'A model '
version: 8.3.0
stride: 32
task: detect
batch: 1
imgsz:
- 32
- 96
names:
  0: red
  1: 'no'
args:
  batch: 1
  quantize: null
channels: 3
end2end: false
"""


def tagged(values):
    return bytes(4) + np.array(values, np.float32).tobytes()


def colour_meter(pixels):
    """The weights and biases of a layer that reads so many pixels, and whose two outputs light up on red and green."""
    weights = np.repeat(np.array([[20, -20, 0], [-20, 20, 0]]) / pixels, pixels)
    return tagged(weights) + np.array([-10, -10], np.float32).tobytes()


@pytest.fixture
def export(tmp_path):
    """Writes an export that at 96x32 gives twelve boxes of 8x32 pixels side by side, as (4 + 2 classes, 12)."""
    folder = tmp_path / "birds_ncnn_model"
    folder.mkdir()
    places = np.array([np.arange(12) * 8 + 4, [16] * 12, [8] * 12, [32] * 12], np.float32)
    layers = (
        "Input in0 0 1 in0",
        "Split split 1 2 in0 a b",
        "Convolution boxes 1 1 a boxes 0=4 1=8 11=32 3=8 13=32 6=3072",
        "Reshape box_list 1 1 boxes box_list 0=12 1=4",
        "MemoryData places 0 1 places 0=12 1=4",
        "BinaryOp decode 2 1 box_list places decoded 0=0",
        "Convolution classes 1 1 b classes 0=2 1=8 11=32 3=8 13=32 5=1 6=1536",
        "Reshape class_list 1 1 classes class_list 0=12 1=2",
        "Sigmoid squash 1 1 class_list scores",
        "Concat join 2 1 decoded scores out0 0=0",
    )
    weights = tagged(np.zeros(3072)) + places.tobytes() + colour_meter(256)
    for path in write_param(folder, *layers, weights=weights):
        path.rename(path.with_suffix(f".ncnn{path.suffix}"))
    (folder / "metadata.yaml").write_text(METADATA)
    return folder


def picture():
    """Makes a picture whose red stripe fills the sixth box, once it is halved and padded by 16 pixels on each side."""
    rgb = np.zeros((64, 128, 3), np.uint8)
    rgb[:, 48:64, 0] = 255
    return rgb


def rewrite(folder, old, new):
    assert old in METADATA
    (folder / "metadata.yaml").write_text(METADATA.replace(old, new))


@pytest.mark.parametrize("within", ["", "/", "/model.ncnn.param", "/metadata.yaml"])
def test_an_export_needs_no_card_and_no_guess(export, within, caplog):
    detector = sightd.Detector(f"{export}{within}")
    assert [(detection.label, detection.box) for detection in detector.detect(picture())] == [("red", (48, 0, 64, 64))]
    assert (detector.labels, caplog.text) == (("red", "no"), "")


def test_an_export_is_a_model_on_the_command_line_and_in_a_configuration(export, tmp_path, capsys):
    Image.fromarray(picture()).save(tmp_path / "red.png")
    assert main(["detect", str(tmp_path / "red.png"), "--model", str(export), "--json"]) == 0
    assert [detection["box"] for detection in json.loads(capsys.readouterr().out)["detections"]] == [[48, 0, 64, 64]]
    assert main(["bench", str(export / "model.ncnn.param"), "--runs", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["size"] == [96, 32]

    (tmp_path / "sightd.yaml").write_text(f"model: {export.name}\ncameras:\n  a: {{source: red.png, labels: [red]}}\n")
    assert check_config(tmp_path / "sightd.yaml")["model"] == "birds"


@pytest.mark.parametrize("size", ["fit", (32, 96)])
def test_an_export_runs_at_its_own_size_only(export, size):
    with pytest.raises(sightd.SightdError, match="exported for 96x32 and runs at no other size"):
        sightd.Detector(export, size=size)


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + METADATA.replace("\n", "\r\n").encode(),
        METADATA.encode("utf-16"),
        METADATA.replace("  0: red\n  1: 'no'", "  1: no\n  0: red").encode(),
        b"task: detect\nimgsz: [32, 96]\nnames: [red, no]",
    ],
    ids=["windows", "utf-16", "unordered", "list"],
)
def test_metadata_as_people_save_it(export, saved):
    expected = resolve_card(export)
    (export / "metadata.yaml").write_bytes(saved)
    assert resolve_card(export) == expected


@pytest.mark.parametrize(
    ("old", "new", "pattern"),
    [
        ("task: detect", "task: segment", r':4: task: sightd decodes detect and classify models, not "segment"'),
        ("task: detect", "task: pose", 'not "pose"'),
        ("task: detect", "task: classify", r":4: task: .*one vector of \(classes,\), not out0 \(6, 12\)"),
        ("end2end: false", "end2end: true", ":16: end2end: .*end2end=False"),
        ("- 96", "- 64", ":6: imgsz: "),
        ("- 96", "- wide", "imgsz: expected a whole number"),
        ("imgsz:", "size:", '"imgsz" is missing'),
        ("names:", "classes:", '"names" is missing'),
        ("  1: 'no'", "  2: 'no'", ":9: names: class 1 has no name"),
        ("  1: 'no'\n", "", ":9: names: .*give 2 labels"),
    ],
)
def test_an_export_that_cannot_be_decoded_says_why(export, old, new, pattern):
    rewrite(export, old, new)
    with pytest.raises(sightd.SightdError, match=pattern):
        sightd.Detector(export)


@pytest.mark.parametrize(
    ("missing", "pattern"),
    [
        ("metadata.yaml", "it has no metadata.yaml"),
        ("model.ncnn.param", "has no model.ncnn.param"),
        ("model.ncnn.bin", "cannot read .*model.ncnn.bin"),
    ],
)
def test_a_missing_file_is_named(export, missing, pattern):
    (export / missing).unlink()
    with pytest.raises(sightd.SightdError, match=pattern):
        sightd.Detector(export)


def test_an_exported_classifier_sees_the_centre(tmp_path):
    layers = "Input in0 0 1 in0", "InnerProduct linear 1 1 in0 logits 0=2 1=1 2=6144", "Softmax max 1 1 logits out0"
    write_param(tmp_path, *layers, weights=colour_meter(1024))
    (tmp_path / "metadata.yaml").write_text("task: classify\nimgsz: [32, 32]\nnames: {0: red, 1: green}\n")
    assert resolve_card(tmp_path).preprocessing == Preprocessing(resize="crop")
    green = np.full((50, 170, 3), (255, 0, 0), np.uint8)
    green[:, 60:110] = (0, 255, 0)
    assert sightd.Detector(tmp_path).detect(green) == [sightd.Detection("green", 1, 1, (0, 0, 170, 50))]


def test_another_kind_of_metadata_yaml_is_left_alone(toy_model):
    card = toy_model.rename(toy_model.with_name("metadata.yaml"))
    assert resolve_card(card).head == resolve_card(card.with_name("toy.param")).head == "yolov3"
