"""Runs graphs on whichever OpenCL device the environment offers."""

from dataclasses import replace

import numpy as np
import pytest

from sightd.backends.opencl.discovery import choose_device
from sightd.backends.opencl.tuning import selection
from sightd.backends.opencl.tuning.variants import DEFAULT_TILES, OTHER_TILES, variants_for
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph
from sightd.core.errors import BackendError
from tests.support.engine.oracle import assert_close, random_image

TILES = {"-".join(map(str, tile[:7])): tile for tile in DEFAULT_TILES + OTHER_TILES}
TOLERANCES = {"fp32": 1e-5, "fp16": 1e-2}
_GUARD_BYTES = 256
# A NaN as a half, and twice over as a float.
_POISON = np.uint16(0x7FEF)


def opencl_device():
    try:
        return choose_device(None)
    except BackendError as error:
        return pytest.skip(f"needs an OpenCL device: {error}")


def on_opencl(graph, precision="fp32", **options):
    opencl_device()
    return compile_graph(graph, "opencl", compile_options(1, precision, **options))


def reference(graph, image):
    return compile_graph(graph, "numpy", compile_options(1)).run(image)


def check(graph, precision="fp32", **options):
    program, image = on_opencl(graph, precision, **options), random_image(graph.shapes["in"])
    assert_close(program.run(image), reference(graph, image), TOLERANCES[precision])
    return program


def force(monkeypatch, tile, **method):
    """Every job takes this tile and method, and fails the test if the tuner would never offer them."""

    def only(job, device, default):
        offered = {variant._replace(lanes=1) for variant in variants_for(job, replace(device, local_bytes=1 << 20))}
        variant = tile._replace(**method)
        assert variant._replace(lanes=1, specialised=False) in offered
        return [variant]

    monkeypatch.setattr(selection, "variants_for", only)


def guard_tensors(monkeypatch):
    """Gives each tensor a buffer of its own, full of NaN. Returns a check of the guard bytes around them."""
    from sightd.backends.opencl import program
    from sightd.backends.opencl.driver import cl

    # Oclgrind sees an overrun, even by a read, only where a buffer ends.
    guard, made = 0 if "Oclgrind" in opencl_device().name else _GUARD_BYTES, []

    def apart(context, footprint):
        places, flags = {}, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        for buffer in footprint.offsets:
            poison = np.full((buffer.bytes + 1) // 2 + guard, _POISON)
            places[buffer] = cl.Buffer(context.handle, flags, hostbuf=poison), guard
            made.append((context, places[buffer][0], poison))
        return places

    def check_guards():
        assert made
        queue = cl.CommandQueue(made[0][0].handle)
        for _, buffer, values in made:
            cl.enqueue_copy(queue, values, buffer)
            ends = np.concatenate([values[: guard // 2], values[len(values) - guard // 2 :]])
            assert (ends == _POISON).all(), "a kernel wrote outside its tensor"
        made.clear()

    monkeypatch.setattr(program, "allocate", apart)
    return check_guards
