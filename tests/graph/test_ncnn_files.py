import re
import struct

import numpy as np
import pytest

import sightd
from sightd.graph.files import load_graph
from sightd.models.cards.card import ModelFiles
from sightd.models.tools.convert import convert
from tests.support.engine.graphs import write_pair, write_param
from tests.support.engine.oracle import assert_close, load_in_fp32, random_image, run_ncnn
from tests.support.needs import shared

INPUT = "Input in 0 1 in 0=7 1=6 2=3"
CONV = "Convolution conv 1 1 in out 0=5 1=3 5=1 6=135"
RANDOM = np.random.default_rng(0)
VALUES, BIAS = RANDOM.normal(size=135).astype("<f4"), RANDOM.normal(size=5).astype("<f4").tobytes()
ENCODINGS = {
    "fp32": bytes(4) + VALUES.tobytes(),
    "fp32-tagged": struct.pack("<I", 0x0002C056) + VALUES.tobytes(),
    "fp16": struct.pack("<I", 0x01306B47) + VALUES.astype("<f2").tobytes() + bytes(2),
    "table": b"\1\0\0\0" + RANDOM.normal(size=256).astype("<f4").tobytes() + RANDOM.bytes(135) + bytes(1),
}
WEIGHTS = ENCODINGS["fp32"] + BIAS
IMAGE = random_image((3, 6, 7))
YOLO = "Yolov3DetectionOutput yolo 1 1 out boxes 0=1 1=1 -23304=8,1.,2.,3.,4.,5.,6.,7.,8. -23306=1,32. "


def run(param, weights, **options):
    return sightd.load_network(param, weights, backend="numpy", **options).run(IMAGE)


def assert_as_ncnn(files):
    found = run(*files)
    assert_close(found, run_ncnn(*files, IMAGE, found))


def refused(files, pattern):
    with pytest.raises(sightd.SightdError, match=pattern) as caught:
        run(*files)
    return str(caught.value)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_weight_encoding_with_its_padding(encoding, tmp_path):
    assert_as_ncnn(write_param(tmp_path, INPUT, CONV, weights=ENCODINGS[encoding] + BIAS))


@pytest.mark.parametrize(
    "keys",
    ["4=1", "4=2 14=0", "4=1 15=0 14=2 16=1", "3=2 13=1", "2=2 12=1", "3=2 4=-233", "3=2 4=-234", "9=1", "9=4",
     "9=2 -23310=1,1.000000e-01", "9=2 10=0.25,", "9=2 -23310=1,.5", "4=2 4=1", "31=3 -23330=4,3,9,9,9"],
)  # fmt: skip
def test_convolution_keys(keys, tmp_path):
    assert_as_ncnn(write_param(tmp_path, INPUT, f"{CONV} {keys}", weights=WEIGHTS))


@pytest.mark.parametrize(
    "layers",
    [
        ["Pooling p 1 1 in out 1=3 2=2"],
        ["Pooling p 1 1 in out 1=3 11=2 2=2 3=1 13=0 5=1"],
        ["Pooling p 1 1 in out 1=3 14=1 15=2 5=1"],
        ["Pooling p 1 1 in out 1=3 2=2 12=3 5=2"],
        ["Pooling p 1 1 in out 1=2 5=3"],
        ["Interp up 1 1 in out 0=1 1=2.0 2=3.0"],
        ["ReLU r 1 1 in out"],
        ["ReLU r 1 1 in out 0=.00001"],
        ["Split s 1 2 in a b", "Sigmoid g 1 1 a c", "Eltwise e 2 1 b c out 0=1"],
        ["Split s 1 3 in a b spare", "ReLU r 1 1 a c", "Concat j 2 1 c b out"],
    ],
    ids=lambda layers: layers[-1],
)
def test_other_layers(layers, tmp_path):
    assert_as_ncnn(write_param(tmp_path, INPUT, *layers))


def test_a_float_with_darknet2ncnns_suffix(tmp_path):
    assert run(*write_param(tmp_path, INPUT, "Interp up 1 1 in out 0=1 1=2.f 2=2"))["out"].shape == (3, 12, 14)


@pytest.mark.parametrize("mask", ["1077936128", "3.000000e+00", "3"])
def test_the_output_layer_becomes_head_settings(mask, tmp_path):
    graph = load_graph(*write_param(tmp_path, INPUT, CONV, f"{YOLO}-23305=1,{mask}", weights=WEIGHTS))
    assert graph.outputs == ("out",)
    assert graph.yolo.scales[0].anchors == ((7, 8),)


