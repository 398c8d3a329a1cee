"""The operator suite on the best OpenCL device. The rigs run it on each driver; on a GPU, name this file to pytest."""

import itertools
import re

import numpy as np
import pytest

import sightd
from sightd.backends.opencl.job import Variant
from sightd.backends.opencl.lowering import lower
from sightd.backends.opencl.tuning.variants import variants_for
from sightd.backends.registry import prepared
from sightd.core.errors import DeviceError
from sightd.graph import ops
from sightd.graph.fusion import fuse
from tests.backends.cases import CASES
from tests.backends.onnx_cases import ONNX_CASES
from tests.backends.quantized_cases import QUANTIZED_CASES
from tests.backends.random_scripts import random_script
from tests.backends.test_fp16 import followed_by_a_convolution
from tests.backends.test_operators import random_network
from tests.support.engine.graphs import LEAKY, Builder, write_param
from tests.support.engine.opencl import TILES, check, force, guard_tensors, on_opencl, opencl_device, reference
from tests.support.engine.oracle import assert_close, random_image

FLOAT_CASES = [name for name in CASES if not name.startswith("int8")]
PRECISIONS = ("fp32", "fp16")


@pytest.fixture
def check_guards(monkeypatch):
    return guard_tensors(monkeypatch)


@pytest.fixture(params=PRECISIONS)
def precision(request):
    if request.param == "fp16" and not opencl_device().has_fp16:
        pytest.skip("needs cl_khr_fp16")
    return request.param


def is_in_fp16(graph, precision):
    return precision == "fp16" and any(prepared(graph).convolutions())


@pytest.mark.parametrize("name", FLOAT_CASES)
def test_each_case(name, precision, check_guards):
    program = check(CASES[name], precision)
    assert (program.precision == "fp16") == is_in_fp16(CASES[name], precision)
    check_guards()


@pytest.mark.parametrize("name", [name for name in CASES if name not in FLOAT_CASES][::3])
def test_ncnns_int8_layers(name, check_guards):
    check(CASES[name], "fp32")
    check_guards()


@pytest.mark.parametrize("name", [name for name in QUANTIZED_CASES if re.search("^[^l]|^layer-(3|9|12|14|24)-", name)])
def test_levels_are_those_of_the_reference(name, check_guards):
    image = random_image((graph := QUANTIZED_CASES[name]).shapes["in"]) * 2
    assert_close(on_opencl(graph, "auto").run(image), reference(graph, image), 0)
    check_guards()


@pytest.mark.parametrize("name", ONNX_CASES)
def test_operators_that_ncnn_lacks(name, check_guards):
    check(ONNX_CASES[name], "fp32")
    check_guards()


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_frame_after_frame_in_one_arena(seed, precision):
    graph = random_network(seed) if seed % 3 == 0 else followed_by_a_convolution(random_script(seed))
    program, image = on_opencl(graph, precision), random_image(graph.shapes["in"])
    program.run(np.full_like(image, np.nan))
    assert_close(program.run(image), reference(graph, image), 1e-2 if precision == "fp16" else 1e-4)


def layer(shape, outputs, kernel, **options):
    """Builds one layer, with a residual if the shapes allow one."""
    builder = Builder(*shape, seed=sum(shape))
    made = builder.conv("in", outputs, kernel, **options)
    if builder.graph().shapes[made] == shape:
        builder.add(made, "in")
    return builder.graph()


def block_sized(tile, channels, outputs):
    """Builds a pointwise layer with slightly more rows than one work-group covers."""
    return layer((channels, 1, tile.rows * tile.group_y + 3), outputs, 1)


MATRIX_TILES = [name for name, tile in TILES.items() if tile.kernel.startswith("gemm")]
MATRIX_LAYERS = {
    "pointwise": lambda tile: ({}, block_sized(tile, 4 * tile.depth + 12, 4 * tile.quads * tile.group_x + 4)),
    "ragged": lambda tile: ({"specialised": True}, layer((2 * 13, 5, 8), 2 * 7, 3, groups=2, stride=(1, 2), pad=1)),
    "split": lambda tile: (
        {"splits": 2},
        layer((8 * max(4, tile.depth), 3, 4), 10, (1, 2), dilation=2, pad=(0, 0, 1, 1)),
    ),
}


@pytest.mark.parametrize("kind", MATRIX_LAYERS)
@pytest.mark.parametrize("name", MATRIX_TILES)
def test_each_matrix_tile_is_right_or_not_offered(name, kind, precision, monkeypatch, check_guards):
    tile, device = TILES[name], opencl_device()
    method, graph = MATRIX_LAYERS[kind](tile)
    (job,) = lower(fuse(prepared(graph)), use_fp16=precision == "fp16").jobs
    local_bytes = tile.local_bytes(job.value_bytes)
    if local_bytes and (tile.group_items > device.max_group or local_bytes > device.local_bytes):
        assert tile not in variants_for(job, device)
        return
    force(monkeypatch, tile, **method)
    check(graph, precision)
    check_guards()


