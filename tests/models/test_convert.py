import numpy as np
import pytest

import sightd
from sightd.cli.main import main
from sightd.graph import ops
from sightd.graph.files import load_graph
from sightd.graph.seed import with_seeded_weights
from sightd.graph.transplant import transplant_weights
from sightd.imaging.pictures import read_picture
from sightd.models.cards.card import ModelFiles
from sightd.models.tools.convert import convert
from tests.support.engine.darknet import CFG, run_opencv, write_darknet_weights
from tests.support.engine.graphs import LEAKY, Builder, write_pair
from tests.support.engine.oracle import assert_close, load_in_fp32, random_image, run_ncnn
from tests.support.needs import shared


@pytest.fixture
def darknet(tmp_path):
    (tmp_path / "net.cfg").write_text(CFG)
    return ModelFiles(tmp_path / "net.cfg", write_darknet_weights(tmp_path / "net.cfg", tmp_path / "net.weights"))


def test_ncnn_runs_a_converted_model_as_opencv_runs_the_original(darknet, tmp_path):
    assert main(["models", "convert", *map(str, darknet), "-o", str(tmp_path / "new folder")]) == 0
    pair, image = (tmp_path / "new folder/net.param", tmp_path / "new folder/net.bin"), random_image((3, 24, 32))
    expected = run_opencv(*darknet, image)
    assert_close(run_ncnn(*pair, image, expected), expected)
    assert load_graph(*pair).yolo.scales[0].anchors == ((3, 4), (5, 6))


def test_ncnns_own_output_layer_finds_the_person_in_a_converted_model(tmp_path):
    source = ModelFiles(
        *(shared(f"models/yolo-fastest-1.1/yolo-fastest-1.1.{suffix}") for suffix in ("cfg", "weights"))
    )
    pair, rgb = convert(source, tmp_path), read_picture(shared("samples/camera.png"))
    rows = run_ncnn(*pair, (rgb.transpose(2, 0, 1) / 255).astype(np.float32), ["output"])["output"]
    best = sightd.Detector(pair.graph, size=(512, 512)).detect(rgb)[0]
    assert best.label == "person"
    assert any(np.allclose(row[2:].clip(0, 1) * 512, best.box, atol=0.1) for row in rows if row[0] == 1)


@pytest.mark.rig
def test_like_gives_the_headline_graph_darknets_weights(tmp_path):
    cfg, param = shared("models/yolov3/yolov3.cfg"), shared("models/yolov3/yolov3.param")
    weights = write_darknet_weights(cfg, tmp_path / "yolov3.weights")
    assert weights.stat().st_size == 248_007_048
    assert main(["models", "convert", str(cfg), str(weights), "--like", str(param), "-o", str(tmp_path)]) == 0

    image = abs(random_image((3, 416, 416)))
    heads = run_opencv(cfg, weights, image).values()
    expected = {name: grid.transpose(1, 2, 0) for name, grid in zip(("693", "694", "695"), heads, strict=True)}
    assert_close(load_in_fp32(param, tmp_path / "yolov3.bin", size=(416, 416)).run(image), expected)
    assert_close(run_ncnn(tmp_path / "yolov3.param", tmp_path / "yolov3.bin", image, expected), expected)
    weights.unlink()
    (tmp_path / "yolov3.bin").unlink()


def test_like_reproduces_the_makers_own_conversion(tmp_path):
    stem = shared("models/yolo-fastest-1.1") / "yolo-fastest-1.1"
    cfg, weights, param, published = (
        stem.with_name(f"{stem.name}.{suffix}") for suffix in ("cfg", "weights", "param", "bin")
    )
    ours, image = convert(ModelFiles(cfg, weights), tmp_path, like=param, fp16=True), abs(random_image((3, 320, 320)))
    assert ours.weights.stat().st_size == published.stat().st_size
    assert_close(load_in_fp32(*ours).run(image), load_in_fp32(param, published).run(image), 1e-2)


def twins(order, fused=True):
    """Two convolutions of one shape on one input, told apart only by what reads them."""
    builder = Builder(3, 8, 8)
    made = {name: builder.conv("in", 4, activation=LEAKY if fused else None) for name in order}
    made = made if fused else {name: builder.node(LEAKY, tensor) for name, tensor in made.items()}
    builder.concat(builder.pool(made["a"], 3, pad=1), made["b"])
    return builder.graph()


def test_twin_layers_are_matched_by_what_reads_them(tmp_path):
    donor, image = twins("ab"), random_image((3, 8, 8))
    moved = transplant_weights(donor, with_seeded_weights(twins("ba", fused=False)))
    results = [load_in_fp32(*write_pair(graph, tmp_path)).run(image) for graph in (donor, moved)]
    np.testing.assert_array_equal(*(result.popitem()[1] for result in results))


def test_layers_that_cannot_be_told_apart_are_refused():
    builder = Builder(3, 8, 8)
    builder.conv("in", 4)
    builder.conv("in", 4)
    with pytest.raises(sightd.SightdError, match="does not tell which is meant"):
        transplant_weights(builder.graph(), builder.graph())


def test_like_with_another_network_writes_nothing(darknet, tmp_path):
    like = convert(darknet, tmp_path / "like").graph
    like.write_text(like.read_text().replace("upsample_7 shortcut_3_copy0", "shortcut_3_copy0 upsample_7"))
    with pytest.raises(sightd.SightdError, match=r"net\.param:\d+: conv_9: .*different networks"):
        convert(darknet, tmp_path / "out", like=like)
    assert not (tmp_path / "out").exists()


def test_a_failure_in_mid_write_leaves_the_older_pair(darknet, tmp_path):
    pair = convert(darknet, tmp_path / "out")
    before = [path.read_bytes() for path in pair]
    darknet.weights.write_bytes(darknet.weights.read_bytes()[:-4] + np.float32("nan").tobytes())
    with pytest.raises(sightd.SightdError, match="NaN"):
        convert(darknet, tmp_path / "out")
    assert [path.read_bytes() for path in pair] == before
    assert sorted((tmp_path / "out").iterdir()) == sorted(pair)


def test_a_model_is_never_converted_onto_itself(darknet, tmp_path):
    with pytest.raises(sightd.SightdError, match="would overwrite the model itself"):
        convert(convert(darknet, tmp_path), tmp_path, fp16=True)


def test_weights_too_large_for_fp16_are_refused(tmp_path):
    builder = Builder(1, 1, 1)
    builder.node(ops.Conv(ops.Weights.of(np.full((1, 1, 1, 1), 7e4, np.float32)), None, ops.Window((1, 1))), "in")
    with pytest.raises(sightd.SightdError, match="beyond fp16"):
        convert(ModelFiles(*write_pair(builder.graph(), tmp_path)), tmp_path / "out", fp16=True)


def test_like_stores_zeros_for_a_bias_that_the_source_lacks(tmp_path):
    pairs = []
    for bias in (False, True):
        builder = Builder(3, 8, 8)
        builder.conv("in", 4, bias=bias)
        pairs.append(ModelFiles(*write_pair(builder.graph(), tmp_path, f"bias-{bias}")))
    result, image = convert(pairs[0], tmp_path / "out", like=pairs[1].graph), random_image((3, 8, 8))
    assert_close(run_ncnn(*result, image, ["t0"]), run_ncnn(*pairs[0], image, ["t0"]))