def test_any_blob_can_be_an_output(tmp_path):
    files = write_param(tmp_path, INPUT, f"{CONV}", "Split s 1 2 out a b", "ReLU r 1 1 a c", weights=WEIGHTS)
    names = ["c", "b", "out", "in"]
    assert_close(load_in_fp32(*files, outputs=names).run(IMAGE), run_ncnn(*files, IMAGE, names))
    with pytest.raises(sightd.SightdError, match='did you mean "out"'):
        run(*files, outputs=["outt"])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(" ", "\t").rstrip().encode(),
        lambda text: ("\n" + text.replace("\n", "  \n\n")).encode(),
    ],
    ids=["crlf", "bom", "utf-16", "tabs-and-no-final-newline", "blank-lines"],
)
def test_a_param_as_people_save_it(save, tmp_path):
    param, weights = write_param(tmp_path, INPUT, CONV, weights=WEIGHTS)
    saved = tmp_path / "mon modèle (1).param"
    saved.write_bytes(save(param.read_text()))
    np.testing.assert_array_equal(run(saved, weights)["out"], run(param, weights)["out"])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_weights_cut_at_every_length(encoding, tmp_path):
    whole = ENCODINGS[encoding] + BIAS
    param, weights = write_param(tmp_path, INPUT, CONV)
    for length in range(len(whole)):
        weights.write_bytes(whole[:length])
        refused((param, weights), rf"model\.bin ends after {length:,} bytes, but layer conv needs those up to \d")


@pytest.mark.parametrize(
    ("weights", "pattern"),
    [
        (WEIGHTS + bytes(8), "has 572 bytes, but model.param uses 564 and leaves 8 spare"),
        (WEIGHTS[:8] + struct.pack("<f", np.nan) + WEIGHTS[12:], "layer conv has weights that are NaN"),
        (struct.pack("<I", 0x000D4B38) + WEIGHTS[4:], "int8 weights"),
    ],
    ids=["spare", "nan", "int8"],
)
def test_weights_that_do_not_belong(weights, pattern, tmp_path):
    refused(write_param(tmp_path, INPUT, CONV, weights=weights), pattern)


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        (b"\n\n<!DOCTYPE html>\n<html><body>7767517</body></html>", "is a web page.*raw file"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 247691680\n",
            "Git LFS pointer.*247,691,680",
        ),
        (b"\xdd\x85\x76\x00" + bytes(60), r"binary ncnn graph \(\.param\.bin\)"),
        (b"PK\x03\x04" + bytes(60), "zip archive"),
    ],
)
@pytest.mark.parametrize("which", [0, 1], ids=["as-param", "as-bin"])
def test_files_that_are_something_else(content, pattern, which, tmp_path):
    files = write_param(tmp_path, INPUT, CONV, weights=WEIGHTS)
    files[which].write_bytes(content)
    assert refused(files, pattern).startswith(str(files[which]))


def test_swapped_missing_and_empty_files(tmp_path):
    param, weights = write_param(tmp_path, INPUT, CONV, weights=WEIGHTS)
    refused((weights, param), "model.bin holds binary data.*swapped")
    refused((param, param), "model.param is a graph's text, not the weights")
    refused((param, tmp_path / "gone.bin"), "gone.bin: No such file")
    refused((param, tmp_path), "is a folder")
    param.write_text("")
    refused((param, weights), "model.param is empty")


