"""int8 layers against exact integer arithmetic, since ncnn's sums overflow and its scaling is rough."""

import math
import struct
from fractions import Fraction

import numpy as np
import pytest

import sightd
from sightd.graph import ops
from sightd.graph.files import load_graph
from tests.support.engine.graphs import write_param
from tests.support.engine.oracle import random_image
from tests.support.engine.seeding import seeded_pair
from tests.support.needs import all_backends, native, shared


def int8_array(values):
    return struct.pack("<I", 0x000D4B38) + values.astype(np.int8).tobytes() + bytes(-values.size % 4)


def floats(*values):
    return np.concatenate([np.ravel(value) for value in values]).astype("<f4").tobytes()


def integer_convolution(x, weights, groups=1, stride=1, pad=0):
    padded = np.pad(x.astype(np.int64), ((0, 0), (pad, pad), (pad, pad)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[2:], (1, 2))[:, ::stride, ::stride]
    grouped = (
        windows.reshape(groups, -1, *windows.shape[1:]),
        weights.astype(np.int64).reshape(groups, -1, *weights.shape[1:]),
    )
    return np.einsum("gcyxij,gocij->goyx", *grouped).reshape(-1, *windows.shape[1:3])


def run(folder, backend, x, *layers, weights):
    channels, height, width = x.shape
    files = write_param(folder, f"Input in 0 1 in 0={width} 1={height} 2={channels}", *layers, weights=weights)
    return sightd.load_network(*files, backend=native(backend)).run(x.astype(np.float32))["out"]


@pytest.mark.parametrize("backend", all_backends())
@pytest.mark.parametrize(("channels", "weight"), [(64, 127), (64, -128), (1500, 127)])
def test_the_largest_values_do_not_overflow(channels, weight, backend, tmp_path):
    weights = np.full((64, channels, 3, 3), weight)
    layer = f"Convolution c 1 1 in out 0=64 1=3 6={weights.size} 8=2"
    found = run(
        tmp_path, backend, np.full((channels, 5, 14), 127), layer, weights=int8_array(weights) + floats(np.ones(65))
    )
    assert np.unique(found) == [np.float32(channels * 9 * 127 * weight)]


@pytest.mark.parametrize("backend", all_backends())
@pytest.mark.parametrize("seed", range(40))
def test_sums_are_exact(seed, backend, tmp_path):
    random = np.random.default_rng(seed)
    groups, kernel, stride = (int(random.choice(choices)) for choices in ([1, 1, 1, 3, 9], [1, 1, 3, 3, 5], [1, 1, 2]))
    inputs, outputs = (1, 1) if groups == 9 else map(int, random.integers(1, 40, 2))
    x = random.integers(-127, 128, (groups * inputs, *random.integers(1, 14, 2)))
    weights = random.integers(-128, 128, (groups * outputs, inputs, kernel, kernel))
    keys = f"0={groups * outputs} 1={kernel} 3={stride} 4={kernel // 2} 6={weights.size} 7={groups} 8=2"
    stored = int8_array(weights) + floats(1, 1)
    found = run(tmp_path, backend, x, f"ConvolutionDepthWise c 1 1 in out {keys}", weights=stored)
    np.testing.assert_array_equal(found, integer_convolution(x, weights, groups, stride, kernel // 2))


@pytest.mark.parametrize("backend", all_backends())
def test_a_depthwise_sum_beyond_what_floats_hold(backend, tmp_path):
    x, weights = np.random.default_rng(0).integers(120, 128, (2, 3, 41, 41))
    layer = f"ConvolutionDepthWise c 1 1 in out 0=3 1=41 6={weights.size} 7=3 8=2"
    found = run(tmp_path, backend, x, layer, weights=int8_array(weights) + floats(1, 1))
    np.testing.assert_array_equal(found, integer_convolution(x, weights[:, None], 3).astype(np.float32))


@pytest.mark.parametrize("backend", all_backends())
@pytest.mark.parametrize("channels", [1, 2], ids=["as-floats", "as-words"])
def test_inputs_are_rounded_half_away_from_zero_and_clipped(channels, backend, tmp_path):
    values = np.array(
        [0.5, 1.5, 2.5, np.nextafter(np.float32(0.5), 0, dtype=np.float32), 126.5, 127.6, 1e30], np.float32
    )
    values = np.concatenate([values, -values])
    layer, stored = f"Convolution c 1 1 in out 0=1 1=1 6={channels} 8=2", int8_array(np.eye(1, channels)) + floats(1, 1)
    found = run(tmp_path, backend, np.tile(values, (channels, 1, 1)), layer, weights=stored)
    assert found.ravel().tolist() == [1, 2, 3, 0, 127, 127, 127, -1, -2, -3, 0, -127, -127, -127]


def rounded(value):
    return int(math.copysign(min(math.floor(abs(value) + Fraction(1, 2)), 127), value))


@pytest.mark.parametrize("backend", all_backends())
@pytest.mark.parametrize("form", [1, 2, 101, 102])
@pytest.mark.parametrize("stored_as_int8", [True, False])
def test_each_layout_of_scales_and_a_layer_after_it(form, stored_as_int8, backend, tmp_path):
    """Scales are powers of two, so that every step is exact in floats too."""
    random = np.random.default_rng(form)
    x, first, second = (random.integers(-60, 61, shape) for shape in ((12, 4, 5), (8, 3, 3, 3), (3, 8, 1, 1)))
    scales, bias = np.array([32, 64, 16, 128] if form % 100 == 1 else [64]), random.integers(-9, 9, 8)
    per_output = scales.repeat(8 // len(scales))
    weights = int8_array(first) if stored_as_int8 else bytes(4) + floats(first / per_output[:, None, None, None])
    weights += floats(bias, scales, 4, [2] * (form > 100)) + int8_array(second) + floats([1, 2, 4], 2)
    layers = (
        f"ConvolutionDepthWise a 1 1 in mid 0=8 1=3 5=1 6=216 7=4 8={form} 9=1",
        "Convolution b 1 1 mid out 0=3 1=1 6=24 8=2",
    )
    middle = integer_convolution(x, first, 4) / (4 * per_output[:, None, None]) + bias[:, None, None]
    requantized = np.vectorize(lambda value: rounded(Fraction(max(value, 0)) * 2))(middle)
    expected = integer_convolution(requantized, second) / np.array([2, 4, 8])[:, None, None]
    np.testing.assert_array_equal(run(tmp_path, backend, x / 4, *layers, weights=weights), expected)


@pytest.mark.parametrize("backend", all_backends())
def test_a_dead_channels_scale_of_zero_or_infinity_leaves_its_bias(backend, tmp_path):
    stored = int8_array(np.ones((3, 2))) + floats([5, 6, 7], [0, np.inf, 1], 1)
    found = run(tmp_path, backend, np.ones((2, 1, 1)), "Convolution c 1 1 in out 0=3 1=1 5=1 6=6 8=2", weights=stored)
    assert found.ravel().tolist() == [5, 6, 9]


def test_a_float_layer_cannot_read_an_int8_blob(tmp_path):
    layers = "Convolution c 1 1 in mid 0=1 1=1 6=1 8=102", "Sigmoid s 1 1 mid out"
    with pytest.raises(sightd.SightdError, match="s: works on floats, but the layer before it gives int8"):
        run(tmp_path, "numpy", np.ones((1, 1, 1)), *layers, weights=int8_array(np.ones(1)) + floats(1, 1, 1))


@pytest.mark.parametrize(
    "name",
    [
        "mobilenet_int8",
        pytest.param("resnet18_int8", marks=pytest.mark.rig),
        "yolov5-lite-s-int8",
        "yolo11n-person-int8",
    ],
)
def test_each_layer_of_a_whole_model(name, tmp_path):
    """One value that rounds the other way spreads through a network, so each layer is judged on its own input."""
    trained = name.startswith("yolo")
    param = shared(f"models/{name}/{name}.param" if trained else f"graphs/{name}.param")
    files = (param, param.with_suffix(".bin")) if trained else seeded_pair(param, tmp_path)
    graph = load_graph(*files)
    size, layers = graph.declared_size or (160, 128), list(graph.convolutions())
    names = [blob for node, _ in layers for blob in (*node.inputs, node.output)]
    network = sightd.load_network(*files, size=size, backend=native(), outputs=names)
    blobs = network.run(abs(random_image((3, size[1], size[0]))))
    for node, op in layers:
        x, scales = blobs[node.inputs[0]], op.quantization
        whole = x if (x == x.round()).all() else ops.quantized(x, scales.input_scale.read())
        # Only a corner is checked, since integer products have no fast library.
        side, pad = 4 * op.window.stride[0] + op.window.kernel[0], op.window.padding.top
        sums = integer_convolution(whole[:, :side, :side], op.weights.read(), op.groups, op.window.stride[0], pad)[
            :, :4, :4
        ]
        divisors = scales.weight_scales.read().astype(np.float64) * scales.input_scale.read()
        y = sums / divisors[:, None, None] + (op.bias.read()[:, None, None] if op.bias else 0)
        y = y.clip(0) if op.activation else y
        found = blobs[node.output][:, :4, :4]
        if op.output_scale:
            assert abs(found - (y * op.output_scale.read()).clip(-127, 127)).max() < 0.5001, node.name
        else:
            np.testing.assert_allclose(found, y, rtol=1e-5, atol=1e-5, err_msg=node.name)
