"""The operator suite. The rigs run this file again on NEON and under the sanitizers."""

import numpy as np
import pytest

import sightd
from sightd.backends.native.lowering import lower
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph, prepared
from sightd.graph import ops
from sightd.graph.fusion import fuse
from sightd.graph.int8 import with_integer_sums
from tests.backends.cases import CASES
from tests.backends.layer_cases import LAYER_CASES
from tests.backends.onnx_cases import ONNX_CASES
from tests.backends.quantized_cases import A76, NEON
from tests.backends.random_scripts import random_script
from tests.support.engine.graphs import LEAKY, Builder, write_pair
from tests.support.engine.oracle import assert_close, random_image, run_ncnn
from tests.support.needs import all_backends, native, native_backends


def run(graph, backend, threads=1, seed=0):
    return compile_graph(graph, native(backend), compile_options(threads, "fp32")).run(
        random_image(graph.shapes["in"], seed)
    )


@pytest.mark.parametrize("name", CASES)
def test_the_reference_agrees_with_ncnn(name, tmp_path):
    graph = CASES[name]
    files = LAYER_CASES[name].write(tmp_path) if name in LAYER_CASES else write_pair(graph, tmp_path)
    image = random_image(graph.shapes["in"])
    found = sightd.load_network(*files, backend="numpy", outputs=graph.outputs).run(image)
    assert_close(found, run_ncnn(*files, image, graph.outputs), 1e-5)


@pytest.mark.parametrize("backend", native_backends())
@pytest.mark.parametrize("name", CASES)
def test_kernels_agree_with_the_reference_and_keep_to_their_memory(name, backend, check_guards):
    assert_close(run(CASES[name], backend), run(CASES[name], "numpy"), 1e-5)
    check_guards()


@pytest.mark.parametrize("backend", native_backends())
@pytest.mark.parametrize("name", ONNX_CASES)
def test_kernels_that_ncnn_lacks_agree_with_the_reference(name, backend, check_guards):
    assert_close(run(ONNX_CASES[name], backend, 3), run(ONNX_CASES[name], "numpy"), 1e-6)
    check_guards()


@pytest.mark.parametrize("backend", native_backends())
@pytest.mark.parametrize("name", CASES)
def test_threads_change_no_bit(name, backend):
    alone, together = run(CASES[name], backend, 1), run(CASES[name], backend, 3)
    for blob, values in alone.items():
        np.testing.assert_array_equal(together[blob], values)


@pytest.mark.parametrize(
    ("prefix", "kernels"),
    [
        ("depthwise", ["depthwise"]),
        ("residual-pointwise", ["gemm"]),
        ("residual-depthwise", ["depthwise"]),
        ("chain-whole", ["gemm+depthwise+gemm"]),
        ("chain-first-two", ["gemm+depthwise"]),
        ("chain-last-two", ["depthwise+gemm"]),
        ("concat-nested", ["gemm"] * 3),
        ("fused-batch-norm", ["gemm"]),
        ("fused-padding", ["gemm"]),
        ("fused-gate", ["gemm"]),
        ("fused-residual-then-relu", ["gemm"]),
        ("fused-constants", ["binary"]),
        ("fused-shuffle-into-weights", ["gemm"] * 3),
        ("fused-shuffle-of-halves", ["gemm", "gemm", "zip"]),
        ("addressed-slices-rejoined", ["gemm"] * 2),
        ("addressed-rows-of-cells", ["gemm"] * 2),
        ("addressed-flattened-cells", ["gemm"] * 2),
        ("int8-chain", ["quantize", "gemm", "depthwise", "gemm"]),
        ("int8-swish-between", ["quantize", "gemm", "gemm"]),
    ],
)
def test_cases_reach_the_kernels_that_they_are_named_for(prefix, kernels):
    graphs = [fuse(with_integer_sums(prepared(graph))) for name, graph in CASES.items() if name.startswith(prefix)]
    plans = [lower(graph, 1, NEON, int8=A76) for graph in graphs]
    assert {tuple(step.work.method or step.kernel for step in plan.steps) for plan in plans} == {tuple(kernels)}


def random_network(seed):
    random = np.random.default_rng(seed)
    builder = Builder(*map(int, random.integers(1, (20, 20, 24))), seed=seed)
    tensors = ["in"]
    for _ in range(random.integers(3, 12)):
        shapes = builder.graph().shapes
        source = tensors[-int(random.integers(1, min(3, len(tensors)) + 1))]
        channels, kernel = shapes[source][0], int(random.choice([1, 3, 3, 5]))
        sliding = {"pad": kernel // 2, "stride": int(random.choice([1, 1, 1, 2]))}
        match random.integers(8):
            case 0:
                made = builder.conv(source, channels, kernel, groups=channels, **sliding)
            case 1:
                made = builder.pool(source, kernel, **sliding)
            case 2:
                made = builder.add(
                    source, str(random.choice([tensor for tensor in tensors if shapes[tensor] == shapes[source]]))
                )
            case 3:
                made = builder.concat(
                    source,
                    str(random.choice([tensor for tensor in tensors if shapes[tensor][1:] == shapes[source][1:]])),
                )
            case 4:
                made = builder.node(ops.Upsample((2, 2)) if shapes[source][1] < 8 else LEAKY, source)
            case _:
                made = builder.conv(source, int(random.choice([channels, random.integers(1, 24)])), kernel, **sliding)
        tensors.append(made)
    return builder.graph()


@pytest.mark.parametrize("seed", range(40))
def test_random_networks_agree_with_ncnn_frame_after_frame(seed, tmp_path):
    graph = random_network(seed)
    check_every_backend(graph, write_pair(graph, tmp_path))


@pytest.mark.parametrize("seed", range(120))
def test_random_layers_of_every_type_agree_with_ncnn(seed, tmp_path):
    script = random_script(seed)
    check_every_backend(script.seeded_graph(), script.write(tmp_path))


def check_every_backend(graph, files):
    image = random_image(graph.shapes["in"])
    expected = run_ncnn(*files, image, graph.outputs)
    for backend in all_backends():
        compiled = compile_graph(graph, native(backend), compile_options(2, "fp32"))
        compiled.run(np.full_like(image, np.nan))
        assert_close(compiled.run(image), expected)