@pytest.mark.parametrize(
    ("edit", "pattern"),
    [
        (("7767517", "Skip to content\nRaw Blame\n7767517"), ":3: the graph starts here.*web page"),
        (("6=135\n", "6=135\n(c) 2026 Some Site\n"), ":5: .* follows the 2 layers"),
        (("2 2\n", "2000000000 2\n"), ":2: declares 2,000,000,000 layers.*limits"),
        (("2 2\n", "-2 2\n"), ":2: expected the counts"),
        (("2 2\n", "3 2\n"), ":2: declares 3 layers, but 2 follow"),
        (("2 2\n", "1 2\n"), ":4: .* follows the 1 layers"),
        (("2 2\n", "2 1\n"), ":2: declares 1 blobs, but the layers write 2"),
        (("Convolution conv", "conv"), ":4: expected a layer's type"),
        (("Convolution", "Convolutionn"), ":4: unsupported layer: Convolutionn"),
        (("1 1 in out", "1 1 inn out"), ':4: .*reads the blob "inn"'),
        (("1 1 in out", "1 1 in in"), ":4: .*a second time"),
        (("1 1 in out", "2 1 in out"), ":4: .*names fewer blobs"),
        (("6=135", "6=135 9=2 -23310=1,1,000000e-01"), ":4: .*decimal commas"),
        (("6=135", "6=135 18=0,5"), ":4: .*decimal commas"),
        (("6=135", "6=135 9=2 10=0.1"), ":4: .*must be an array"),
        (("6=135", "6=135 9=2 10=0,1"), ":4: .*needs one slope"),
        (("6=135", "6=135 18=nan"), ":4: .*must be a number"),
        (("6=135", "6=135 77=1"), ":4: .*id from 0 to 31"),
        (("6=135", "6=134"), ":4: .*134 weights do not divide"),
        (("6=135", "6=2000000025"), ":4: .*weight count.* to 536,870,912"),
        (("0=5", "0=-5"), r":4: .*\(outputs\) must be a whole number from 1"),
        (("1=3", "1=3 3=0"), r":4: .*\(stride\)"),
        (("6=135", "6=135 4=999999"), r":4: .*\(padding\)"),
        (("0=7 1=6", "0=2 1=2"), ":4: conv: its 3x3 kernel is larger"),
        (("0=7 1=6", "0=60000 1=60000"), "must hold 1 to 16,777,216 pixels"),
        (("0=7 1=6", ""), "states no input size"),
    ],
)
def test_a_faulty_param_names_its_line(edit, pattern, tmp_path):
    param, weights = write_param(tmp_path, INPUT, CONV, weights=WEIGHTS)
    param.write_text(param.read_text().replace(*edit, 1))
    refused((param, weights), re.escape(str(param)) + pattern if pattern[0] == ":" else pattern)


def test_everything_unsupported_is_listed_at_once(tmp_path):
    layers = ["GELU a 1 1 in a", "GELU b 1 1 a b", "Convolution c 2 1 b b c 19=1", "Swish d 1 1 c d", "LSTM e 1 1 d e"]
    lines = refused(write_param(tmp_path, INPUT, *layers), "unsupported").splitlines()
    assert [line.partition("model.param")[2] for line in lines[:-1]] == [
        ":4: unsupported layer: GELU",
        ":6: unsupported layer: Convolution with dynamic weights",
        ":8: unsupported layer: LSTM",
    ]


def test_a_tensor_beyond_the_limit_is_refused(tmp_path):
    layers = [f"Interp up{n} 1 1 {source} b{n} 0=1 1=64.0 2=64.0" for n, source in enumerate(["in", "b0", "b1"])]
    refused(write_param(tmp_path, INPUT, *layers), ":5: up1: a tensor of 3x24576x28672 is over the limit")


def test_weights_rewritten_after_opening_are_not_mixed_in(tmp_path):
    param, weights = write_param(tmp_path, INPUT, CONV, weights=WEIGHTS)
    graph = load_graph(param, weights)
    weights.write_bytes(WEIGHTS[:100])
    with pytest.raises(sightd.SightdError, match="changed while it was in use"):
        graph.nodes[0].op.weights.read()


def test_fp16_is_written_as_ncnn_reads_it(tmp_path):
    graph = load_graph(*write_param(tmp_path, INPUT, CONV, weights=WEIGHTS))
    files = write_pair(graph, tmp_path / "half", fp16=True)
    assert files[1].read_bytes() == ENCODINGS["fp16"] + BIAS
    assert_as_ncnn(files)


def test_an_input_may_leave_its_size_open(tmp_path):
    files = write_param(tmp_path, "Input in 0 1 in 0=-1 1=-233 2=3", CONV, weights=WEIGHTS)
    assert_close(run(*files, size=(7, 6)), run_ncnn(*files, IMAGE, ["out"]))


def test_ceil_pooling_is_refused_where_no_window_fits(tmp_path):
    """ncnn gives a row of the lowest float there."""
    refused(write_param(tmp_path, INPUT, "Pooling p 1 1 in out 1=7 2=2"), "7x7 kernel is larger")


