"""The NEON kernels, cross-built and run in aarch64 Python under qemu. This shows results, never speed."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sightd.plugins.sources.demo import SAMPLES
from tests.backends.cases import CASES
from tests.rigs.support.arm64 import CPUS, arm_python, programs_needed
from tests.rigs.support.kernel_suite import EVERY_CASE, FILES, passed, pytest_arguments
from tests.support.building import run
from tests.support.needs import program, shared

pytestmark = pytest.mark.rig


@pytest.fixture(scope="module")
def python(tmp_path_factory, wheels):
    for name in programs_needed():
        program(name)
    return arm_python(wheels["aarch64"], tmp_path_factory.mktemp("arm64"))


def as_each_cpu(emulate):
    with ThreadPoolExecutor(len(CPUS)) as pool:
        return dict(zip(CPUS, pool.map(emulate, CPUS), strict=True))


def test_the_kernel_suite(python):
    def emulate(cpu):
        sample = (
            "--at-most=test_threads_change_no_bit=100",
            "--at-most=test_random_=20",
            "--at-most=test_auto_=120",
            f"--sample-seed={cpu}",
        )
        return python(cpu, *pytest_arguments(*sample, *FILES, "tests/backends/test_native.py", without=("portable",)))

    for cpu, (report, _) in as_each_cpu(emulate).items():
        expected = {f"{EVERY_CASE}[{name}-neon]" for name in CASES} | {"test_sums_are_exact[0-neon]"}
        assert not expected - passed(report), cpu
        ran_fp16 = any(name.startswith("test_each_path_in_fp16") for name in passed(report))
        assert ran_fp16 == (cpu == "cortex-a76"), cpu


def test_a_real_model_agrees_with_ncnn(python):
    shared("models/yolo-fastest-1.1")
    test = "test_yolo_fastest[yolo-fastest-1.1-wide-neon]"
    arguments = pytest_arguments(f"tests/backends/test_real_models.py::{test}")
    for cpu, (report, _) in as_each_cpu(lambda cpu: python(cpu, *arguments)).items():
        assert passed(report) == {test}, cpu


def test_the_wheels_starter_sees_what_it_sees_on_this_machine(python):
    command = "-m", "sightd", "detect", SAMPLES / "astronaut.jpg", "--json"
    here = json.loads(run(sys.executable, "-P", *command)[0])["detections"][0]
    for cpu, (report, _) in as_each_cpu(lambda cpu: python(cpu, *command, "--backend", "neon")).items():
        emulated = json.loads(report)["detections"][0]
        assert emulated["label"] == here["label"] == "person", cpu
        assert emulated["box"] == pytest.approx(here["box"], abs=2), cpu


def test_auto_takes_fp16_on_the_a76_alone_and_int8_dot_products_too(python):
    script = (
        "from sightd.backends.native import library; "
        "k = library.load_kernels(); print(bool(k.fp16), k.int8.splits_dots)"
    )
    found = {cpu: python(cpu, "-c", script)[0].split() for cpu in ("cortex-a53", *CPUS)}
    assert found == {"cortex-a53": ["False", "1"], "cortex-a72": ["False", "1"], "cortex-a76": ["True", "0"]}
