"""The NEON kernels, cross-built and run in aarch64 Python under qemu. This shows results, never speed."""

import json
import re
import sys
from importlib.metadata import version

import pytest

from sightd.plugins.sources.demo import SAMPLES
from tests.support.building import pip, run
from tests.support.needs import ROOT, program, shared

pytestmark = pytest.mark.rig

CPUS = ["cortex-a72", "cortex-a76"]
ONLY_AARCH64_WHEELS = (
    *("--python-version=3.11", "--only-binary=:all:", "--platform=linux_aarch64", "--platform=manylinux2014_aarch64"),
    *(f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 37)),
)


@pytest.fixture(scope="module")
def arm_python(tmp_path_factory, wheels):
    program("qemu-aarch64")
    root, work = ROOT / ".rigs/arm64", tmp_path_factory.mktemp("arm64")
    if not (root / "python").exists():
        program("mmdebstrap")
        root.parent.mkdir(exist_ok=True)
        run(ROOT / "tests/rigs/make-arm64-python", root)
        run(sys.executable, "-m", "compileall", "-q", "-x", "/tests?/", root / "usr/lib/python3.11")
    pip("install", "--target", work / "site", *ONLY_AARCH64_WHEELS, wheels["aarch64"], "pytest")
    pip("install", "--target", work / "site", *ONLY_AARCH64_WHEELS, "--no-deps", f"ncnn=={version('ncnn')}")

    def arm_python(cpu, *arguments):
        environment = {"QEMU_CPU": cpu, "PYTHONPATH": str(work / "site"), "OPENBLAS_NUM_THREADS": "1"}
        return run(root / "python", "-P", *arguments, cwd=ROOT, **environment)[0]

    return arm_python


@pytest.mark.parametrize("cpu", CPUS)
def test_the_operator_suite(arm_python, cpu):
    tests = "tests/backends/test_operators.py", "tests/backends/test_native.py"
    report = arm_python(cpu, "-m", "pytest", "-v", "-p", "no:cacheprovider", "--no-skips", "-k", "not portable", *tests)
    assert len(re.findall(r"-neon\] PASSED", report)) > 400


@pytest.mark.parametrize("cpu", CPUS)
def test_a_real_model_agrees_with_ncnn(arm_python, cpu):
    shared("models/yolo-fastest-1.1")
    test = "tests/backends/test_real_models.py::test_yolo_fastest[yolo-fastest-1.1-wide-neon]"
    assert "1 passed" in arm_python(cpu, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--no-skips", test)


def test_the_wheels_starter_sees_what_it_sees_on_this_machine(arm_python):
    command = "-m", "sightd", "detect", SAMPLES / "astronaut.jpg", "--json"
    emulated = json.loads(arm_python(CPUS[0], *command, "--backend", "neon"))["detections"][0]
    here = json.loads(run(sys.executable, "-P", *command)[0])["detections"][0]
    assert emulated["label"] == here["label"] == "person"
    assert emulated["box"] == pytest.approx(here["box"], abs=2)
