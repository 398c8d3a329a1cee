"""Opens the compiled kernels, and finds the tables that this CPU can run."""

import functools
import platform
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cffi

from sightd.core.errors import BackendError

INSTRUCTION_SETS = ("neon", "avx2", "portable")
"""Best first."""

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Kernels:
    """One instruction set's `struct kernel_table`, with the library that it came from."""

    name: str
    table: Any
    ffi: Any
    lib: Any


def load_kernels(name: str | None = None) -> Kernels:
    """The named instruction set's kernels, or the best ones."""
    ffi, lib = _open()
    for candidate in (name,) if name else INSTRUCTION_SETS:
        if table := getattr(lib, f"sightd_{candidate}_kernels")():
            return Kernels(candidate, table, ffi, lib)
    raise BackendError(f'this CPU ({platform.machine()}) has no {name} instructions; use the backend "native"')


@functools.cache
def _open() -> tuple[Any, Any]:
    path = _FOLDER / "_kernels.abi3.so"
    if not path.exists():
        raise BackendError(
            "its kernels were not built, since no C compiler worked when sightd was installed; "
            'run "sudo apt install gcc libc6-dev" and install sightd again with pip\'s --no-cache-dir'
        )
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r"(?m)^#.*", "", (_FOLDER / "csrc" / "kernels.h").read_text()))
    try:
        return ffi, ffi.dlopen(str(path))
    except OSError as cause:
        raise BackendError(f"its kernels do not load here, so install sightd again: {cause}") from None
