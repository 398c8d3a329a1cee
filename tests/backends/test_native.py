import gc
import os
import platform
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sightd
from sightd.backends.native import library, pool
from sightd.backends.native.lowering import lower
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph
from sightd.graph import ops
from sightd.graph.fusion import fuse
from tests.backends.cases import CASES
from tests.support.daemon import wait_for
from tests.support.engine.graphs import Builder, write_pair
from tests.support.engine.oracle import random_image
from tests.support.needs import instruction_sets, native

GRAPH = CASES["concat-part-feeds-winograd"]
IMAGE = random_image(GRAPH.shapes["in"])
OUTPUT = GRAPH.outputs[0]


def compiled(threads):
    return compile_graph(GRAPH, native(), compile_options(threads, "fp32"))


def thread_ids():
    return set(os.listdir("/proc/self/task"))


def test_native_takes_the_best_instruction_set():
    backend = compiled(1).backend
    if platform.machine() == "aarch64":
        assert backend == "neon"
    else:
        flags = set(Path("/proc/cpuinfo").read_text().split()) if platform.machine() == "x86_64" else set()
        needs = {"avx512": {"avx512dq", "avx512_vnni"}, "avx2": {"avx2", "fma"}, "portable": set()}
        assert backend == next(name for name, needed in needs.items() if needed <= flags)


def test_a_named_backend_never_falls_back():
    native()
    foreign = "avx2" if "neon" in instruction_sets() else "neon"
    with pytest.raises(sightd.SightdError, match=f"has no {foreign} instructions"):
        compile_graph(GRAPH, foreign, compile_options())


def test_without_kernels_auto_runs_on_numpy_and_says_why(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(library, "_FOLDER", tmp_path)
    monkeypatch.setattr(library, "_open", library._open.__wrapped__)
    assert compile_graph(GRAPH, "auto", compile_options()).backend == "numpy"
    assert "much slower" in caplog.text
    assert "no C compiler" in caplog.text
    with pytest.raises(sightd.SightdError, match="no C compiler"):
        compile_graph(GRAPH, "native", compile_options())


def test_threads_sleep_when_idle_and_end_with_the_program():
    compiled(1)
    gc.collect()
    before = thread_ids()
    program = compiled(4)
    program.run(IMAGE)
    workers = thread_ids() - before
    assert len(workers) == 3
    wait_for(lambda: all(Path(f"/proc/self/task/{worker}/stat").read_text().split()[2] == "S" for worker in workers))
    del program
    wait_for(lambda: not thread_ids() & workers)


def test_many_frames_on_too_many_threads_give_one_answer():
    program, expected = compiled(9), compiled(1).run(IMAGE)[OUTPUT]
    for frame in range(300):
        np.testing.assert_array_equal(program.run(IMAGE)[OUTPUT], expected)
        if frame % 50 == 0:
            time.sleep(0.002)


def test_one_program_serves_several_callers():
    program, images = compiled(2), [random_image(IMAGE.shape, seed) for seed in range(24)]
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(program.run, images))
    for image, result in zip(images, results, strict=True):
        np.testing.assert_array_equal(result[OUTPUT], program.run(image)[OUTPUT])


def test_the_callers_floating_point_mode_is_restored():
    compiled(2).run(IMAGE)
    assert (np.array([1e-30], np.float32) * np.float32(1e-10)).view(np.uint32)[0] != 0


def test_a_forked_child_can_run_and_drop_a_network(tmp_path):
    script = """
import os, sys, numpy as np, sightd
net = sightd.load_network(sys.argv[1], backend="native", threads=3)
image = np.ones((3, 20, 21), np.float32)
(expected,) = net.run(image).values()
if os.fork() == 0:
    (found,) = net.run(image).values()
    del net
    os._exit(0 if (found == expected).all() else 1)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    native()
    assert subprocess.run([sys.executable, "-c", script, write_pair(GRAPH, tmp_path)[0]], timeout=60).returncode == 0


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_too_much_live_memory_is_refused_before_allocating(backend):
    builder = Builder(16, 4096, 4096)
    for _ in range(5):
        builder.node(ops.Leaky(0.1), "in")
    with pytest.raises(sightd.SightdError, match="limit of 4,294,967,296"):
        compile_graph(builder.graph(), native(backend), compile_options())


def test_two_sizes_of_one_graph_share_their_packed_weights():
    first, second = compiled(1), compiled(2)
    largest = [max(program._constants.values(), key=np.size) for program in (first, second)]
    assert largest[0] is largest[1]


def test_kernels_from_another_version_are_refused(monkeypatch, tmp_path):
    native()
    shutil.copytree(library._FOLDER, tmp_path / "native")
    with (tmp_path / "native/csrc/kernels.h").open("a") as header:
        header.write("struct newer { int field; };\n")
    monkeypatch.setattr(library, "_FOLDER", tmp_path / "native")
    monkeypatch.setattr(library, "_open", library._open.__wrapped__)
    with pytest.raises(sightd.SightdError, match="built from another version"):
        compiled(1)


@pytest.mark.parametrize(
    "lay_out",
    [
        lambda image: np.ascontiguousarray(image.transpose(1, 2, 0)).transpose(2, 0, 1),
        lambda image: np.asfortranarray(image),
        lambda image: image.repeat(2, axis=2)[:, :, ::2],
        lambda image: np.frombuffer(b"x" + image.tobytes(), np.float32, offset=1).reshape(image.shape),
    ],
    ids=["channel-last", "fortran", "strided", "read-only-and-unaligned"],
)
def test_an_input_of_any_layout_and_outputs_that_are_the_callers_own(lay_out):
    program = compiled(2)
    first = program.run(lay_out(IMAGE))[OUTPUT]
    program.run(-IMAGE)
    np.testing.assert_array_equal(first, program.run(IMAGE)[OUTPUT])


def test_threads_keep_to_the_preferred_cpus_and_the_caller_gets_its_own_back(monkeypatch):
    allowed = os.sched_getaffinity(0)
    monkeypatch.setattr(pool, "preferred_cpus", lambda _: (max(allowed),))
    compiled(1)
    gc.collect()
    before = thread_ids()
    program = compiled(3)
    program.run(IMAGE)
    assert [os.sched_getaffinity(int(thread)) for thread in thread_ids() - before] == [{max(allowed)}] * 2
    assert os.sched_getaffinity(0) == allowed


def test_an_input_of_another_shape_is_never_read():
    with pytest.raises(ValueError, match="has the shape"):
        compiled(1).run(IMAGE[:, :5])


def test_a_large_input_takes_little_memory_beyond_its_tensors():
    builder = Builder(256, 1000, 1000)
    builder.conv(builder.conv(builder.conv("in", 128, 5, pad=2), 128), 128, 3, groups=128, dilation=64)
    native()
    steps = lower(fuse(builder.graph()), 1, library.load_kernels().fp32).steps
    assert not any("transformed" in step.fields for step in steps)
    assert max(step.scratch_bytes for step in steps) < 16 << 20
