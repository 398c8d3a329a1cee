"""Graphs that are written as ONNX give the same results on ONNX Runtime, and when they are read again."""

import pytest

import sightd
from sightd.backends.numpy.backend import NumpyProgram
from sightd.backends.registry import prepared
from sightd.graph import ops
from sightd.graph.files import load_graph
from sightd.graph.shapes import with_size
from tests.backends.cases import CASES
from tests.graph.onnx.operator_cases import CASES as ONNX_CASES
from tests.support.engine.onnx_files import OnnxBuilder, onnx_package, run_onnxruntime
from tests.support.engine.oracle import assert_close, random_image
from tests.support.engine.scripts import Script, conv


def write(graph, folder, sizes=None):
    onnx = onnx_package()
    from sightd.graph.onnx.export.sizes import at_other_sizes
    from sightd.graph.onnx.export.writer import export_onnx

    data = export_onnx(prepared(graph), list(map(prepared, at_other_sizes(graph)[sizes])) if sizes is not None else ())
    onnx.checker.check_model(data)
    (path := folder / "written.onnx").write_bytes(data)
    return path


def check(path, graph):
    image = random_image(graph.shapes[graph.input])
    expected = NumpyProgram(graph).run(image)
    assert_close(run_onnxruntime(path, image), expected, 1e-4)
    assert_close(sightd.load_network(path, size=graph.size, backend="numpy").run(image), expected, 1e-4)


def form_of(op):
    inner = type(op.activation) if isinstance(op, ops.Conv) else getattr(op, "function", None)
    return type(op), inner, getattr(op, "axis", None)


def cases_with_each_form():
    seen = set()
    for name, graph in CASES.items():
        forms = {form_of(node.op) for node in graph.nodes}
        is_plain = graph.size[0] > 3 and not any(conv.quantization for _, conv in graph.convolutions())
        if is_plain and not forms <= seen:
            seen |= forms
            yield name


@pytest.mark.parametrize("name", list(cases_with_each_form()))
def test_each_form_of_each_operator(name, tmp_path):
    check(write(CASES[name], tmp_path), CASES[name])


@pytest.mark.parametrize("name", ["best-rows", "grid-sample-bilinear-zeros", "qdq-convolution"])
def test_the_operators_of_detrs_and_quantized_files(name, tmp_path):
    opset, build = ONNX_CASES[name]
    builder = OnnxBuilder(3, 9, 12, opset=opset)
    graph = with_size(load_graph(builder.write(tmp_path, build(builder, 3, 9, 12)), None), (12, 9))
    check(write(graph, tmp_path), graph)


GRID = (4, 24, 32)
FOLLOW_THE_SIZE = {
    "list of cells": [conv(4, 6, 3, "3=2 4=1"), "Reshape 0=-1 1=6", "Permute 0=1"],
    "space to depth": ["Reorg 0=2", conv(16, 3)],
    "same padding": [conv(4, 4, 3, "3=2 4=-233"), conv(4, 4, 3, "3=2 4=-234")],
    "pooling that rounds up": ["Pooling 1=3 2=2", "Pooling 1=3 2=2"],
    "mean of all cells": ["Pooling 0=1 4=1"],
    "resizes": ["Interp 0=2 1=2.0 2=2.0", "Interp 0=2 3=7 4=9 6=1"],
    "resize to another tensor": [conv(4, 4, 3, "3=2"), "Interp t0,in> 0=1 5=1"],
    "crop from both ends": ["Crop -23309=1,2 -23310=1,-3 -23311=1,2"],
}


@pytest.mark.parametrize("name", FOLLOW_THE_SIZE)
def test_a_file_runs_at_other_sizes(name, tmp_path):
    graph = Script(GRID, *FOLLOW_THE_SIZE[name]).seeded_graph()
    # At an odd size it has a crop more, so it is written for the sizes that suit its stride.
    is_even = name == "space to depth"
    path = write(graph, tmp_path, sizes=-1 if is_even else 0)
    for size in (graph.size, (22, 42), (36, 20) if is_even else (37, 19)):
        check(path, with_size(graph, size))


def test_a_table_that_follows_the_size_is_not_written_for_all_sizes(tmp_path):
    onnx_package()
    from sightd.graph.onnx.export.sizes import SizeBoundError

    with pytest.raises(SizeBoundError):
        write(Script(GRID, "Pooling 0=1 1=3 3=1 5=1").seeded_graph(), tmp_path, sizes=0)


@pytest.mark.parametrize(
    "build",
    [
        lambda b, x, width: b.Clip("in", 0.0, width),
        lambda b, x, width: b.Clip(x, 0.0, width),
        lambda b, x, width: b.Mul(x, width),
        lambda b, x, width: b.Add(x, width),
        lambda b, x, width: b.Pad(x, [0, 0, 1, 1] * 2, width),
    ],
    ids=["bound", "fused bound", "weights", "bias", "padding"],
)
def test_a_setting_that_follows_the_size_is_not_written_for_all_sizes(build, tmp_path):
    b = OnnxBuilder(3, "height", "width")
    from sightd.graph.onnx.export.sizes import SizeBoundError

    width = b.Cast(b.Gather(b.Shape("in"), 3), to=b.onnx.TensorProto.FLOAT)
    path = b.write(tmp_path, build(b, b.Conv("in", b.weights(4, 3, 1, 1)), width))
    with pytest.raises(SizeBoundError):
        write(with_size(load_graph(path, None), (12, 9)), tmp_path, sizes=0)
