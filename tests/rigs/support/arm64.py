"""aarch64 Python under qemu, with a cross-built sightd. What does not depend on the checkout is kept in `.rigs/`."""

import hashlib
import shutil
import sys
import tomllib
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from tests.rigs.support.cache import RIGS, made_once
from tests.rigs.support.debian import unpack_debian
from tests.support.building import build_wheel, pip, run
from tests.support.needs import ROOT

CPUS = ("cortex-a72", "cortex-a76")
COMPILER = "aarch64-linux-gnu-gcc"

_SYSTEM = RIGS / "arm64"
_ONLY_AARCH64_WHEELS = (
    *("--python-version=3.11", "--only-binary=:all:", "--platform=linux_aarch64", "--platform=manylinux2014_aarch64"),
    *(f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 37)),
)


@dataclass(frozen=True)
class ArmPython:
    path: tuple[Path, ...]
    environment: dict[str, str] = field(default_factory=dict)

    def __call__(self, cpu: str, *arguments: str | Path, **options: int | None) -> tuple[str, str]:
        """Standard output and standard error. The options are those of `run`."""
        environment = {"QEMU_CPU": cpu, "PYTHONPATH": ":".join(map(str, self.path)), "OPENBLAS_NUM_THREADS": "1"}
        return run(_SYSTEM / "python", "-P", *arguments, cwd=ROOT, **options, **environment | self.environment)


def programs_needed() -> tuple[str, ...]:
    return COMPILER, "qemu-aarch64", *(() if _SYSTEM.exists() else ("mmdebstrap",))


def cross_build(folder: Path, **environment: str) -> Path:
    """The checkout's aarch64 wheel."""
    return build_wheel(folder, "--config-settings=--build-option=--plat-name=linux-aarch64", CC=COMPILER, **environment)


def arm_python(wheel: Path, folder: Path, **environment: str) -> ArmPython:
    """Installs the wheel into `folder`."""
    install_for_arm(folder, "--no-deps", wheel)
    return ArmPython((folder, system_with_libraries(), ROOT), environment)


def system_with_libraries() -> Path:
    """Makes both, and gives the folder of the libraries."""
    made_once(_SYSTEM, _make_system)
    return _libraries()


def _make_system(root: Path) -> None:
    unpack_debian(root, "bookworm", "arm64", "python3.11", "libstdc++6", "libgomp1")
    shutil.copy(ROOT / "tests/rigs/support/arm64-python", root / "python")
    run(sys.executable, "-m", "compileall", "-q", "-x", "/tests?/", root / "usr/lib/python3.11")


def _libraries() -> Path:
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    requirements, ncnn = [*dependencies, "pytest"], f"ncnn=={version('ncnn')}"

    def install(folder: Path) -> None:
        install_for_arm(folder, *requirements)
        # It asks for OpenCV, which only its model zoo uses.
        install_for_arm(folder, "--no-deps", ncnn)

    digest = hashlib.sha256(repr((requirements, ncnn)).encode()).hexdigest()[:12]
    return made_once(RIGS / f"arm64-libraries-{digest}", install)


def install_for_arm(folder: Path, *arguments: str | Path) -> None:
    pip("install", "--target", folder, *_ONLY_AARCH64_WHEELS, *arguments)
