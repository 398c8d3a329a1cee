"""The one import of pyopencl, which is optional and slow to load."""

import contextlib
import os
from collections.abc import Iterator

from sightd.core.errors import DeviceError

# Its own caches need a writable home, and fail when they are damaged. It reads this when it is imported.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")

import pyopencl as cl

__all__ = ["cl", "driver_errors", "summary_of"]


def summary_of(cause: Exception) -> str:
    """One line, as a failed build brings its whole log."""
    return " ".join(str(cause).split())[:500]


@contextlib.contextmanager
def driver_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except cl.Error as cause:
        raise DeviceError(f"OpenCL failed while {doing}: {summary_of(cause)}") from None
