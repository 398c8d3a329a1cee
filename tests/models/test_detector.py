import numpy as np
import pytest

import sightd
from sightd.core.errors import ConfigError
from sightd.graph import ops
from sightd.imaging.pictures import read_picture
from sightd.models.cards.card import ModelFiles
from sightd.models.cards.resolve import resolve_card
from sightd.models.catalogue.entries import CATALOGUE, YOLOV3_ANCHORS
from sightd.models.tools.convert import convert
from tests.support.engine.graphs import Builder, write_pair
from tests.support.needs import all_backends, native, shared
from tests.support.toy import cell_box, scene


def found(detector, rgb):
    return [(detection.label, pytest.approx(list(detection.box))) for detection in detector.detect(rgb)]


def with_card(card, text):
    card.write_text(card.read_text() + text)
    return card


@pytest.mark.parametrize("backend", all_backends())
def test_labels_and_boxes_in_the_pictures_pixels_best_first(toy_model, backend):
    detector = sightd.Detector(toy_model, native(backend))
    red, blue = detector.detect(scene("red", 3, 0) + (scene("blue", 0, 3) * 0.8).astype(np.uint8))
    assert red == sightd.Detection("red", 0, red.score, (192, 0, 256, 32))
    assert blue == sightd.Detection("blue", 2, blue.score, (0, 96, 64, 128))
    assert 1 > red.score > blue.score > 0.4
    assert (detector.labels, detector.backend) == (("red", "green", "blue"), backend)


def test_arrays_of_any_stride(toy_model):
    detector, rgb = sightd.Detector(toy_model), scene()
    views = [
        np.asfortranarray(rgb),
        rgb[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        rgb.repeat(2, 0).repeat(3, 1)[::2, ::3],
        np.dstack([rgb, rgb])[..., :3],
        np.frombuffer(rgb.tobytes(), np.uint8).reshape(rgb.shape),
    ]
    assert [found(detector, view) for view in views] == [[("red", cell_box())]] * len(views)


def test_a_network_takes_any_stride_and_returns_arrays_that_it_never_touches_again(toy_model):
    network = sightd.load_network(toy_model.with_suffix(".param"))
    image = np.random.default_rng(0).random((3, 128, 128), np.float32)
    first = network.run(image)["grid"]
    network.run(np.zeros_like(image))
    for view in (np.asfortranarray(image), image[:, ::-1].copy()[:, ::-1], image.astype(">f8")):
        np.testing.assert_array_equal(network.run(view)["grid"], first)


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda card: sightd.Detector(card).detect(np.zeros((8, 8, 3))), "must be uint8 RGB"),
        (lambda card: sightd.Detector(card).detect(np.zeros((3, 8, 8), np.uint8)), r"not uint8 of shape \(3, 8, 8\)"),
        (lambda card: sightd.Detector(card).detect(np.zeros((0, 8, 3), np.uint8)), "empty"),
        (lambda card: sightd.Detector(card, threshold=40), "from 0 to 1"),
        (lambda card: sightd.Detector(card, backend="nativ"), 'did you mean "native"'),
        (lambda card: sightd.Detector(card, threads=0), "threads must be"),
        (lambda card: sightd.Detector(card, precision="fp16"), "no fp16"),
        (lambda card: sightd.Detector(card, size=(1.5, 2)), "whole numbers"),
        (lambda card: sightd.Detector(card.with_suffix(".bin")), "name the .param"),
        (lambda card: sightd.Detector(None), "text or a path"),
        (lambda card: sightd.Detector(card).detect([[1], [1, 2]]), "not an array"),
        (lambda card: sightd.load_network(""), "is a folder"),
        (lambda card: sightd.load_network("a\0.param"), "cannot be a file's name"),
        (lambda card: sightd.load_network(card.with_suffix(".param"), outputs=[693]), 'no blob "693"'),
        (lambda card: sightd.Detector("yolov3tiny"), 'did you mean "yolov3-tiny"'),
        (lambda card: sightd.load_network(card.with_suffix(".param")).run(np.zeros((128, 128, 3))), r"\(3, 128, 128\)"),
    ],
)
def test_a_wrong_call_raises_a_sightd_error(toy_model, call, pattern):
    with pytest.raises(sightd.SightdError, match=pattern):
        call(toy_model)


def test_a_bgr_card_swaps_the_channels(toy_model):
    assert found(sightd.Detector(with_card(toy_model, "colour: bgr\n")), scene("red")) == [("blue", cell_box())]


def test_a_letterbox_is_undone_and_a_box_in_its_padding_is_dropped(toy_model):
    rgb = np.zeros((128, 256, 3), np.uint8)
    rgb[64:, 64:128, 1] = 255
    detector = sightd.Detector(with_card(toy_model, "resize: letterbox\npad: 255\n"))
    assert found(detector, rgb) == [("green", [64, 64, 128, 128])]


def test_fit_follows_each_pictures_shape(toy_model):
    detector, wide = sightd.Detector(toy_model, size="fit"), np.zeros((128, 256, 3), np.uint8)
    wide[:64, 192:, 2] = 255
    assert found(detector, wide) == [("blue", [192, 0, 256, 64])]
    assert found(detector, wide.transpose(1, 0, 2)) == [("blue", [0, 192, 64, 256])]


