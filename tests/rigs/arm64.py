"""aarch64 Python under qemu, with a cross-built sightd. What does not depend on the checkout is kept in `.rigs/`."""

import hashlib
import sys
import tempfile
import tomllib
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from tests.support.building import build_wheel, pip, run
from tests.support.needs import ROOT

CPUS = ("cortex-a72", "cortex-a76")
COMPILER = "aarch64-linux-gnu-gcc"

_CACHE = ROOT / ".rigs"
_SYSTEM = _CACHE / "arm64"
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
    return COMPILER, "qemu-aarch64", *(() if (_SYSTEM / "python").exists() else ("mmdebstrap",))


def cross_build(folder: Path, **environment: str) -> Path:
    """The checkout's aarch64 wheel."""
    return build_wheel(folder, CC=COMPILER, _PYTHON_HOST_PLATFORM="linux-aarch64", **environment)


def arm_python(wheel: Path, folder: Path, **environment: str) -> ArmPython:
    """Installs the wheel into `folder`."""
    if not (_SYSTEM / "python").exists():
        _CACHE.mkdir(exist_ok=True)
        run(ROOT / "tests/rigs/make-arm64-python", _SYSTEM)
        run(sys.executable, "-m", "compileall", "-q", "-x", "/tests?/", _SYSTEM / "usr/lib/python3.11")
    install_for_arm(folder, "--no-deps", wheel)
    return ArmPython((folder, _libraries(), ROOT), environment)


def _libraries() -> Path:
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    requirements, ncnn = [*dependencies, "pytest"], f"ncnn=={version('ncnn')}"
    folder = _CACHE / f"arm64-libraries-{hashlib.sha256(repr((requirements, ncnn)).encode()).hexdigest()[:12]}"
    if not folder.exists():
        # Made aside, so that an interrupted install is never taken for a whole one.
        with tempfile.TemporaryDirectory(dir=_CACHE) as work:
            install_for_arm(Path(work, "site"), *requirements)
            # It asks for OpenCV, which only its model zoo uses.
            install_for_arm(Path(work, "site"), "--no-deps", ncnn)
            Path(work, "site").rename(folder)
    return folder


def install_for_arm(folder: Path, *arguments: str | Path) -> None:
    pip("install", "--target", folder, *_ONLY_AARCH64_WHEELS, *arguments)
