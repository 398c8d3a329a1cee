"""RetainedTopics a worker that a signal has stopped, also while it starts or has no frame deadline."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

from sightd.daemon.ipc.process import WorkerLostError

_LOOKS = 5


@contextlib.asynccontextmanager
async def lost_if_suspended(pid: int, seconds: float) -> AsyncIterator[None]:
    """Ends the block with `WorkerLostError` once the child has been stopped for `seconds`."""

    async def watch(limit: asyncio.Timeout) -> None:
        looks = 0
        while looks <= _LOOKS:
            await asyncio.sleep(seconds / _LOOKS)
            looks = looks + 1 if _is_suspended(pid) else 0
        limit.reschedule(0)

    try:
        async with asyncio.timeout(None) as limit:
            watcher = asyncio.create_task(watch(limit))
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        raise WorkerLostError(f"suspended for {seconds:g} s") from None


def _is_suspended(pid: int) -> bool:
    try:
        return os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return False
