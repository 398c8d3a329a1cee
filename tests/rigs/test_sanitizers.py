"""The kernels and the thread pool under the sanitizers."""

import platform
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.backends.cases import CASES
from tests.rigs.support.arm64 import COMPILER, arm_python, cross_build, programs_needed
from tests.rigs.support.kernel_suite import EVERY_CASE, FILES, passed, pytest_arguments
from tests.support.building import build_wheel, pip, run
from tests.support.needs import ROOT, program

pytestmark = pytest.mark.rig

# Recording who made each allocation is much of the sanitizer's cost in Python.
ASAN_OPTIONS = "detect_leaks=0:malloc_context_size=0"
EMULATED_CASES_OF_A_TEST = 150
# With calls in place of inline checks, the unrolled kernels compile in a third of the time.
FLAGS = "-O1 -g1 --param asan-instrumentation-with-call-threshold=0"


def preloads(compiler):
    """The sanitizer must find C++'s library when it starts, or the first exception ends the process."""
    return run(compiler, "-print-file-name=libasan.so")[0].strip() + ":libstdc++.so.6"


def run_here(folder):
    compiler = program("gcc")
    flags = f"{FLAGS} -fsanitize=address,undefined -fno-sanitize-recover=all"
    pip("install", "--no-deps", "--target", folder / "site", build_wheel(folder, CC=compiler, CFLAGS=flags))
    environment = {
        "LD_PRELOAD": preloads(compiler),
        "ASAN_OPTIONS": ASAN_OPTIONS,
        "PYTHONPATH": f"{folder}/site:{ROOT}",
    }

    def python(*arguments, **options):
        return run(sys.executable, "-P", *arguments, cwd=ROOT, **options, **environment)

    return {
        "overrun": python("-m", "tests.rigs.support.overrun", status=1)[1],
        "suite": python(*pytest_arguments(*FILES))[0],
    }


def run_on_neon(folder):
    for name in programs_needed():
        program(name)
    wheel = cross_build(folder, CFLAGS=f"{FLAGS} -fsanitize=address")
    # Set for the guest alone, as the host's loader would try the library too.
    guest = f"LD_PRELOAD={preloads(COMPILER)}"
    python = arm_python(wheel, folder / "site", QEMU_SET_ENV=guest, ASAN_OPTIONS=ASAN_OPTIONS)
    sample = (
        f"--at-most=test_={EMULATED_CASES_OF_A_TEST}",
        "--at-most=test_random_=10",
        "--at-most=test_auto_=50",
        "--at-most=test_each_small_=12",
    )
    return {
        "overrun": python("cortex-a76", "-m", "tests.rigs.support.overrun", status=1)[1],
        "suite": python("cortex-a76", *pytest_arguments(*sample, *FILES, without=("portable",)))[0],
    }


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each keeps one core busy for minutes, so they run side by side."""
    with ThreadPoolExecutor() as pool:
        return {
            "here": pool.submit(run_here, tmp_path_factory.mktemp("here")),
            "neon": pool.submit(run_on_neon, tmp_path_factory.mktemp("neon")),
        }


def test_the_kernel_suite_under_address_and_undefined_behaviour_sanitizers(runs):
    cases = passed(runs["here"].result()["suite"])
    assert sum(name.startswith(EVERY_CASE) for name in cases) >= len(CASES)


def test_a_sample_of_the_kernel_suite_on_neon_under_address_sanitizer(runs):
    cases = passed(runs["neon"].result()["suite"])
    assert sum(name.startswith(EVERY_CASE) for name in cases) == EMULATED_CASES_OF_A_TEST
    assert "test_sums_are_exact[0-neon]" in cases


@pytest.mark.parametrize("where", ["here", "neon"])
def test_a_kernels_overrun_is_caught(runs, where):
    report = runs[where].result()["overrun"]
    assert "AddressSanitizer: heap-buffer-overflow" in report
    assert "in sightd_pool_run" in report
    # NEON stores in assembly, so the sanitizer is shown a read of the same bytes.
    access = "READ of size 16 .*sums_store" if where == "neon" else "WRITE of size (16|32|64) "
    assert re.search(access, report, re.DOTALL), "a whole vector's store"


def test_the_thread_pool_under_thread_sanitizer(tmp_path):
    sources, stress = ROOT / "backends/native/csrc", tmp_path / "stress"
    flags = "-O1", "-g", "-fsanitize=thread", "-Wall", "-Wextra", "-Werror", f"-I{sources}"
    run(program("gcc"), *flags, ROOT / "tests/rigs/support/pool_stress.c", sources / "pool.c", "-o", stress)
    # GCC 12's sanitizer cannot place its shadow memory among the random addresses of newer kernels.
    assert run(program("setarch"), platform.machine(), "-R", stress) == ("every sum is right\n", "")
