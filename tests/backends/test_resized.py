"""One model at many sizes on the native backend."""

import os
from dataclasses import replace

import numpy as np
import pytest

from sightd.backends.native import backend
from sightd.backends.native.library import Kernels
from sightd.backends.native.lowering import lower
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph, prepared
from sightd.backends.selection.fp16_guard import GuardedProgram
from sightd.graph import ops
from sightd.graph.shapes import with_size
from tests.support.engine.graphs import Builder
from tests.support.engine.oracle import random_image
from tests.support.needs import native

SIZES = [(4, 4), (12, 6), (30, 44), (64, 64)]


def model():
    """Alone, the 3x3 layers would take other kernels at other sizes. The factor is folded in anew at each size."""
    builder = Builder(16, 48, 48)
    wide = builder.conv(builder.conv("in", 64, 3, pad=1), 64, 3, pad=1, activation=None)
    factor = builder.node(ops.Constant(ops.Weights.of(np.full((64, 1, 1), 0.5, np.float32))))
    builder.conv(builder.conv(builder.node(ops.Binary("mul"), wide, factor), 64, 3, groups=64, pad=1), 24)
    return builder.graph()


def compiled(graph, **options):
    return compile_graph(graph, native(), replace(compile_options(2, "fp32"), **options))


def weights_of(program):
    return {address for address, array in program._constants.items() if array.size > 500 and array.any()}


def test_sizes_take_turns_in_one_arena_and_match_the_reference():
    first = compiled(graph := model())
    programs = [(sized := with_size(graph, size), first.resized(prepared(sized))) for size in SIZES]
    for sized, program in [*programs, (graph, first)] * 2:
        program._arena.view(np.uint8)[:] = 255
        image = random_image(sized.shapes["in"])
        (expected,) = compile_graph(sized, "numpy", compile_options()).run(image).values()
        np.testing.assert_allclose(*program.run(image).values(), expected, atol=2e-4)


def test_a_smaller_size_adds_no_weights_arena_or_threads():
    first = compiled(graph := model())
    threads = set(os.listdir("/proc/self/task"))
    others = [first.resized(prepared(with_size(graph, size))) for size in SIZES[:3]]
    assert all(weights_of(other) == weights_of(first) and other._arena is first._arena for other in others)
    assert set(os.listdir("/proc/self/task")) <= threads
    assert weights_of(compiled(with_size(graph, SIZES[0]))) != weights_of(first)


@pytest.mark.parametrize("takes_turns", [False, True])
def test_two_models_share_an_arena_only_if_they_take_turns(takes_turns):
    first, second = (compiled(graph, takes_turns=takes_turns) for graph in (model(), with_size(model(), (8, 8))))
    assert (first._arena is second._arena) == takes_turns


def test_weights_that_differ_in_one_value_are_not_shared():
    def run(last):
        weights = np.ones((64, 64, 1, 1), np.float32)
        weights[-1, -1] = last
        builder = Builder(64, 1, 1)
        builder.node(ops.Conv(ops.Weights.of(weights), None, ops.Window((1, 1))), "in")
        program = compiled(builder.graph())
        return program, next(iter(program.run(np.ones((64, 1, 1), np.float32)).values()))[-1].item()

    assert [result for _, result in [run(1), run(5)]] == [64, 68]


def test_in_fp16_another_size_reads_no_weights_and_keeps_a_layer_that_needs_fp32(monkeypatch):
    """The fp32 kernels stand in for those in fp16, which only some CPUs have."""
    monkeypatch.setattr(Kernels, "fp16", Kernels.fp32)
    lowered, reads, builder = [], [], Builder(8, 8, 8)
    monkeypatch.setattr(
        backend, "lower", lambda graph, *more, **keys: lowered.append(graph) or lower(graph, *more, **keys)
    )
    weights = ops.Weights((8, 8, 1, 1), lambda: reads.append(1) or np.full((8, 8, 1, 1), 1e-6, np.float32))
    builder.conv(builder.node(ops.Conv(weights, None, ops.Window((1, 1))), "in"), 8)
    first = compiled(graph := builder.graph(), precision="auto")
    reads.clear()
    second = first.resized(prepared(with_size(graph, (4, 4))))
    assert (type(second), reads) == (GuardedProgram, [])
    assert [node.needs_fp32 for node in lowered[-1].nodes] == [True, False]
