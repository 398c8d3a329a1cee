"""This environment's Python on Debian 13's rusticl, since no OpenCL of Debian 12 has cl_khr_fp16."""

import os
import platform
import sys
from pathlib import Path

import pytest

from tests.rigs.support.cache import RIGS, made_once
from tests.rigs.support.debian import unpack_debian
from tests.support.needs import program

_SYSTEM = RIGS / "mesa13"
_LIBRARIES = _SYSTEM / "usr/lib/x86_64-linux-gnu"
# Rusticl reads OpenCL's built-in functions from this very path, where the host has an older release of them.
_LIBCLC = "/usr/lib/clc"


def python_on_mesa13() -> tuple[tuple[str, ...], dict[str, str]]:
    """A command to use as `python`, and its environment. Rusticl is its only platform, and its children have none."""
    if platform.machine() != "x86_64" or not Path(_LIBCLC).is_dir():
        pytest.skip("needs x86-64 and mesa-opencl-icd")
    mesa13()
    command = (
        *(program("unshare"), "--mount", *(("--map-root-user",) if os.geteuid() else ())),
        *("sh", "-c", f'mount --bind "$0{_LIBCLC}" {_LIBCLC} && exec "$@"', str(_SYSTEM)),
        # Mesa needs the newer C library, and that its own loader.
        *(str(_LIBRARIES / "ld-linux-x86-64.so.2"), "--library-path", str(_LIBRARIES), sys.executable),
    )
    environment = {
        "OCL_ICD_VENDORS": str(_SYSTEM / "etc/OpenCL/vendors/rusticl.icd"),
        "RUSTICL_ENABLE": "llvmpipe",
        "RUSTICL_FEATURES": "fp16",
    }
    return command, environment


def mesa13() -> Path:
    if not _SYSTEM.exists():
        program("mmdebstrap")
    return made_once(_SYSTEM, _make_system)


def _make_system(root: Path) -> None:
    unpack_debian(root, "trixie", "amd64", "mesa-opencl-icd")
    # Rusticl looks for clang's headers in ../lib from clang's library, before it tries an absolute path.
    (root / "usr/lib/lib").symlink_to("llvm-19/lib")
