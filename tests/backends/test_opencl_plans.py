"""What is chosen for real GPUs, from their limits alone. No driver is needed."""

import functools
import math
from dataclasses import replace

import pytest

from sightd.backends.opencl.device import Device
from sightd.backends.opencl.launch import shrink_group
from sightd.backends.opencl.lowering import lower
from sightd.backends.opencl.sources import source_of
from sightd.backends.opencl.tuning.selection import select
from sightd.backends.opencl.tuning.variants import variants_for
from sightd.backends.registry import prepared
from sightd.core.errors import BackendError
from sightd.graph.files import load_graph
from sightd.graph.fusion import fuse
from sightd.graph.shapes import with_size
from tests.support.needs import shared

H100 = Device(0, "H100", "", "", True, False, 132, 1024, (1024, 1024, 64), 48 << 10, True, 80 << 30, 20 << 30, False)
MALI = Device(0, "G610", "", "", True, True, 4, 1024, (1024,) * 3, 32 << 10, False, 8 << 30, 2 << 30, True)


@functools.cache
def yolov3(use_fp16=False):
    graph = with_size(load_graph(shared("models/yolov3/yolov3.param"), None), (416, 416))
    return lower(fuse(prepared(graph)), use_fp16=use_fp16)


def untuned(device, megabytes=None):
    return select(yolov3(device.has_fp16), device, megabytes, lambda _: {}, lambda _: True)


def launches_of(selection):
    return [launch for layer in selection.layers for launch in layer.launches]


@pytest.mark.parametrize(("device", "max_builds"), [(H100, 24), (MALI, 16)], ids=["H100", "Mali"])
def test_a_first_start_builds_few_kernels(device, max_builds):
    selection = untuned(device)
    assert len(set(map(source_of, launches_of(selection)))) <= max_builds
    assert selection.footprint.total_bytes <= 600e6
    assert sum(bool(layer.variant and layer.variant.winograd) for layer in selection.layers) == 32


def test_residual_adds_and_concatenations_take_no_launch():
    others = [layer.step.shape for layer in untuned(H100).layers if not layer.variant]
    # These are two upsamplings and three outputs.
    assert len(others) == 5


def test_the_13_by_13_layers_share_out_their_sums_to_fill_a_large_card():
    variants = [
        layer.variant for layer in untuned(H100).layers if layer.variant and layer.step.shape.startswith("13x13")
    ]
    assert all(variant.winograd or variant.splits * variant.slices >= 4 for variant in variants)


def test_mali_starts_without_local_memory_and_its_tuner_tries_both():
    assert not any(launch.local_bytes for launch in launches_of(untuned(MALI)))
    assert {variant.kernel for variant in variants_for(yolov3().jobs[3], MALI)} == {"gemm", "gemm_local", "direct"}


@pytest.mark.parametrize(("items", "local_bytes"), [(256, 16 << 10), (64, 32 << 10)])
def test_no_variant_passes_a_devices_limits(items, local_bytes):
    device = replace(H100, max_group=items, local_bytes=local_bytes)
    local = {
        variant for job in yolov3().jobs[:8] for variant in variants_for(job, device) if variant.kernel == "gemm_local"
    }
    assert max(variant.group_items for variant in local) <= items
    assert max(variant.local_bytes(4) for variant in local) <= local_bytes


def test_a_group_shrinks_to_any_limit():
    for limit in range(1, 300):
        group = shrink_group((32, 8, 1), limit, (16, 1024, 64))
        assert min(limit, 128) // 2 < math.prod(group) <= limit
        assert group[0] <= 16


def test_a_tighter_limit_gives_up_winograd_layer_by_layer():
    selections = {limit: untuned(MALI, limit) for limit in (500, 300, 200, 150)}
    assert all(selection.footprint.total_bytes <= limit * 1e6 for limit, selection in selections.items())
    sides = [
        sum(layer.variant.winograd for layer in selection.layers if layer.variant) for selection in selections.values()
    ]
    assert sides == sorted(set(sides), reverse=True)


def test_a_small_device_gets_the_smallest_plan_or_a_reason():
    assert untuned(replace(MALI, memory_bytes=200 << 20)).footprint.total_bytes < 150e6
    with pytest.raises(BackendError, match=r"needs 1\d\d MB on the GPU at the least, and the limit there is 104;"):
        untuned(replace(MALI, memory_bytes=100 << 20))
    with pytest.raises(BackendError, match=r"needs a buffer of [\d,]+ bytes, and G610 allows 8,388,608"):
        untuned(replace(MALI, max_buffer_bytes=8 << 20))
