"""Bare graphs and cards with no head: what is inferred, what is logged, and the draft card that says it all."""

import json
from dataclasses import replace

import ncnn
import numpy as np
import pytest

import sightd
from sightd.cli.main import main
from sightd.graph.files import load_graph
from sightd.graph.shapes import with_size
from sightd.models.autodetect.defaults import ULTRALYTICS_INPUT
from sightd.models.cards.resolve import resolve_card
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.frame_detector import make_head
from sightd.plugins.heads.anchors import YOLOV7_ANCHORS
from sightd.plugins.heads.suppression import suppress
from tests.support.engine.graphs import write_param
from tests.support.engine.oracle import load_in_fp32, random_image
from tests.support.engine.seeding import seeded_pair
from tests.support.needs import shared
from tests.support.toy import scene

KNOWN = {
    "graphs/mobilenet_ssd.param": ("ssd", 300, 20, {"classes_first": False}),
    "graphs/mobilenetv2_yolov3.param": ("yolov3", 352, 20, {"scale_x_y": (1,)}),
    "graphs/shufflenet_v2.param": ("classifier", 224, 1000, {"logits": False}),
    "graphs/yolo11n.ncnn.param": ("yolov8", 640, 80, {"decoded": True}),
    "graphs/yolov4.cfg": ("yolov3", 608, 80, {"scale_x_y": (1.05, 1.1, 1.2), "new_coords": False}),
    "graphs/yolov5s.ncnn.param": ("yolov5", 416, 80, {"logits": True}),
    "graphs/yolov6n.param": ("yolox", 416, 80, {"decoded": False, "logits": False}),
    "graphs/yolov8n.ncnn.param": ("yolov8", 416, 80, {"decoded": False}),
    "models/squeezenet-v1.1/squeezenet-v1.1.param": ("classifier", 227, 1000, {"logits": False}),
    "models/yolo11n-person-int8/yolo11n-person-int8.param": ("yolov8", 480, 1, {"decoded": False}),
    "models/yolov5-lite-s-int8/yolov5-lite-s-int8.param": ("yolov5", 416, 80, {"logits": True}),
}


def as_stated(card):
    return replace(card, guessed=frozenset(), needs_proof=False)


