"""When `auto` takes a GPU, and when it leaves one."""

import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import sightd
from sightd.backends.opencl import discovery
from sightd.backends.opencl.backend import OpenclBackend
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph
from sightd.backends.selection import benchmark, failover
from sightd.backends.selection.verify import error_of
from sightd.core.errors import DeviceError
from sightd.imaging.preprocessing import Preprocessing
from sightd.models.cards.resolve import resolve_card
from sightd.models.frame_detector import FrameDetector
from tests.support.engine.graphs import Builder
from tests.support.toy import LABELS, cell_box, scene


def tiny(seed=0):
    builder = Builder(8, 6, 6, seed)
    builder.conv("in", 8)
    return builder.graph()


def auto(graph=None, **options):
    return compile_graph(graph or tiny(), "auto", compile_options(1, **options))


@pytest.fixture
def gpu(faulty_gpu, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "sightd")
    monkeypatch.setattr(benchmark, "_MAX_RUNS", 3)
    return faulty_gpu


@pytest.fixture
def gpu_benchmarks(monkeypatch):
    gpu_benchmarks, race = [], benchmark.GpuBenchmark._compare_speed
    monkeypatch.setattr(
        benchmark.GpuBenchmark,
        "_compare_speed",
        lambda *arguments: gpu_benchmarks.append(arguments[1]) or race(*arguments),
    )
    return gpu_benchmarks


def assert_right(program, seed):
    image = np.random.default_rng(seed).random((8, 6, 6), np.float32)
    assert error_of(program.run(image), tiny(), image) < 1e-5


def test_a_gpu_that_is_right_and_faster_is_taken_and_later_starts_measure_nothing(
    gpu, gpu_benchmarks, caplog, monkeypatch
):
    assert_right(program := auto(), 1)
    assert (program.backend, program.precision, len(gpu_benchmarks)) == ("opencl", "fp32", 1)
    with monkeypatch.context() as patch:
        patch.setattr(benchmark, "error_of", None)
        assert (auto().backend, auto(gpu=0).backend, len(gpu_benchmarks)) == ("opencl", "opencl", 1)
    assert caplog.text.count("using the GPU") == 1

    auto(tiny(seed=1))
    assert len(gpu_benchmarks) == 2
    compile_graph(tiny(), "auto", compile_options(2))
    assert len(gpu_benchmarks) == 3
    monkeypatch.setattr(OpenclBackend, "fingerprint", lambda *_: "other kernels")
    auto()
    assert len(gpu_benchmarks) == 4


@pytest.mark.parametrize(
    ("faults", "reason", "measured"),
    [
        ({"slow_cpu": 0, "slow_gpu": 10**6}, "ms against", 1),
        ({"wrong": 10**6}, "fails the self-check: its fp32 results are 1.0e-03", 1),
        ({"launch_fails": 10**6}, "OUT_OF_RESOURCES", 2),
        ({"honest": 10**6}, "OpenCL lists none", 0),
    ],
)
def test_any_other_device_is_declined_with_one_reason_and_only_verdicts_are_cached(
    gpu, gpu_benchmarks, caplog, faults, reason, measured
):
    for fault, times in faults.items():
        gpu.set(fault, times)
    assert "opencl" not in (auto().backend, auto().backend)
    assert (caplog.text.count("not using a GPU"), reason in caplog.text, len(gpu_benchmarks)) == (1, True, measured)


def test_a_cpu_device_is_not_taken_even_by_name(gpu, caplog):
    gpu.set("honest")
    assert auto(gpu="portable").backend != "opencl"
    assert 'only "backend: opencl" takes it' in caplog.text


def test_a_far_slower_gpu_never_compiles_the_model(gpu, gpu_benchmarks, caplog, monkeypatch):
    monkeypatch.setattr(benchmark, "pointwise_graph", tiny)
    gpu.set("slow_cpu", 0)
    gpu.set("slow_gpu")
    builder = Builder(8, 12, 12)
    builder.conv("in", 8, 3)
    assert "opencl" not in (auto(builder.graph()).backend, auto(builder.graph()).backend)
    assert ([race.size for race in gpu_benchmarks], "on a test layer" in caplog.text) == ([(6, 6)], True)


