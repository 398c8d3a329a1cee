"""QDQ graphs: the kernels give the reference's bits, and the reference gives what the file's floats say."""

from dataclasses import replace

import numpy as np
import pytest

from sightd.backends.native import lowering
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph, prepared
from sightd.graph import ops
from sightd.graph.fusion import fuse
from sightd.graph.int8 import tensor_levels, with_integer_sums
from tests.backends.quantized_cases import A72, A76, NEON, QUANTIZED_CASES, QuantizedBuilder
from tests.support.engine.oracle import random_image
from tests.support.needs import native, native_backends


def run(graph, backend, threads=1):
    return compile_graph(graph, native(backend), compile_options(threads)).run(random_image(graph.shapes["in"]) * 2)


def assert_equal(found, expected):
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, name)


def assert_within_a_level(graph, found, expected):
    levels = tensor_levels(graph)
    for name, values in expected.items():
        errors = abs(found[name] - values)
        assert errors.max() < (1.01 * levels[name].scale if name in levels else 1e-4), name
        assert (errors > 1e-4).mean() < 0.01, name


@pytest.fixture
def only_integers(monkeypatch):
    monkeypatch.setattr(lowering, "is_faster_in_floats", lambda *_: False)


@pytest.mark.parametrize("backend", native_backends())
@pytest.mark.parametrize("name", QUANTIZED_CASES)
def test_levels_are_those_of_the_reference(name, backend, check_guards, only_integers):
    graph = QUANTIZED_CASES[name]
    expected = run(graph, "numpy")
    for threads in (1, 3):
        assert_equal(run(graph, backend, threads), expected)
        check_guards()


@pytest.mark.parametrize("name", [name for name in QUANTIZED_CASES if name.startswith("layer")])
def test_integer_sums_round_as_floats_do_but_for_near_ties(name, monkeypatch):
    graph = QUANTIZED_CASES[name]
    assert all(op.is_integer for _, op in with_integer_sums(prepared(graph)).convolutions())
    nodes = [
        replace(node, op=replace(node.op, weights=replace(node.op.weights, levels=None)))
        if isinstance(node.op, ops.Conv)
        else node
        for node in graph.nodes
    ]
    expected = run(replace(graph, nodes=tuple(nodes)), "numpy")
    assert_within_a_level(graph, run(graph, "numpy"), expected)
    monkeypatch.setattr(lowering, "is_faster_in_floats", lambda *_: True)
    assert_within_a_level(graph, run(graph, "native"), expected)


@pytest.mark.parametrize("backend", native_backends())
@pytest.mark.parametrize(("level", "weight"), [(-128, -128), (-128, -127), (127, 127), (127, -128)])
@pytest.mark.parametrize("groups", [1, 16])
def test_the_largest_products_do_not_saturate(level, weight, groups, backend):
    builder, shape = QuantizedBuilder(16, 4, 4), (16, 16 // groups, 4, 4)
    weights = ops.Weights(shape, lambda: np.full(shape, weight, np.float32), levels=ops.Levels((1.0,), (0,)))
    builder.node(ops.Conv(weights, None, ops.Window((4, 4)), groups), builder.node(ops.Quantized(1.0, 0), "in"))
    program = compile_graph(builder.graph(), native(backend), compile_options(1))
    (sums,) = program.run(np.full((16, 4, 4), level * 1e30, np.float32)).values()
    assert np.unique(sums) == [level * weight * 256 // groups]


def kernels_for(graph, int8):
    plan = lowering.lower(fuse(with_integer_sums(prepared(graph))), 1, NEON, int8=int8)
    return [f"{step.kernel}{8 * step.table.value_bytes}" for step in plan.steps]


@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        ("c2f", ["quantize8", "conv8", "conv8", "look_up8", "binary8", "conv8"]),
        ("zip", ["quantize8", "conv8", "conv8", "zip8", "dequantize8"]),
        ("gated", ["quantize8", "max_pool8", "conv8", "binary8", "dequantize8", "conv8", "binary8", "dequantize8"]),
    ],
)
def test_tensors_stay_int8_and_activations_take_no_step(name, kernels):
    assert kernels_for(QUANTIZED_CASES[name], A76) == kernels


def test_without_dot_products_winograd_keeps_the_layers_where_it_is_faster():
    builder = QuantizedBuilder(128, 40, 40)
    builder.sums(builder.silu(builder.layer(builder.rounded("in"), 128, 3, pad=1)), 128)
    assert kernels_for(builder.graph(), A76) == ["quantize8", "conv8", "conv8"]
    on_a72 = [kernel for kernel in kernels_for(builder.graph(), A72) if kernel != "winograd_input32"]
    assert on_a72 == ["quantize8", "dequantize8", "winograd32", "quantize8", "conv8"]
