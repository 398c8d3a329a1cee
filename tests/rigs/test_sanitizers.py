import platform
import sys

import pytest

from tests.support.building import build_wheel, pip, run
from tests.support.needs import ROOT, program

pytestmark = pytest.mark.rig


def test_the_operator_suite_under_address_and_undefined_behaviour_sanitizers(tmp_path):
    compiler = program("gcc")
    flags = "-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"
    pip("install", "--no-deps", "--target", tmp_path / "site", build_wheel(tmp_path, CC=compiler, CFLAGS=flags))
    runtimes = [run(compiler, f"-print-file-name={name}")[0].strip() for name in ("libasan.so", "libstdc++.so")]
    environment = {
        "LD_PRELOAD": ":".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONPATH": str(tmp_path / "site"),
    }

    assert str(tmp_path) in run(sys.executable, "-P", "-c", "import sightd; print(sightd.__file__)", **environment)[0]
    suite = "-m", "pytest", "-q", "--no-skips", "--capture=sys", "tests/backends/test_operators.py"
    assert " passed" in run(sys.executable, "-P", *suite, cwd=ROOT, **environment)[0]


def test_the_thread_pool_under_thread_sanitizer(tmp_path):
    sources, stress = ROOT / "backends/native/csrc", tmp_path / "stress"
    flags = "-O1", "-g", "-fsanitize=thread", "-Wall", "-Wextra", "-Werror", f"-I{sources}"
    run(program("gcc"), *flags, ROOT / "tests/rigs/pool_stress.c", sources / "pool.c", "-o", stress)
    # GCC 12's sanitizer cannot place its shadow memory among the random addresses of newer kernels.
    assert run(program("setarch"), platform.machine(), "-R", stress) == ("every sum is right\n", "")
