"""Oclgrind, which finds overruns and races. It has fast local memory, so it runs the kernels that a card would."""

import sys

import pytest

from sightd.backends.opencl.tuning.variants import DEFAULT_TILES, OTHER_TILES
from tests.rigs.support.opencl import count, run_suite
from tests.support.building import run
from tests.support.needs import ROOT, program

pytestmark = pytest.mark.rig


def oclgrind(log, max_items, local_bytes):
    limits = "--max-wgsize", str(max_items), "--local-mem-size", str(local_bytes)
    return program("oclgrind"), "--data-races", "--uniform-writes", "--check-api", *limits, "--log", log, sys.executable


def run_cleanly(request, tmp_path, max_items, local_bytes, **options):
    """It exits with 0 whatever it finds."""
    names = run_suite(request, oclgrind(log := tmp_path / "log", max_items, local_bytes), **options)
    assert log.read_text() == ""
    return names


def test_groups_of_256_and_16_kib(request, tmp_path):
    sample = {"each_case": 350, "each_direct": 4, "winograd": 3, "random": 6, "levels_are": 20, "ncnns_int8": 4}
    names = run_cleanly(request, tmp_path, 256, 16 << 10, keep="not fp16 and not matrix_tile", at_most=sample)
    assert count(names, "each_case") >= 350


def test_every_matrix_tile(request, tmp_path):
    names = run_cleanly(request, tmp_path, 256, 48 << 10, keep="not fp16 and matrix_tile", at_most={})
    assert len(names) == 3 * sum(tile.kernel.startswith("gemm") for tile in DEFAULT_TILES + OTHER_TILES)


def test_groups_of_64(request, tmp_path):
    keep = "not fp16 and (each_case or head)"
    assert len(run_cleanly(request, tmp_path, 64, 16 << 10, keep=keep, at_most={"each_case": 40})) > 40


@pytest.mark.parametrize(
    ("right", "wrong", "finding"),
    [
        ("barrier(CLK_LOCAL_MEM_FENCE);", "", "data race at local memory"),
        ("if (channels_left >= 4) return", "return", "Invalid read"),
    ],
)
def test_the_log_shows_a_planted_fault(right, wrong, finding, tmp_path):
    script = f"""
import pytest
from sightd.backends.opencl import context
from tests.backends.cases import CASES
from tests.support.engine.opencl import guard_tensors, on_opencl, random_image
source_of = context.source_of
context.source_of = lambda it: source_of(it).replace({right!r}, {wrong!r})
guard_tensors(pytest.MonkeyPatch())
on_opencl(CASES["pointwise-6x3x4-to16-k1"]).run(random_image((6, 3, 4)))
"""
    run(*oclgrind(log := tmp_path / "log", 256, 16 << 10), "-c", script, cwd=ROOT)
    assert finding in log.read_text()
