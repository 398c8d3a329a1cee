"""fp16 arithmetic. Where the CPU has none, `auto` must be fp32, and only the plans can be checked."""

import numpy as np
import pytest

import sightd
from sightd.backends.native.lowering import lower
from sightd.backends.native.steps import KernelTable
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph, prepared
from sightd.graph.fusion import fuse
from sightd.graph.passes import tidy
from tests.backends.cases import CASES
from tests.backends.random_scripts import random_script
from tests.support.engine.graphs import write_param
from tests.support.engine.oracle import assert_close, random_image
from tests.support.engine.scripts import Script, conv
from tests.support.needs import has_fp16, native

SINGLE, HALF = KernelTable(4, 4, 5, 16, 5, 64), KernelTable(2, 8, 5, 32, 5, 64)


def plan_of(*lines):
    steps = lower(fuse(prepared(Script((8, 6, 7), *lines).seeded_graph())), 1, SINGLE, HALF).steps
    return [f"{step.kernel}{8 * step.table.value_bytes}" for step in steps]


def test_the_trunk_runs_in_fp16_and_the_tail_in_fp32():
    lines = conv(8, 8), "Pooling 1=2", "Softmax", conv(8, 4), "BinaryOp 0=4 1=1 2=640.0"
    kernels = "narrow16 conv16 max_pool16 widen16 softmax32 narrow16 conv16 widen16 binary32"
    assert plan_of(*lines) == kernels.split()


@pytest.mark.parametrize(("mask", "middle"), [(1, 32), (2, 32), (3, 32), (64, 16)])
@pytest.mark.parametrize("on_the_activation", [False, True])
def test_a_layers_feature_mask_keeps_it_in_fp32(mask, middle, on_the_activation):
    masked = (conv(8, 8), f"ReLU 31={mask}") if on_the_activation else (conv(8, 8, 1, f"31={mask}"), "ReLU")
    kernels = [step for step in plan_of(conv(8, 8), *masked, conv(8, 8)) if step.startswith("conv")]
    assert kernels == ["conv16", f"conv{middle}", "conv16"]


@pytest.mark.parametrize(("keys", "weight", "falls_back"), [("", 16, True), ("31=3", 16, False), ("", 1e5, False)])
def test_a_sum_beyond_fp16_comes_out_right(keys, weight, falls_back, tmp_path, caplog):
    layers = "Input in 0 1 in 0=2 1=2 2=512", f"Convolution c 1 1 in out 0=3 1=1 6=1536 {keys}"
    files = write_param(tmp_path, *layers, weights=bytes(4) + np.full(1536, weight, "<f4").tobytes())
    network = sightd.load_network(*files, backend=native())
    for _ in range(2):
        assert np.unique(network.run(np.full((512, 2, 2), 16.0))["out"]) == [512 * 16 * weight]
    assert caplog.text.count("overflows fp16") == (falls_back and has_fp16())
    assert network.precision == "fp32"


@pytest.mark.parametrize("squash", ["9=3 -23310=2,0.0,6.0", "9=3 -23310=2,0.0,6.0 31=3"], ids=["fp16", "fp32"])
def test_an_overflow_is_not_hidden_by_what_follows_it(squash, tmp_path):
    layers = (
        "Input in 0 1 in 0=1 1=1 2=1",
        "Convolution a 1 1 in mid 0=1 1=1 6=1",
        f"Convolution b 1 1 mid out 0=1 1=1 6=1 {squash}",
    )
    weights = b"".join(bytes(4) + np.float32(value).tobytes() for value in (1024, 2**-14))
    network = sightd.load_network(*write_param(tmp_path, *layers, weights=weights), backend=native())
    assert network.run(np.full((1, 1, 1), 80.0))["out"].item() == 5


def test_weights_too_small_for_fp16_keep_their_layer_in_fp32(tmp_path):
    layers = "Input in 0 1 in 0=1 1=1 2=1", "Convolution a 1 1 in out 0=1 1=1 6=1"
    files = write_param(tmp_path, *layers, weights=bytes(4) + np.float32(2**-30).tobytes())
    assert sightd.load_network(*files, backend=native()).run(np.full((1, 1, 1), 2.0**15))["out"].item() == 2**-15


def test_a_large_mean_pool_stays_in_fp32():
    graph = Script((3, 64, 64), "Pooling 0=1 1=64").seeded_graph()
    (mean,) = compile_graph(graph, native(), compile_options()).run(np.full((3, 64, 64), 0.75, np.float32)).values()
    assert mean.ravel().tolist() == [0.75] * 3


def test_an_input_that_is_not_finite_is_no_overflow(tmp_path):
    network = sightd.load_network(*Script((8, 6, 7), conv(8, 8)).write(tmp_path), backend=native())
    network.run(np.full((8, 6, 7), np.nan))
    assert network.precision == ("fp16" if has_fp16() else "fp32")


def followed_by_a_convolution(script):
    """Appends a convolution, so that all the graph's layers may run in fp16."""
    graph = script.seeded_graph()
    tails = [line for name in graph.outputs for line in (f"Reshape {name}> 0=-1 1=1 2=1", conv(1, 1))]
    return Script(script.shape, *script.lines, *tails).seeded_graph()


AUTO_CASES = [*(name for name in CASES if any(tidy(CASES[name]).convolutions())), *range(60)]


# Without fp16, a few cases show that `auto` is fp32, whose results test_operators.py checks.
@pytest.mark.parametrize("name", AUTO_CASES if has_fp16() else AUTO_CASES[-3:])
def test_auto_stays_near_the_reference(name, check_guards):
    graph = CASES[name] if name in CASES else followed_by_a_convolution(random_script(name))
    image = random_image(graph.shapes["in"])
    program = compile_graph(graph, native(), compile_options(2))
    in_fp16 = program.precision == "fp16"
    assert in_fp16 == (has_fp16() and not any(op.quantization for _, op in graph.convolutions()))
    assert_close(
        program.run(image), compile_graph(graph, "numpy", compile_options()).run(image), 1e-2 if in_fp16 else 1e-5
    )
    assert (program.precision == "fp16") == in_fp16
    check_guards()
