"""Has glibc give freed memory back to the system. musl lacks these functions, and does so by itself."""

import asyncio
import ctypes

_INTERVAL_SECONDS = 10
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


async def keep_heap_small() -> None:
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "malloc_trim"):
        return
    # By default, one large request raises both for good, up to 64 and 32 MiB in each thread's heap.
    libc.mallopt(_M_TRIM_THRESHOLD, 2 << 20)
    libc.mallopt(_M_MMAP_THRESHOLD, 1 << 20)
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        # Freed pages below one that is in use are kept otherwise, so passing pictures leave ever more holes.
        libc.malloc_trim(ctypes.c_size_t(0))
