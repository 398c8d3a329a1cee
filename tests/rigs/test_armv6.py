"""The kernels for 32-bit Raspberry Pi OS, cross-built and loaded under qemu as the first Pi's processor."""

import sys

import pytest

from tests.support.building import copy_project, run
from tests.support.needs import ROOT, program

pytestmark = pytest.mark.rig

# Debian's armhf libraries need ARMv7, so its armel ones stand in for Raspberry Pi OS's.
COMPILER, LIBRARIES = "arm-linux-gnueabi-gcc", "/usr/arm-linux-gnueabi"
PROCESSOR = "-march=armv6", "-mfpu=vfp", "-mfloat-abi=softfp"


def test_the_library_loads_and_its_threads_agree(tmp_path):
    project, stress = copy_project(tmp_path / "project"), tmp_path / "stress"
    flags = " ".join((*PROCESSOR, "-O1", "-Werror"))
    run(
        sys.executable,
        "setup.py",
        "build_ext",
        "--build-lib",
        tmp_path,
        cwd=project,
        CC=program(COMPILER),
        CFLAGS=flags,
    )
    (library,) = tmp_path.glob("sightd/backends/native/_kernels*.so")
    # The program brings no library of its own, as Python brings none, and every symbol is bound at the start.
    sources = "-I", project / "backends/native/csrc", ROOT / "tests/rigs/support/pool_stress.c"
    run(COMPILER, *PROCESSOR, *sources, library, "-Wl,--allow-shlib-undefined", "-o", stress)
    printed, _ = run(program("qemu-arm"), "-cpu", "arm1176", "-L", LIBRARIES, "-E", "LD_BIND_NOW=1", stress)
    assert printed == "every sum is right\n"