def test_graphs_that_would_take_for_ever_are_refused(tmp_path):
    joins = [f"Concat c{n} 256 1 {'in ' * 256}b{n}" for n in range(65)]
    refused(write_param(tmp_path, INPUT, *joins), "limit of 16,384 inputs")
    pools = [f"Pooling p{n} 1 1 in b{n} 1=64" for n in range(60)]
    refused(write_param(tmp_path, "Input in 0 1 in 0=4096 1=4096", *pools), "operations, over the limit")


@pytest.mark.parametrize(
    ("layers", "pattern"),
    [
        (["Softmax s 1 1 in out 0=1"], "older ncnn"),
        (["Softmax s 1 1 in out 0=3 1=1"], "axis 3, which its 3x6x7 input does not have"),
        (["Reshape r 1 1 in out 0=5 1=-1"], "Reshape cannot make -1x5 of 3x6x7"),
        (['Reshape r 1 1 in out 6="*(0w,1h)"'], "not a list of lengths that its 1 inputs give"),
        (['Reshape r 1 1 in out 6="//(0w,0)"'], "has no value"),
        (['Reshape r 1 1 in out 6="lshift(1,2147483647)"'], "has no value"),
        (["PriorBox p 1 1 in out -23300=1,2.0 9=7 10=6 11=0.0"], "a step of 0"),
        (["Permute p 1 1 in out 0=7"], "needs more axes"),
        (["Crop c 1 1 in out 0=9 3=1 4=1 5=1"], "cannot take 9 to 7 along axis 2"),
        (["Slice c 1 2 in a b -23300=2,3,-233"], "cannot take 3 to 3"),
        (["ShuffleChannel c 1 1 in out 0=2"], "2 groups do not divide"),
        (["Padding p 1 1 in out 0=6 4=2"], "cannot reflect 6"),
        (["Flatten f 1 1 in a", "Pooling p 1 1 a out 1=2"], "needs channels, height and width, but reads 126"),
        (["Split s 1 2 in a b", "Permute p 1 1 a c 0=1", "BinaryOp o 2 1 b c out"], "cannot combine 3x6x7 and 3x7x6"),
        (["Split s 1 2 in a b", "MatMul m 2 1 a b out"], "cannot multiply"),
        (["BinaryOp o 1 1 in out"], "needs 2 input"),
        (["Interp i 1 1 in out 0=2 1=0.1"], "a side of 0"),
    ],
)
def test_layers_that_do_not_fit_say_why(layers, pattern, tmp_path):
    assert re.match(r".*model\.param:\d: ", refused(write_param(tmp_path, INPUT, *layers), pattern))


def test_padding_needs_a_value_for_each_channel(tmp_path):
    """ncnn reads past the end of a shorter list."""
    refused(write_param(tmp_path, INPUT, "Padding p 1 1 in out 0=1 6=1", weights=bytes(4)), "1 padding value")


def test_a_tagged_constant(tmp_path):
    layers = "MemoryData m 0 1 m 0=135 21=0", "Flatten f 1 1 in flat", "Concat c 2 1 flat m out"
    files = write_param(tmp_path, INPUT, *layers, weights=ENCODINGS["fp16"])
    assert_as_ncnn(files)
    assert_close(run_ncnn(*convert(ModelFiles(*files), tmp_path / "again"), IMAGE, ["out"]), run(*files), 0)


def test_a_long_chain_of_factors_after_a_convolution(tmp_path):
    chain = [f"BinaryOp m{n} 1 1 {f'b{n - 1}' if n else 'out'} b{n} 0=2 1=1 2=-1.0" for n in range(2000)]
    (found,) = run(*write_param(tmp_path, INPUT, CONV, *chain, weights=WEIGHTS)).values()
    assert_close({"out": found}, run(*write_param(tmp_path, INPUT, CONV, weights=WEIGHTS)), 0)


@pytest.mark.parametrize("name", ["fastestdet", "yolo11n-person-int8", "yolov5-lite-s-int8"])
def test_an_ncnn_model_is_converted_with_all_its_layers(name, tmp_path):
    files, image = (
        ModelFiles(*(shared(f"models/{name}/{name}.{suffix}") for suffix in ("param", "bin"))),
        random_image((3, 480, 480)),
    )
    outputs, pair = load_graph(*files).outputs, convert(files, tmp_path, fp16=True)
    assert pair.weights.read_bytes() == files.weights.read_bytes()
    assert_close(run_ncnn(*pair, image, outputs), run_ncnn(*files, image, outputs), 0)
