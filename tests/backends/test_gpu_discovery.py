"""Choosing among several OpenCL platforms, which are faked at pyopencl's call."""

import sys
from types import SimpleNamespace

import pytest

import sightd
from sightd.backends.opencl import discovery
from sightd.backends.options import compile_options
from sightd.core.errors import BackendError

pytest.importorskip("sightd.backends.opencl.driver", reason="needs pyopencl")
from sightd.backends.opencl.driver import cl


def device(name, kind="GPU", **changes):
    facts = {
        "type": getattr(cl.device_type, kind),
        "available": True,
        "compiler_available": True,
        "version": "OpenCL 3.0",
        "opencl_c_version": "OpenCL C 1.2",
        "driver_version": "1",
        "extensions": "",
        "max_compute_units": 4,
        "max_work_group_size": 256,
        "max_work_item_sizes": [256] * 3,
        "local_mem_size": 32768,
        "local_mem_type": cl.device_local_mem_type.GLOBAL,
        "global_mem_size": 1 << 30,
        "max_mem_alloc_size": 1 << 28,
        "host_unified_memory": True,
    }
    return SimpleNamespace(name=name, **facts | changes)


def platform(name, *devices, error=None):
    def get_devices():
        if error:
            raise cl.RuntimeError(f"clGetDeviceIDs failed: {error}")
        return list(devices)

    made = SimpleNamespace(name=name, get_devices=get_devices)
    for device in devices:
        device.platform = made
    return made


@pytest.fixture
def crowded(monkeypatch):
    platforms = [
        platform("Broken", error="OUT_OF_HOST_MEMORY"),
        platform("Empty", error="DEVICE_NOT_FOUND"),
        platform("PoCL", device("pthread", "CPU", max_compute_units=64)),
        platform("Clover", device("Old", opencl_c_version="OpenCL C 1.1"), device("Bare", compiler_available=False)),
        platform("ARM", device("Mali-G610", max_compute_units=96)),
        platform("CUDA", device("Small", host_unified_memory=False, max_compute_units=2)),
        platform("CUDA", device("Large", host_unified_memory=False), device("Busy", available=False)),
    ]
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms)


@pytest.mark.usefixtures("crowded")
def test_what_cannot_be_used_is_left_out_with_its_reason():
    found = discovery.find_devices()
    assert [(device.index, device.name) for device in found.devices] == list(
        enumerate(["pthread", "Mali-G610", "Small", "Large"])
    )
    reasons = ["OUT_OF_HOST_MEMORY", "Empty has no devices", "C 1.1", "no compiler", "Busy of CUDA is not available"]
    assert [part in text for part, text in zip(reasons, found.left_out, strict=True)] == [True] * 5


@pytest.mark.usefixtures("crowded")
@pytest.mark.parametrize(
    ("gpu", "name"),
    [(None, "Large"), ("Auto", "Large"), (0, "pthread"), (" 2 ", "Small"), ("mali", "Mali-G610"), ("cuda", "Large")],
)
def test_a_device_is_named_by_its_number_or_a_part_of_its_name(gpu, name):
    assert discovery.choose_device(compile_options(gpu=gpu).gpu).name == name


@pytest.mark.usefixtures("crowded")
@pytest.mark.parametrize(
    ("gpu", "text"), [("adreno", r'"adreno".*1 for Mali-G610 \(ARM\)'), (610, "0 for pthread"), ("None", "rules out")]
)
def test_a_name_that_matches_nothing_lists_the_devices(gpu, text):
    with pytest.raises(BackendError, match=text) as caught:
        discovery.choose_device(compile_options(gpu=gpu).gpu)
    assert caught.value.setting == "gpu"


def test_a_missing_or_broken_pyopencl_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sightd.backends.opencl.driver", None)
    with pytest.raises(BackendError, match="pyopencl does not load"):
        discovery.choose_device(None)
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    with pytest.raises(BackendError, match="pip install pyopencl"):
        discovery.choose_device(None)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("gpu", value) for value in (" ", True, 1.0, "x" * 201)),
        *(("gpu_memory", value) for value in (0, 1.5, "512", True, 10**6 + 1)),
        *(("gpu_tuning", value) for value in (-1, float("nan"), None, "5", 3601)),
    ],
)
def test_a_bad_argument_is_refused_by_name(key, value):
    with pytest.raises(sightd.SightdError, match=f"^{key} must be"):
        sightd.Detector(**{key: value})
    with pytest.raises(sightd.SightdError, match=f"^{key} must be"):
        sightd.load_network("absent.param", **{key: value})
