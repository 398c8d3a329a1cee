"""Has glibc give freed memory back to the system. musl lacks these functions, and does so by itself."""

import ctypes
import threading
import time

_INTERVAL_SECONDS = 3
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_libc = ctypes.CDLL(None)


def keep_supervisor_heap_small() -> None:
    # By default, one large request raises both for good, up to 64 and 32 MiB in each thread's heap.
    _keep_small({_M_TRIM_THRESHOLD: 2 << 20, _M_MMAP_THRESHOLD: 1 << 20})


def keep_worker_heap_small() -> None:
    """Fixed thresholds would have a worker map new pages for every frame. One heap lets its threads share holes."""
    _keep_small({_M_ARENA_MAX: 1})


def _keep_small(options: dict[int, int]) -> None:
    if hasattr(_libc, "malloc_trim"):
        for option, value in options.items():
            _libc.mallopt(option, value)
        threading.Thread(target=_keep_trimming, name="heap", daemon=True).start()


def _keep_trimming() -> None:
    while True:
        time.sleep(_INTERVAL_SECONDS)
        # Freed pages below one that is in use are kept otherwise, so passing pictures leave ever more holes.
        _libc.malloc_trim(ctypes.c_size_t(0))
