"""Gives freed memory back to the system."""

import asyncio
import ctypes

_INTERVAL_SECONDS = 10


async def keep_trimming_heap() -> None:
    """glibc keeps every freed page below one that is in use, in each thread's heap, so pictures leave ever more holes.

    musl, which lacks the function, gives them back by itself.
    """
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            trim(ctypes.c_size_t(0))