@pytest.mark.parametrize(
    "saved", [b"\xef\xbb\xbfred\r\ngreen\r\nblue", b"\nred\t\n\n green\nblue\n\n", "red\ngreen\nblue".encode("utf-16")]
)
def test_labels_as_people_save_them(toy_model, saved):
    toy_model.with_suffix(".names").write_bytes(saved)
    assert sightd.Detector(toy_model).labels == ("red", "green", "blue")


def test_a_card_overrides_the_graph(toy_model):
    toy_model.write_text("version: 1\ngraph: toy.param\nsize: 256x128\nlabels: [no, 12:30, 0123]\nanchors: [[16, 8]]\n")
    rgb = np.zeros((128, 256, 3), np.uint8)
    rgb[:32, :32, 2] = 255
    assert found(sightd.Detector(toy_model), rgb) == [("0123", [8, 12, 24, 20])]


@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("color: bgr", 'color: unknown key; did you mean "colour"'),
        ("resize: fit", "resize: expected 'stretch', 'letterbox'"),
        ("mean: [1, 2]", "mean: expected one value, or one for each"),
        ("head: yolo3", 'head: .*did you mean "yolov3"'),
        ("outputs: [gird]", 'outputs: .*did you mean "grid"'),
        ("anchors: [[1, -2]]", "anchors: expected a number greater than 0"),
        ("anchors: [[1, 2, 3]]", "anchors: .*pairs"),
        ("anchors: [[1, 2, 3, 4, 5, 6]]", "anchors: .*the anchors are wrong"),
        ("size: 16x16", "size: .*kernel is larger"),
        ("weights: typo.bin", "weights: cannot read .*typo.bin"),
        ("version: 2", "version: .*newer sightd"),
    ],
)
def test_a_faulty_card_names_its_line(toy_model, line, pattern):
    with pytest.raises(ConfigError, match=rf"toy\.yaml:3: {pattern}"):
        sightd.Detector(with_card(toy_model, line))


def test_too_few_labels_are_caught_at_load(toy_model):
    toy_model.with_suffix(".names").write_text("red\ngreen\n")
    with pytest.raises(sightd.SightdError, match=r"toy\.yaml:2: labels: .*give 3 labels"):
        sightd.Detector(toy_model)
    with pytest.raises(sightd.SightdError, match=r"toy\.names: .*give 3 labels"):
        sightd.Detector(toy_model.with_suffix(".param"))


def test_a_graph_that_is_no_yolov3_is_refused(tmp_path):
    builder = Builder(3, 8, 8)
    builder.node(ops.Permute((1, 2, 0)), builder.conv("in", 84))
    with pytest.raises(sightd.SightdError, match=r"t1 \(8, 8, 84\), where YOLOv3 has"):
        sightd.Detector(write_pair(builder.graph(), tmp_path)[0])


def test_a_bare_graph_without_weights_says_what_is_assumed(caplog):
    card = resolve_card(shared("models/yolov3/yolov3.param"))
    assert (card.size, card.head_options.anchors, card.labels[0]) == ((416, 416), YOLOV3_ANCHORS, "person")
    assert all(word in caplog.text for word in ("416x416", "RGB", "1/255", "stretch", "anchors of YOLOv3", "COCO"))


def test_a_bare_channel_last_graph_finds_what_the_catalogue_model_finds(shared_models, tmp_path):
    param, source = shared("graphs/yolov3-tiny.param"), shared_models / "yolov3-tiny/yolov3-tiny"
    pair = convert(ModelFiles(source.with_suffix(".cfg"), source.with_suffix(".weights")), tmp_path, like=param)
    rgb = read_picture(shared("samples/camera.png"))
    expected = sightd.Detector("yolov3-tiny", threshold=0.2).detect(rgb)
    assert sightd.Detector(pair.graph, threshold=0.2).detect(rgb) == expected
    assert expected[0].label == "person"


def test_the_catalogues_anchors_are_those_of_the_graphs(shared_models):
    for name, graph in (("yolov3", "yolov3.cfg"), ("yolo-fastest-1.1", "*.param"), ("yolo-fastest-1.1-xl", "*.param")):
        card = resolve_card(next((shared_models / name).glob(graph)))
        assert card.head_options == CATALOGUE[name].card.head_options


def test_the_published_yolov3_tiny_gets_the_anchors_that_it_was_trained_with(shared_models, tmp_path):
    cfg, right = shared_models / "yolov3-tiny/yolov3-tiny.cfg", CATALOGUE["yolov3-tiny"].card.head_options
    converted = convert(ModelFiles(cfg, cfg.with_suffix(".weights")), tmp_path)
    assert resolve_card(cfg).head_options == resolve_card(converted.graph).head_options == right
    # Other weights were trained with the mask that the file states.
    (tmp_path / "own.cfg").write_text(cfg.read_text())
    assert resolve_card(tmp_path / "own.cfg").head_options.anchors[1] == (10, 14, 23, 27, 37, 58)
