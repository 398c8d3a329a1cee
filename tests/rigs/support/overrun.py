"""Makes a kernel write past the end of its memory, to show that a sanitizer would see it."""

import numpy as np

from sightd.backends.native import pool, program
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph
from tests.support.engine.graphs import Builder


def with_half_an_arena(lifetimes):
    """The input comes first, so that only kernels reach the missing half."""
    ends = np.cumsum([0, *(lifetime.size for lifetime in lifetimes)]).tolist()
    allocate = pool.aligned_bytes

    def allocate_half_once(count):
        pool.aligned_bytes = allocate
        return np.lib.stride_tricks.as_strided(allocate(count // 2), (count,))

    pool.aligned_bytes = allocate_half_once
    return ends[:-1], ends[-1]


if __name__ == "__main__":
    program.plan_arena = with_half_an_arena
    builder = Builder(4, 16, 16)
    builder.conv("in", 64, 1)
    compile_graph(builder.graph(), "native", compile_options(1, "fp32")).run(np.ones((4, 16, 16), np.float32))