@pytest.mark.parametrize("name", [name for name in TILES if name not in MATRIX_TILES])
def test_each_tile_of_pixels_at_each_width(name, precision, monkeypatch, check_guards):
    tile = TILES[name]
    for width, specialised in (*((count, False) for count in range(1, 2 * tile.rows + 2)), (11, True)):
        force(monkeypatch, tile, specialised=specialised)
        check(layer((10, 3, width), 10, 3, pad=1, groups=10 if tile.kernel == "sliding" else 1), precision)
        check_guards()


@pytest.mark.parametrize(("kernel", "stride"), list(itertools.product(range(2, 10), (1, 2))))
def test_each_direct_window(kernel, stride, precision, monkeypatch, check_guards):
    force(monkeypatch, Variant("direct", 4, 1, 16, 4))
    for height, width in ((1, 1), (kernel, 13), (10, kernel + 1)):
        check(layer((8, height, width), 12, kernel, stride=stride, pad=kernel // 2), precision)
        check_guards()


@pytest.mark.parametrize(("outputs", "lanes", "channels"), [(2, 1, 17), (2, 4, 16), (4, 1, 17), (4, 2, 18), (4, 4, 16)])
@pytest.mark.parametrize("name", ["gemm-4-1-16-4-4-1", "gemm_local-2-1-8-4-4-2"])
def test_winograd_at_each_small_height_and_width(name, outputs, lanes, channels, precision, monkeypatch, check_guards):
    for turn, (height, width) in enumerate(zip(range(1, 10), (7, 1, 9, 2, 4, 8, 3, 6, 5), strict=True)):
        force(monkeypatch, TILES[name], winograd=outputs, lanes=lanes, specialised=turn == 8)
        pad = (0, 2, 1, 0) if turn % 4 == 2 else 1
        check(layer((channels, height, width), channels, 3, pad=pad, activation=LEAKY), precision)
        check_guards()


def test_a_yolo_head_of_13_by_13_by_255(precision, check_guards):
    check(layer((8, 13, 13), 255, 1, activation=None), precision)
    check_guards()


def test_a_quotient_of_whole_numbers_is_whole_and_so_is_its_floor():
    builder = Builder(2, 40, 50)
    builder.node(ops.Binary("floordiv"), *(builder.node(ops.Slice(0, start, start + 1), "in") for start in (0, 1)))
    quotients, divisors = np.mgrid[1:41, 1:51].astype(np.float32)
    (found,) = on_opencl(builder.graph()).run(np.stack([quotients * divisors, divisors])).values()
    np.testing.assert_array_equal(found[0], quotients)


@pytest.mark.parametrize(
    ("keys", "weight", "value", "ends_in_fp16"),
    [("", 16, 16, False), ("31=3", 16, 16, False), ("", 1e5, 16, False), ("", 2**-30, 2**15, False), ("", 1, 16, True)],
)
def test_a_sum_of_512_products_is_exact(keys, weight, value, ends_in_fp16, precision, tmp_path):
    layers = "Input in 0 1 in 0=2 1=2 2=512", f"Convolution c 1 1 in out 0=3 1=1 6=1536 {keys}"
    files = write_param(tmp_path, *layers, weights=bytes(4) + np.full(1536, weight, "<f4").tobytes())
    network = sightd.load_network(*files, backend="opencl", precision=precision)
    for _ in range(2):
        assert np.unique(network.run(np.full((512, 2, 2), float(value)))["out"]) == [512 * value * weight]
    assert network.precision == (precision if ends_in_fp16 else "fp32")


def test_many_small_terms_are_not_lost_in_a_large_sum(precision, tmp_path):
    layers = "Input in 0 1 in 0=1 1=1 2=4096", "Convolution c 1 1 in out 0=1 1=1 6=4096"
    files = write_param(tmp_path, *layers, weights=bytes(4) + np.ones(4096, "<f4").tobytes())
    network = sightd.load_network(*files, backend="opencl", precision=precision)
    # A sum in fp16 would stop at 2048.
    assert (network.run(np.ones((4096, 1, 1)))["out"].item(), network.precision) == (4096, precision)


@pytest.mark.parametrize("mask", ["", "31=3"], ids=["fp16", "fp32"])
def test_an_overflow_is_not_hidden_by_what_follows_it(mask, precision, tmp_path):
    layers = (
        "Input in 0 1 in 0=1 1=1 2=1",
        "Convolution a 1 1 in mid 0=1 1=1 6=1",
        "Pooling p 1 1 mid pooled 1=3 3=1",
        f"Convolution b 1 1 pooled out 0=1 1=1 6=1 9=3 -23310=2,-6.0,6.0 {mask}",
    )
    weights = b"".join(bytes(4) + np.float32(value).tobytes() for value in (-1024, 2**-14))
    files = write_param(tmp_path, *layers, weights=weights)
    network = sightd.load_network(*files, backend="opencl", precision=precision)
    assert network.run(np.full((1, 1, 1), 80.0))["out"].item() == -5


@pytest.mark.parametrize("precision", ["fp16"], indirect=True)
def test_an_overflow_with_no_memory_for_fp32_is_a_device_error(precision):
    builder = Builder(600, 1, 1)
    builder.conv("in", 600)
    program = check(builder.graph(), precision, gpu_memory=1)
    with pytest.raises(DeviceError, match=r"fp16 has overflowed, .* needs 2 MB .* raise gpu_memory"):
        program.run(np.full((600, 1, 1), 1e5, np.float32))
