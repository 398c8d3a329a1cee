"""The AVX-512 table on emulated intrinsics, since qemu has none. A CPU that has them runs it in the quick tests."""

import sys
from pathlib import Path

import pytest

from tests.backends.cases import CASES
from tests.rigs.support.kernel_suite import EVERY_CASE, FILES, passed, pytest_arguments
from tests.support.building import build_wheel, pip, run
from tests.support.needs import ROOT, program

pytestmark = pytest.mark.rig


def test_the_kernel_suite(tmp_path):
    program("gcc")
    if not Path("/usr/include/simde").exists():
        pytest.skip("needs the headers of libsimde-dev")
    wheel = build_wheel(tmp_path, CC=str(Path(__file__).with_name("support") / "emulated_avx512" / "cc"))
    pip("install", "--no-deps", "--target", tmp_path / "site", wheel)
    arguments = pytest_arguments(
        "--at-most=test_threads_=200", *FILES, without=("portable", "test_random_", "test_auto_")
    )
    cases = passed(run(sys.executable, "-P", *arguments, cwd=ROOT, PYTHONPATH=f"{tmp_path}/site:{ROOT}")[0])
    assert {f"{EVERY_CASE}[{name}-avx512]" for name in CASES} | {"test_sums_are_exact[0-avx512]"} <= cases
