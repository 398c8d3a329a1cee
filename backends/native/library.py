"""Opens the compiled kernels, and finds the tables that this CPU can run."""

import functools
import platform
import re
import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import cffi

from sightd.backends.native.steps import Table
from sightd.core.errors import BackendError

INSTRUCTION_SETS = ("neon", "avx512", "avx2", "portable")
"""Best first."""

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Kernels:
    """One instruction set's tables, with the library that they came from."""

    name: str
    ffi: Any
    lib: Any

    def functions(self, table: Table) -> Any:
        """The `struct kernel_table`."""
        return self._struct(half=table.is_half)

    @property
    def single(self) -> Table:
        return _sizes(self._struct(half=False))

    @property
    def half(self) -> Table | None:
        return _sizes(struct) if (struct := self._struct(half=True)) else None

    def _struct(self, *, half: bool) -> Any:
        offer = getattr(self.lib, f"sightd_{self.name}{'_half' * half}_kernels", None)
        return offer and offer()


def _sizes(struct: Any) -> Table:
    return Table(**{field.name: getattr(struct, field.name) for field in fields(Table)})


def load_kernels(name: str | None = None) -> Kernels:
    """The named instruction set's kernels, or the best ones."""
    ffi, lib = _open()
    for candidate in (name,) if name else INSTRUCTION_SETS:
        if getattr(lib, f"sightd_{candidate}_kernels")():
            return Kernels(candidate, ffi, lib)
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
        lib = ffi.dlopen(str(path))
    except OSError as cause:
        raise BackendError(f"its kernels do not load here, so install sightd again: {cause}") from None
    # After a pull into an editable install, old kernels would misread their arguments or their weights.
    sources = (
        path.read_bytes() for path in sorted((_FOLDER / "csrc").iterdir()) if path.suffix in (".c", ".h", ".inc")
    )
    if getattr(lib, "sightd_source_checksum", int)() != zlib.crc32(b"".join(sources)):
        raise BackendError("its kernels were built from another version of sightd; install sightd again")
    return ffi, lib