def draft(capsys, *arguments):
    assert main(["models", "inspect", *map(str, arguments), "--card"]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("graph", KNOWN)
def test_a_bare_graph_gets_its_head_and_a_draft_that_loads_with_no_guess_left(graph, tmp_path, capsys):
    head, side, classes, options = KNOWN[graph]
    card = resolve_card(shared(graph))
    assert (card.head, card.size, len(card.labels)) == (head, (side, side), classes)
    assert {key: getattr(card.head_options, key) for key in options} == options
    assert card.fixed_size == options.get("decoded", False)

    (tmp_path / "draft.yaml").write_text(draft(capsys, shared(graph)))
    saved = resolve_card(tmp_path / "draft.yaml")
    assert ("it needs the weights" in (tmp_path / "draft.yaml").read_text()) == graph.startswith("graphs/")
    assert (replace(saved, name=card.name), saved.assumed) == (as_stated(card), ())


@pytest.mark.parametrize("name", ["fastestdet", "nanodet-plus-m-416", "yolox-nano"])
def test_a_catalogue_models_bare_files_get_the_catalogues_card(name, shared_models, caplog):
    card = resolve_card(shared_models / name / f"{name}.param")
    assert replace(as_stated(card), files=None, outputs=None) == CATALOGUE[name].card
    assert all(word in caplog.text for word in ("BGR", "resized by", " head", "COCO's 80 labels"))


def pyramid(branch, *ending):
    """A graph's layers at 64x32: `branch` for each stride, in which # stands for the stride and @ for its cells."""
    layers = ["Input in 0 1 in 0=64 1=32 2=1", "Split fork 1 3 in in8 in16 in32"]
    for stride in (8, 16, 32):
        cells = str(64 * 32 // stride**2)
        shrink = "Pooling p# 1 1 in# p# 1=# 2=#", "Split s# 1 2 p# a# b#"
        layers += [line.replace("#", str(stride)).replace("@", cells) for line in (*shrink, *branch)]
    return [*layers, *ending]


def as_rows(source, width, name, activation=0):
    return (
        f"Convolution c{name} 1 1 {source} c{name} 0={width} 1=1 6={width} 9={activation}",
        f"Reshape r{name} 1 1 c{name} r{name} 0=-1 1={width}",
        f"Permute t{name} 1 1 r{name} {name} 0=1",
    )


TWO_BRANCHES = (
    "Convolution x# 1 1 a# x# 0=64 1=1 6=64",
    "Convolution y# 1 1 b# y# 0=2 1=1 6=2",
    "Concat j# 2 1 x# y# j#",
)
PLACED_ANCHORS = (
    "Convolution c# 1 1 a# c# 0=21 1=1 6=21 9=4",
    "Reshape r# 1 1 c# r# 0=@ 1=7 2=3",
    "Permute t# 1 1 r# t# 0=1",
    "MemoryData m# 0 1 m# 0=7 1=@ 2=3",
    "BinaryOp d# 2 1 t# m# d# 0=0",
    "Reshape l# 1 1 d# l# 0=7 1=-1",
)


@pytest.mark.parametrize(
    ("layers", "outputs", "head", "options"),
    [
        (pyramid([*as_rows("a#", 2, "u#", 4), *as_rows("b#", 32, "v#")]), "", "nanodet", {"logits": False, "bins": 8}),
        (pyramid(TWO_BRANCHES), "", "yolov8", {"decoded": False}),
        (pyramid(PLACED_ANCHORS, "Concat all 3 1 l8 l16 l32 out"), "outputs: [out]", "yolov5", {}),
        (pyramid(PLACED_ANCHORS), "outputs: [t8, t16, t32]", "yolov5", {"logits": False}),
    ],
    ids=["nanodet-pairs", "yolov8-grids", "yolov5-decoded", "yolov5-after-its-sigmoid"],
)
def test_other_layouts_are_recognised(tmp_path, layers, outputs, head, options):
    write_param(tmp_path, *layers)
    (tmp_path / "own.yaml").write_text(f"graph: model.param\n{outputs}")
    card = resolve_card(tmp_path / "own.yaml")
    assert (card.head, card.labels, card.preprocessing.colour) == (head, ("class0", "class1"), "grey")
    assert {key: getattr(card.head_options, key) for key in options} == options


def test_yolov7_is_told_from_yolov3_by_its_blocks(tmp_path):
    leaky = [f"Convolution e{n}# 1 1 a{n}# e{n}# 0=1 1=1 6=1 9=2 -23310=1,0.1" for n in range(4)]
    block = "Split f# 1 3 a# a0# a1# a2#", "Noop n# 1 1 b# a3#", *leaky, "Concat j# 4 1 e0# e1# e2# e3# j#"
    card = resolve_card(write_param(tmp_path, *pyramid([*block, "Convolution c# 1 1 j# c# 0=21 1=1 6=84"]))[0])
    assert (card.head, card.head_options.anchors, card.preprocessing.resize) == ("yolov5", YOLOV7_ANCHORS, "letterbox")


def test_yolo_fastestv2_is_recognised(tmp_path):
    layers = ["Input in 0 1 in", "Split fork 1 2 in in16 in32"]
    branch = (
        "Pooling p# 1 1 in# p# 1=# 2=#",
        "Split s# 1 3 p# a# b# c#",
        "Convolution box# 1 1 a# box# 0=12 1=1 6=36 9=4",
        "Convolution object# 1 1 b# object# 0=3 1=1 6=9 9=4",
        "Convolution class# 1 1 c# class# 0=80 1=1 6=240",
        "Softmax max# 1 1 class# max# 0=0 1=1",
        "Concat all# 3 1 box# object# max# all#",
        "Permute out# 1 1 all# out# 0=3",
    )
    layers += [line.replace("#", stride) for stride in ("16", "32") for line in branch]
    card = resolve_card(write_param(tmp_path, *layers)[0])
    assert (card.head, card.size, card.preprocessing.colour, len(card.labels)) == ("fastestv2", (352, 352), "bgr", 80)


@pytest.mark.parametrize(
    ("name", "exported"),
    [("yolo11n", "yolo11n"), ("YOLOv11s.pt", "yolo11s"), ("yolo8n", "yolov8n"), ("yolov5n", "yolov5nu")],
)
def test_a_copyleft_model_is_not_downloaded_but_its_export_is_explained(name, exported, capsys):
    for command in (["models", "pull", name], ["detect", "photo.jpg", "--model", name]):
        assert main(command) == 1
        assert f"yolo export model={exported}.pt format=onnx" in capsys.readouterr().err


def test_a_graph_that_takes_no_usual_size_asks_for_one(tmp_path):
    param, _ = write_param(tmp_path, "Input in 0 1 in", "Reshape r 1 1 in out 0=7 1=11")
    with pytest.raises(sightd.SightdError, match='needs a card that states "size"'):
        resolve_card(param)


def test_a_classifier_with_a_dense_layer_cannot_fit_each_frame(tmp_path):
    param, _ = write_param(
        tmp_path, "Input in 0 1 in 0=4 1=4 2=3", "InnerProduct dense 1 1 in out 0=2 2=96", weights=bytes(4 + 4 * 96)
    )
    assert resolve_card(param).head_options.logits
    with pytest.raises(sightd.SightdError, match="4x4 and runs at no other size"):
        sightd.Detector(param, size="fit")


def test_yolov6_has_the_head_of_yolox_but_not_its_pictures():
    assert resolve_card(shared("graphs/yolov6n.param")).preprocessing == ULTRALYTICS_INPUT


def test_the_scale_x_y_that_darknet2ncnn_folds_away_is_recovered():
    converted, original = (
        resolve_card(shared(f"graphs/yolov4-tiny.{suffix}")).head_options for suffix in ("param", "cfg")
    )
    assert converted == original
    assert (converted.scale_x_y, converted.anchors[0][:2]) == ((1.05,), (81, 82))


def test_a_card_overrides_only_what_it_states(tmp_path):
    card = tmp_path / "own.yaml"
    card.write_text(f"graph: {shared('graphs/yolov4-tiny.cfg')}\nanchors: [[1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1]]\n")
    assert vars(resolve_card(card).head_options).items() >= {("scale_x_y", (1.05,)), ("new_coords", False)}
    card.write_text(f"graph: {shared('graphs/yolov8n.ncnn.param')}\nsize: 320x192\npad: 0\nstrides: [8, 16, 32]\n")
    found = resolve_card(card)
    assert (found.head, found.size, found.head_options.decoded) == ("yolov8", (320, 192), False)
    assert found.preprocessing == replace(ULTRALYTICS_INPUT, pad=0)


@pytest.mark.parametrize(
    ("graph", "line", "pattern"),
    [
        ("yolov8n.ncnn.param", "labels: [a, b]", r"labels: .*out0 \(3549, 144\).* need 66; give 80 labels"),
        ("yolov8n.ncnn.param", "top_k: 3", "top_k: unknown key"),
        ("yolov8n.ncnn.param", "strides: [8, 16]", r"strides: .*3549 cells.* give 3380"),
        ("yolov8n.ncnn.param", "head: yolov3", r"head: .*YOLOv3 head reads grids.*not out0 \(3549, 144\)"),
        ("yolov8n.ncnn.param", "head: yolov5", r"head: .*out0 \(3549, 144\) is raw"),
        ("yolov4-tiny.cfg", "scale_x_y: [1, 1, 1]", "scale_x_y: .*has 3 values"),
        ("yolo11n.ncnn.param", "size: 320x320", "size: "),
    ],
)
def test_a_card_that_does_not_fit_its_graph_names_the_line(tmp_path, graph, line, pattern):
    (tmp_path / "own.yaml").write_text(f"graph: {shared('graphs') / graph}\n{line}\n")
    with pytest.raises(sightd.SightdError, match=rf"own\.yaml:2: {pattern}"):
        resolve_card(tmp_path / "own.yaml")


def test_a_graph_of_no_known_kind_is_described_and_the_error_says_what_its_card_must_state(tmp_path, capsys):
    layers = "Input in 0 1 in 0=8 1=8 2=3", "Convolution c 1 1 in c 0=7 1=1 6=21", "Reshape r 1 1 c out 0=-1 1=7"
    param, _ = write_param(tmp_path, *layers, weights=bytes(4 + 4 * 21))
    with pytest.raises(sightd.SightdError, match=r'gives out \(7, 64\); it needs a card that states "head" .*yolox'):
        sightd.Detector(param)
    assert main(["models", "inspect", str(param), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["outputs"], facts["card"], facts["backends"]["numpy"]) == ({"out": [7, 64]}, None, [])
    assert main(["models", "inspect", str(param), "--card"]) == 1
    assert facts["card_problem"] in capsys.readouterr().err


def test_a_draft_keeps_odd_labels_and_the_size_asked_for(toy_model, tmp_path, capsys):
    labels = ("null", "a, b: #c", "café 'x'")
    toy_model.with_suffix(".names").write_text("\n".join(labels), encoding="utf-8")
    (tmp_path / "draft.yaml").write_text(draft(capsys, toy_model.with_suffix(".param"), "--size", "256x128"))
    detector = sightd.Detector(tmp_path / "draft.yaml")
    assert detector.labels == labels
    assert [detection.box for detection in detector.detect(scene())] == [(64, 64, 96, 96), (96, 64, 128, 96)]


def test_an_ssds_labels_may_start_with_the_background(tmp_path):
    names = [f"thing{index}" for index in range(20)]
    card = f"graph: {shared('graphs/mobilenet_ssd.param')}\nlabels: [__background__, {', '.join(names)}]\n"
    (tmp_path / "own.yaml").write_text(card)
    assert resolve_card(tmp_path / "own.yaml").labels == tuple(names)


def test_the_ssd_head_gives_what_ncnns_output_layer_gives(tmp_path):
    """ncnn looks at only so many boxes of a class and has a threshold baked in, so both are set to sightd's."""
    threshold, source = 0.1, tmp_path / "source.param"
    text = shared("graphs/mobilenet_ssd.param").read_text()
    source.write_text(text.replace("2=100 4=2.500000e-01", f"2=3000 4={threshold}"))
    param, weights = seeded_pair(source, tmp_path / "seeded")
    card, image = resolve_card(param), random_image((3, 300, 300))

    net = ncnn.Net()
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    assert (net.load_param(str(param)), net.load_model(str(weights))) == (0, 0)
    with net.create_extractor() as extractor:
        extractor.input("data", ncnn.Mat(image).clone())
        expected = np.array(extractor.extract("output")[1])

    head = make_head(card, with_size(load_graph(param, None), card.size))
    found = head.decode(load_in_fp32(param, weights).run(image), threshold)
    kept = suppress(found, np.arange(len(found.scores)), card.nms_iou)
    assert len(kept) == len(expected) > 20
    assert (found.class_ids[kept] + 1).tolist() == expected[:, 0].tolist()
    np.testing.assert_allclose(found.scores[kept], expected[:, 1], atol=1e-4)
    np.testing.assert_allclose(found.boxes[kept] / 300, expected[:, 2:], atol=1e-4)
