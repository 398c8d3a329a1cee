"""Opens the compiled kernels, and finds the tables that this CPU can run."""

import functools
import platform
import zlib
from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path
from typing import Any

from sightd.backends.native.steps import KernelTable
from sightd.core.errors import BackendError

INSTRUCTION_SETS = ("neon", "avx512", "avx2", "portable")
"""These are in order of preference."""

_FOLDER = Path(__file__).parent
_SUFFIXES = {4: "", 2: "_half", 1: "_int8"}


@dataclass(frozen=True)
class Kernels:
    """The kernel tables of one instruction set, with the library that holds them."""

    name: str
    ffi: Any
    lib: Any

    def functions(self, table: KernelTable) -> Any:
        """Returns the C `struct kernel_table` that has these sizes."""
        return self._struct(table.value_bytes)

    @property
    def fp32(self) -> KernelTable:
        return _sizes(self._struct(4))

    @property
    def fp16(self) -> KernelTable | None:
        return _sizes(struct) if (struct := self._struct(2)) else None

    @property
    def int8(self) -> KernelTable:
        return _sizes(self._struct(1))

    def _struct(self, value_bytes: int) -> Any:
        get_table = getattr(self.lib, f"sightd_{self.name}{_SUFFIXES[value_bytes]}_kernels", None)
        return get_table and get_table()


def _sizes(struct: Any) -> KernelTable:
    return KernelTable(**{field.name: getattr(struct, field.name) for field in fields(KernelTable)})


def load_kernels(name: str | None = None) -> Kernels:
    """Loads the kernels of the named instruction set, or of the best one that this CPU has."""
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
    outdated = BackendError("its kernels were built from another version of sightd; install sightd again")
    try:
        ffi = import_module("sightd.backends.native._declarations").ffi
        # A pool's threads may outlive the interpreter's last reference to the library.
        lib = ffi.dlopen(str(path), ffi.RTLD_NODELETE)
    except ImportError:
        raise outdated from None
    except OSError as cause:
        raise BackendError(f"its kernels do not load here, so install sightd again: {cause}") from None
    # After a pull into an editable install, old kernels would misread their arguments or their weights.
    sources = (
        path.read_bytes() for path in sorted((_FOLDER / "csrc").iterdir()) if path.suffix in (".c", ".h", ".inc")
    )
    if lib.sightd_source_checksum() != zlib.crc32(b"".join(sources)):
        raise outdated
    return ffi, lib
