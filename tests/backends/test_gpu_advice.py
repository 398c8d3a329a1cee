"""The advice for GPUs that this machine lacks, from fake /dev, /sys and /etc trees."""

import grp
import os
import re

import pytest

from sightd.backends.opencl import sysfs
from tests.support.needs import ROOT

MALI, RUSTICL, NVIDIA = "/usr/lib/libmali.so.1", "libRusticlOpenCL.so.1", "libnvidia-opencl.so.1"


@pytest.fixture
def tree(tmp_path, monkeypatch):
    for name in ("RUSTICL_ENABLE", "OCL_ICD_VENDORS"):
        monkeypatch.delenv(name, raising=False)

    def write(path, text=""):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)

    def tree(nodes=(), render=(), libraries=(), compatible=None):
        for node in nodes:
            write(f"dev/{node}")
        for number, driver in enumerate(render, 128):
            write(f"dev/dri/renderD{number}")
            write(f"sys/class/drm/renderD{number}/device/uevent")
            (tmp_path / f"sys/class/drm/renderD{number}/device/driver").symlink_to(f"../../drivers/{driver}")
        for number, library in enumerate(libraries):
            write(f"etc/OpenCL/vendors/{number}.icd", library)
        if compatible:
            write("sys/bus/platform/devices/fb000000.gpu/of_node/compatible", compatible)
        return tmp_path

    return tree


@pytest.mark.parametrize(
    ("layout", "steps"),
    [
        ({}, ["no GPU device node"]),
        ({"render": ["rockchip-drm", "RKNPU"], "compatible": "rockchip,rk3588-mali\0"}, ["has a Mali, but"]),
        ({"nodes": ["mali0"], "render": ["rockchip-drm"]}, ["mali0 needs libmali.*mali.icd"]),
        ({"nodes": ["mali0"], "libraries": [MALI]}, ["libmali is registered"]),
        ({"render": ["panfrost"]}, ["apt install mesa-opencl-icd", "RUSTICL_ENABLE=panfrost, .*FEATURES=fp16"]),
        ({"render": ["panthor"], "libraries": [MALI, RUSTICL]}, ["libmali cannot.*panthor", "ENABLE=panfrost"]),
        ({"render": ["v3d"], "libraries": [RUSTICL]}, ["VideoCore, not a Mali", "RUSTICL_ENABLE=v3d$"]),
        ({"render": ["lima"]}, ["Mali-400.*nothing to install"]),
        ({"nodes": ["nvidia0", "nvidia1", "nvidiactl"]}, ["nvidia-opencl-icd.*nvidia.icd"]),
        ({"nodes": ["nvidia0"], "libraries": [NVIDIA]}, ["nvidia-smi"]),
        ({"nodes": ["dri/renderD128"]}, ["renderD128 needs an OpenCL driver"]),
    ],
)
def test_each_board_is_told_what_it_lacks_and_nothing_else(tree, layout, steps):
    advice = sysfs.advice(tree(**layout))
    assert len(advice) == len(steps), advice
    assert all(map(re.search, steps, advice)), advice


def test_variables_that_are_set_change_the_advice(tree, monkeypatch):
    root = tree(render=["panthor"], libraries=[RUSTICL])
    monkeypatch.setenv("RUSTICL_ENABLE", "llvmpipe,panfrost")
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    mesa, vendors = sysfs.advice(root)
    assert "newer Mesa" in mesa
    assert "limits the drivers to pocl.icd" in vendors


@pytest.mark.parametrize(
    ("mode", "in_group", "step"),
    [
        (0o600, False, 'KERNEL=="mali0"'),
        (0o660, False, "usermod --append --groups video"),
        (0o660, True, "DeviceAllow="),
        (0o666, False, "DeviceAllow="),
    ],
)
def test_a_node_that_cannot_be_opened_is_explained(tree, monkeypatch, mode, in_group, step):
    root, stat = tree(nodes=["mali0"]), os.stat

    def owned(path, **options):
        fields = list(stat(path, **options))
        fields[5] = 44
        return os.stat_result(fields)

    (root / "dev/mali0").chmod(mode)
    # Root may open anything, and no other user may give a file away.
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        patch.setattr(os, "stat", owned)
        patch.setattr(os, "getgroups", lambda: [44] * in_group)
        patch.setattr(grp, "getgrall", lambda: [grp.struct_group(("video", "x", 44, []))])
        advice = sysfs.advice(root)
    assert step in advice[0]


def test_the_unit_reaches_a_mali_under_either_driver():
    lines = (ROOT / "systemd/sightd.service").read_text().splitlines()

    def values(key):
        return [line.partition("=")[2] for line in lines if line.startswith(f"{key}=")]

    variables = dict(pair.split("=") for value in values("Environment") for pair in value.split())
    assert {"char-drm rw", "/dev/mali0 rw"} <= set(values("DeviceAllow"))
    assert {"video", "render"} <= set(values("SupplementaryGroups")[0].split())
    assert (variables["RUSTICL_ENABLE"], variables["RUSTICL_FEATURES"]) == ("panfrost", "fp16")
    assert all(variables[name].startswith("/var/cache/sightd/") for name in ("MESA_SHADER_CACHE_DIR", "POCL_CACHE_DIR"))
    assert values("PrivateDevices") + values("MemoryDenyWriteExecute") == []
