"""The only module that imports pyopencl, which is optional and slow to load."""

import contextlib
import os
from collections.abc import Iterator

from sightd.core.errors import DeviceError

# pyopencl's caches need a writable home, and fail when they are damaged. It reads this variable on import.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")

import pyopencl as cl

__all__ = ["cl", "driver_errors", "summary_of"]


def summary_of(cause: Exception) -> str:
    """Shortens an error to one line, since a failed build includes its whole log."""
    return " ".join(str(cause).split())[:500]


@contextlib.contextmanager
def driver_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except cl.Error as cause:
        raise DeviceError(f"OpenCL failed while {doing}: {summary_of(cause)}") from None
