"""What a test may lack. Each function skips the test and says what is missing."""

import functools
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def shared(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs the test data ../shared/{relative}")
    return path


def program(name):
    return shutil.which(name) or pytest.skip(f"needs the program {name}")


def native(name="native"):
    if name != "numpy" and not instruction_sets():
        pytest.skip("needs the native kernels, and so a C compiler")
    return name


@functools.cache
def instruction_sets():
    from sightd.backends.native.library import INSTRUCTION_SETS, load_kernels
    from sightd.core.errors import BackendError

    def runs(name):
        try:
            return load_kernels(name)
        except BackendError:
            return None

    return tuple(filter(runs, INSTRUCTION_SETS))


def has_fp16():
    """Whether the native kernels compute in fp16 on this CPU."""
    from sightd.backends.native.library import load_kernels

    return bool(instruction_sets()) and load_kernels().fp16 is not None


def native_backends():
    """Those that this CPU runs. With none built, one remains so that its tests show as skipped."""
    return instruction_sets() or ("native",)


def all_backends():
    return ("numpy", *native_backends())


def with_rigs(cases, slow):
    """Parameters, of which the slow ones are left to `make test-rigs`."""
    return [pytest.param(case, marks=[pytest.mark.rig] * (case in slow)) for case in cases]
