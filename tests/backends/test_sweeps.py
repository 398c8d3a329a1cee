"""Every fast path of convolution at every small size, against float64. Each path is forced, whatever it costs."""

import itertools
from typing import get_args

import numpy as np
import pytest

import sightd
from sightd.backends.native import convolution, winograd
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph
from sightd.graph import ops
from tests.support.engine.graphs import LEAKY, Builder
from tests.support.engine.oracle import assert_close, random_image
from tests.support.needs import has_fp16, native, native_backends

CHANNELS = (7, 13, 24, 32, 64)
LARGER_SIZES = ((10, 9), (10, 11), (53, 33), (8, 10), (14, 14), (56, 56), (112, 112), (224, 224))
WINOGRAD_PATHS = {
    f"{form.name}-{schedule}": (form, schedule) for form in winograd.FORMS for schedule in get_args(winograd.Schedule)
}
# Kernel, stride and whether it is depthwise.
PATHS = {
    **{name: (form.taps, form.stride, False) for name, (form, _) in WINOGRAD_PATHS.items()},
    **{
        f"gemm-{k}-{s}": (k, s, False)
        for k, s in ((1, 1), (1, 2), (1, 3), (3, 1), (3, 2), (4, 2), (7, 2), (9, 1), (9, 2))
    },
    **{f"{kind}-{k}-{s}": (k, s, True) for kind in ("depthwise", "chain") for k in (3, 5) for s in (1, 2)},
}


def in_float64(graph, image):
    tensors = {"in": image.astype(np.float64)}
    for node in graph.nodes:
        x, op = tensors[node.inputs[0]], node.op
        if isinstance(op, ops.Binary):
            tensors[node.output] = x + tensors[node.inputs[1]]
            continue
        (top, bottom, left, right), (_, height, width) = op.window.padding, graph.shapes[node.output]
        padded, weights = np.pad(x, ((0, 0), (top, bottom), (left, right))), op.weights.read().astype(np.float64)
        y = np.zeros((op.out_channels, height * width)) + op.bias.read()[:, None]
        for row, column in np.ndindex(op.window.kernel):
            tap = padded[:, row :: op.window.stride[0], column :: op.window.stride[1]][:, :height, :width].reshape(
                len(x), -1
            )
            y += weights[:, :, row, column] * tap if op.groups > 1 else weights[:, :, row, column] @ tap
        y = y / (1 + np.exp(-y)) if op.activation == ops.Swish() else np.maximum(y, 0.1 * y)
        tensors[node.output] = y.reshape(-1, height, width)
    return {name: tensors[name] for name in graph.outputs}


def check(path, backend, sizes, monkeypatch, check_guards, *, precision="fp32", tolerance=1e-5, channels=CHANNELS):
    form = WINOGRAD_PATHS.get(path)
    monkeypatch.setattr(convolution, "best_winograd", lambda job, _: form and winograd.Winograd(job, *form))
    (kernel, stride, is_depthwise), random = PATHS[path], np.random.default_rng(0)
    for turn, (height, width) in enumerate(sizes):
        inputs, outputs = map(int, random.choice(channels, 2))
        # On both axes, or on one alone where the other is long enough.
        down, across = (
            kernel // 2 if side < kernel or turn % 3 != axis else 0 for axis, side in enumerate((height, width))
        )
        sliding = {
            "stride": stride,
            "pad": (down, down, across, across),
            "activation": LEAKY if turn % 5 else ops.Swish(),
        }
        builder = Builder(inputs, height, width, seed=turn)
        if path.startswith("chain"):
            y = builder.conv(builder.conv(builder.conv("in", outputs), outputs, kernel, outputs, **sliding), inputs)
        else:
            y = builder.conv("in", *((inputs, kernel, inputs) if is_depthwise else (outputs, kernel)), **sliding)
        if builder.graph().shapes[y] == builder.shape:
            builder.add(y, "in")
        graph, image = builder.graph(), random_image(builder.shape, turn)
        found = compile_graph(graph, native(backend), compile_options(1 + turn % 3, precision)).run(image)
        assert_close(found, in_float64(graph, image), tolerance)
        check_guards()


def diagonal(path):
    """Each height and each width from 1 to 19 once."""
    return list(zip(range(1, 20), np.random.default_rng(list(PATHS).index(path)).permutation(19) + 1, strict=True))


@pytest.mark.parametrize("backend", native_backends())
@pytest.mark.parametrize("path", PATHS)
def test_each_small_height_and_width(path, backend, monkeypatch, check_guards):
    sizes = [(height, int(width)) for height, width in diagonal(path)]
    check(path, backend, sizes, monkeypatch, check_guards, channels=(3, 7, 13, 24))


@pytest.mark.parametrize("backend", native_backends())
@pytest.mark.parametrize("path", [name for name in WINOGRAD_PATHS if name.endswith("live")])
def test_live_weights_in_several_blocks(path, backend, monkeypatch, check_guards):
    check(path, backend, [(7, 9), (5, 3)], monkeypatch, check_guards, channels=(71, 133))


# Only a CPU with fp16 can run these paths. On any other, tests/rigs/test_neon.py runs them under emulation.
if has_fp16():

    @pytest.mark.parametrize(
        "path", [path for path in PATHS if path not in WINOGRAD_PATHS or WINOGRAD_PATHS[path][0].points <= 6]
    )
    def test_each_path_in_fp16(path, monkeypatch, check_guards):
        sizes = [(height, int(width)) for height, width in diagonal(path)[::2]]
        check(
            path, native(), sizes, monkeypatch, check_guards, precision="fp16", tolerance=1e-2, channels=(3, 7, 13, 37)
        )

else:

    def test_fp16_is_refused_on_a_cpu_without_it(monkeypatch, check_guards):
        with pytest.raises(sightd.SightdError, match="no fp16 arithmetic on this CPU"):
            check(next(iter(PATHS)), native(), [(3, 3)], monkeypatch, check_guards, precision="fp16")


@pytest.mark.rig
@pytest.mark.parametrize("path", PATHS)
def test_every_small_size_and_the_usual_large_ones(path, monkeypatch, check_guards):
    sizes = [*itertools.product(range(1, 20), repeat=2), *LARGER_SIZES]
    check(path, "native", sizes, monkeypatch, check_guards)
