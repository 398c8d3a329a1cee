"""Graphs that are written as ONNX give the same results on ONNX Runtime, and when they are read again."""

from dataclasses import replace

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


def write(graph, folder, *, any_size=False):
    onnx = onnx_package()
    from sightd.graph.onnx.export.sizes import at_other_sizes
    from sightd.graph.onnx.export.writer import export_onnx

    data = export_onnx(prepared(graph), list(map(prepared, at_other_sizes(graph))) if any_size else ())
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
        if not forms <= seen and not any(conv.quantization for _, conv in graph.convolutions()):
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