def test_fp32_is_tried_when_only_fp16_is_wrong(gpu, caplog, monkeypatch):
    class WrongInFp16:
        backend, precision, time_layers = "opencl", "fp16", NotImplemented

        def run(self, image):
            return {"t0": np.ones((8, 6, 6), np.float32)}

    # PoCL has no fp16.
    compile_truly = OpenclBackend.compile
    monkeypatch.setattr(
        OpenclBackend, "compile", lambda *args: compile_truly(*args) if args[2].precision == "fp32" else WrongInFp16()
    )
    for _ in ("measured", "remembered"):
        assert_right(program := auto(), 1)
        assert (program.backend, program.precision) == ("opencl", "fp32")
    assert "trying fp32" in caplog.text


def test_a_cache_that_cannot_be_written_only_costs_time(gpu, gpu_benchmarks, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert (auto().backend, auto().backend, len(gpu_benchmarks)) == ("opencl", "opencl", 2)


def test_intermittent_failures_move_every_program_to_the_cpu_and_no_result_is_stale(gpu, caplog):
    program, other, backends = auto(), auto(), []
    for frame in range(7):
        gpu.set("launch_fails", frame % 2)
        assert_right(program, frame)
        backends.append(program.backend == "opencl")
    assert backends == [True] * 5 + [False] * 2
    assert caplog.text.count("the CPU runs from now on") == 1
    assert_right(other, 0)
    assert "opencl" not in (other.backend, auto(tiny(seed=1)).backend)


def test_rare_failures_keep_the_gpu(gpu, monkeypatch):
    monkeypatch.setattr(failover, "_FAILURE_WINDOW_FRAMES", 4)
    program = auto()
    for frame in range(10):
        gpu.set("launch_fails", frame % 2)
        assert_right(program, frame)
    assert program.backend == "opencl"


def test_a_detector_follows_its_program_unless_its_backend_is_named(gpu, toy_model):
    detector, named = sightd.Detector(toy_model), sightd.Detector(toy_model, "opencl", gpu=0, gpu_memory=100)
    assert [detection.label for detection in detector.detect(scene(LABELS[0]))] == [LABELS[0]]
    assert detector.backend == "opencl"
    gpu.set("launch_fails")
    (found,) = detector.detect(scene(LABELS[1]))
    assert (found.label, list(found.box), detector.backend != "opencl") == (LABELS[1], cell_box(), True)
    with pytest.raises(DeviceError, match="OUT_OF_RESOURCES"):
        named.detect(scene())


def run_python(script):
    start = "import sys, sightd; from sightd.core.log import log_to_stderr; log_to_stderr(); "
    return subprocess.run([sys.executable, "-P", "-c", start + script], capture_output=True, text=True)


def test_a_machine_without_a_gpu_or_without_pyopencl_loads_no_driver_and_says_nothing(monkeypatch):
    for name in ("SIGHTD_NO_GPU", "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"):
        monkeypatch.delenv(name, raising=False)
    done = run_python(
        "from sightd.backends.opencl import sysfs; sysfs.gpu_nodes = list; sightd.Detector(); "
        "sysfs.gpu_nodes = lambda: [1]; sightd.Detector(gpu='none'); "
        "assert 'pyopencl' not in sys.modules; sys.modules['pyopencl'] = None; sightd.Detector()"
    )
    assert (done.returncode, "GPU" in done.stderr) == (0, False), done.stderr


@pytest.mark.skipif(not discovery.has_pyopencl(), reason="needs pyopencl")
def test_with_no_home_and_no_driver_auto_says_why_once_and_opencl_fails(monkeypatch, tmp_path):
    for name in ("SIGHTD_NO_GPU", "HOME", "OCL_ICD_FILENAMES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null/cache")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    done = run_python("sightd.Detector(); sightd.Detector(size=(64, 64)); print(1); sightd.Detector(backend='opencl')")
    assert (done.stdout, done.stderr.count("not using a GPU: there is no OpenCL device; no OpenCL driver")) == (
        "1\n",
        1,
    )
    assert "BackendError: the opencl backend cannot run: there is no OpenCL device" in done.stderr


@pytest.mark.parametrize(("size", "mean", "scale", "values"), [(None, 0, 1, (0, 255)), ("fit", 128, 1 / 128, (-1, 1))])
def test_the_self_check_feeds_the_values_that_the_model_expects(gpu, toy_model, monkeypatch, size, mean, scale, values):
    fed = []
    monkeypatch.setattr(benchmark, "error_of", lambda outputs, graph, image: fed.append(image) or 0)
    card = replace(resolve_card(toy_model), preprocessing=Preprocessing(mean=(mean,), scale=(scale,)))
    assert FrameDetector(card, size, "auto", compile_options(1)).backend == "opencl"
    assert (fed[0].min(), fed[0].max()) == pytest.approx(values, abs=0.05)
