"""ONNX files as exporters write them, and as they arrive damaged."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest

import sightd
from sightd.backends.planning.fp16 import convert_to_fp16
from sightd.backends.registry import prepared
from sightd.core import limits
from sightd.graph import ops
from sightd.graph.files import load_graph
from sightd.graph.shapes import with_size
from tests.graph.onnx import operator_cases
from tests.graph.onnx.operator_cases import CASES, conv
from tests.support.engine.onnx_files import OnnxBuilder, mutate, run_onnxruntime
from tests.support.engine.oracle import assert_close, random_image
from tests.support.needs import native

IMAGE = random_image((3, 8, 10))


def run(path, image=IMAGE, **options):
    return sightd.load_network(path, backend="numpy", **options).run(image)


def simplified(path):
    graph = load_graph(path, None)
    return prepared(with_size(graph, graph.declared_size))


@pytest.fixture
def model(tmp_path):
    """Its weights are large enough to be read from the file when they are needed."""
    b = OnnxBuilder(3, 8, 10)
    return b.write(tmp_path, b.Relu(conv(b, 64, x=conv(b, 3, 64))))


def with_external_data(path, location="weights.data"):
    onnx = OnnxBuilder().onnx
    onnx.save(onnx.load(path), path, save_as_external_data=True, location=location)


def test_open_sides_take_any_size(tmp_path):
    b = OnnxBuilder()
    b.input("in", np.float32, ("batch", 3, "height", "width"))
    path = b.write(tmp_path, operator_cases.shape_arithmetic(b, 3, None, None))
    for height, width in ((6, 9), (11, 4)):
        image = random_image((3, height, width))
        assert_close(run(path, image, size=(width, height)), run_onnxruntime(path, image))
    with pytest.raises(sightd.SightdError, match="states no input size"):
        run(path)


def test_a_picture_with_its_channels_last_is_given_like_any_other(tmp_path):
    b = OnnxBuilder(8, 10, 3)
    path = b.write(tmp_path, conv(b, 3, x=b.Transpose("in", perm=[0, 3, 1, 2])))
    assert_close(run(path), run_onnxruntime(path, IMAGE.transpose(1, 2, 0)))


def test_fp16_weights_with_their_casts_out_of_order(tmp_path):
    b = OnnxBuilder(3, 8, 10)
    weights = b.weights(100, 3, 3, 3).astype(np.float16)
    expected = run_onnxruntime(b.write(tmp_path, b.Conv("in", weights.astype(np.float32), names=["out"])), IMAGE)
    b = OnnxBuilder(3, 8, 10)
    b.Cast(b.Conv("half", weights), to=1, names=["out"])
    b.Cast("in", to=10, names=["half"])
    assert_close(run(b.write(tmp_path, "out")), expected)


def test_a_branch_on_a_shape(tmp_path):
    b = OnnxBuilder(3, 8, 10)
    helper, x = b.onnx.helper, b.Exp("in")
    result = [helper.make_empty_tensor_value_info("result")]
    then, otherwise = (
        helper.make_graph([helper.make_node(kind, [x], ["result"])], kind, [], result) for kind in ("Neg", "Sqrt")
    )
    conditions = (b.Equal(b.Gather(b.Shape("in"), 1), channels) for channels in (3, 4))
    path = b.write(tmp_path, [b.If(condition, then_branch=then, else_branch=otherwise) for condition in conditions])
    assert_close(run(path), run_onnxruntime(path, IMAGE))


def test_any_tensor_can_be_an_output_and_what_follows_it_need_not_be_right_for_the_size(tmp_path):
    b = OnnxBuilder(3, 8, 10)
    path = b.write(tmp_path, b.Reshape(b.Neg("in", names=["inner"]), [1, 240]))
    assert_close(run(path, IMAGE[:, :5], size=(10, 5), outputs=["inner"]), {"inner": -IMAGE[:, :5]})
    with pytest.raises(sightd.SightdError, match=r"node1: Reshape: .* at input size 10x5; the graph was made for 10x8"):
        run(path, size=(10, 5))


def test_external_data_and_a_cached_file_without_the_suffix(model):
    expected = run_onnxruntime(model, IMAGE)
    with_external_data(model)
    assert_close(run(model), expected)
    assert_close(run(stored := model.rename(model.with_name("5f3a9c")), weights=stored), expected)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_is_read_only_from_the_models_folder(model, tmp_path, way):
    with_external_data(model)
    onnx, inner = OnnxBuilder().onnx, tmp_path / "inner"
    inner.mkdir()
    (inner / "link").symlink_to(tmp_path / "weights.data")
    proto = onnx.load(model, load_external_data=False)
    for entry in (entry for tensor in proto.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = {"relative": "../weights.data", "absolute": str(tmp_path / "weights.data")}.get(way, way)
    (inner / "model.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(sightd.SightdError, match="outside the model's folder"):
        run(inner / "model.onnx")


def test_external_data_that_is_short_or_missing_is_named(model):
    with_external_data(model)
    data = model.with_name("weights.data")
    data.write_bytes(data.read_bytes()[:-4])
    with pytest.raises(sightd.SightdError, match=r"weights\.data ends after .* cut short"):
        run(model)
    data.unlink()
    with pytest.raises(sightd.SightdError, match=r"cannot read .*weights\.data"):
        run(model)


def test_weights_stay_in_their_file_and_a_change_to_it_is_noticed(model):
    graph = load_graph(model, None)
    model.write_bytes(model.read_bytes() + b"\0")
    with pytest.raises(sightd.SightdError, match="changed while it was in use"):
        next(graph.convolutions())[1].weights.read()


@pytest.mark.parametrize(
    ("change", "pattern"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[: len(data) // 2], "is cut short or damaged"),
        (lambda data: data[:-23], "cut short"),
        (lambda data: b"PK\x03\x04" + data, "a PyTorch file, not an ONNX model"),
        (lambda data: b"<!DOCTYPE html>", "a web page"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: b"7767517\n", "is not an ONNX model"),
        (lambda data: data[:-2000] + b"\xff" * 400 + data[-1600:], "NaN or infinite"),
    ],
)
def test_a_wrong_file_says_what_it_is(model, change, pattern):
    model.write_bytes(change(model.read_bytes()))
    with pytest.raises(sightd.SightdError, match=pattern):
        run(model)


def test_a_huge_file_is_refused_unread(model):
    with model.open("ab") as file:
        file.truncate(limits.MAX_ONNX_BYTES + 1)
    with pytest.raises(sightd.SightdError, match="larger than the limit"):
        run(model)


@pytest.mark.parametrize(
    ("build", "pattern"),
    [
        (lambda b: b.Det(b.Fancy("in", domain="acme")), "node1: unsupported operator: Det\n.*node0: .*: acme.Fancy"),
        (
            lambda b: b.Resize("in", None, [1, 1, 2.0, 2], mode="sinc"),
            'node0: unsupported operator: Resize with mode "',
        ),
        (lambda b: b.Add("in", b.input("other", np.float32, (1,))), 'the input "other"'),
        (lambda b: b.Relu(b.input("in", np.float32, (4, 3, 8, 10))), "takes 4 pictures at once"),
        (lambda b: b.Relu(b.input("in", np.int64, (1, 128))), "has 0 inputs of"),
        (lambda b: b.Relu("t0_0"), "node0: depends on its own result"),
        (lambda b: b.Add("in", b.ConstantOfShape([1 << 40])), "node0: .*over the limit"),
        (lambda b: b.Gather("in", 3, axis=1), "node0: .*index beyond axis 1"),
    ],
)
def test_a_graph_that_cannot_run_says_why(tmp_path, build, pattern):
    b = OnnxBuilder(3, 8, 10)
    with pytest.raises(sightd.SightdError, match=pattern):
        run(b.write(tmp_path, build(b)))


@pytest.mark.parametrize("kind", ["FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "INT8", "INT64", "UINT32"])
def test_values_that_are_listed_as_numbers(kind, tmp_path):
    b, values = OnnxBuilder(3, 8, 10), np.arange(10) * 3 - (0 if kind == "UINT32" else 5)
    b.constants.append(b.onnx.helper.make_tensor("listed", getattr(b.onnx.TensorProto, kind), [10], values.tolist()))
    (found,) = run(b.write(tmp_path, b.Add("in", b.Cast("listed", to=1)))).values()
    assert found == pytest.approx(IMAGE + values, abs=0.02)


def test_reading_a_file_does_not_import_the_package(model):
    script = "import sys, sightd; sightd.load_network(sys.argv[1], backend='numpy'); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-P", "-c", script, model], text=True).split()
    assert "sightd.graph.onnx.reader" in imported
    assert "onnx" not in imported


def test_without_the_package_the_extra_is_named(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(sightd.SightdError, match=r"sightd\[onnx\]"):
        run(model)


def test_a_qdq_file_keeps_its_scales_on_its_convolution(tmp_path):
    b = OnnxBuilder(3, 8, 10)
    graph = simplified(b.write(tmp_path, operator_cases.qdq_convolution(b, 3, 8, 10)))
    first, convolution, _pool = (node.op for node in graph.nodes)
    assert (first, convolution.activation) == (ops.Quantized(2**-7, -5), ops.Quantized(2**-6, -128))
    assert convolution.weights.levels == ops.Levels((2**-8, 2**-9, 2**-7), (0, -28, 12))


def test_dynamic_int8_becomes_plain_convolutions(tmp_path):
    b = OnnxBuilder(3, 8, 10)

    def layer(x, kind, weights, bias):
        levels, scale, zero = b.DynamicQuantizeLinear(x, outputs=3)
        sums = getattr(b, kind)(levels, operator_cases.levels(b, np.uint8, *weights), zero, np.uint8(120))
        return b.Add(b.Mul(b.Cast(sums, to=1), b.Mul(scale, 0.002)), b.weights(*bias))

    path = b.write(
        tmp_path, layer(layer("in", "ConvInteger", (4, 3, 3, 3), (1, 4, 1, 1)), "MatMulInteger", (8, 5), (5,))
    )
    assert [type(node.op) for node in simplified(path).nodes if not isinstance(node.op, ops.Movement)] == [ops.Conv] * 2
    assert_close(run(path), run_onnxruntime(path, IMAGE), 0.02)


def test_indices_and_all_that_follows_them_stay_out_of_fp16(tmp_path):
    b = OnnxBuilder(3, 8, 10)
    _, indices = b.TopK(conv(b, 3), [5], outputs=2)
    graph, fp16_tensors = convert_to_fp16(
        simplified(b.write(tmp_path, conv(b, 6, x=b.Cast(b.Add(indices, 3000), to=1))))
    )
    assert [node.name for node in graph.nodes if node.output in fp16_tensors] == ["node0"] * 2


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.rig)])
def test_a_mutated_file_is_refused_or_runs_on_both_backends(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TENSOR_VALUES", 1 << 18)
    monkeypatch.setattr(limits, "MAX_FOLDED_VALUES", 1 << 16)
    random, path, ran = np.random.default_rng(seed), tmp_path / "model.onnx", 0
    for opset, build in list(CASES.values()) * (8 if seed else 2):
        b = OnnxBuilder(3, 8, 10, opset=opset)
        model = b.model(build(b, 3, 8, 10))
        mutate(model, random)
        data = bytearray(model.SerializeToString())
        if random.random() < 0.2:
            data[random.integers(len(data))] = random.integers(256)
        path.write_bytes(data)
        with contextlib.suppress(sightd.SightdError):
            expected = run(path)
            found = sightd.load_network(path, backend=native(), threads=1, precision="fp32").run(IMAGE)
            assert [values.shape for values in found.values()] == [values.shape for values in expected.values()]
            ran += 1
    assert ran > len(CASES) // 2
