"""Work that waits for the disk, done for a request."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from starlette.exceptions import HTTPException

from sightd.plugins.context import OutputContext

T = TypeVar("T")

DISK_SECONDS = 10.0


async def in_thread(context: OutputContext, function: Callable[..., T], *arguments: object) -> T:
    try:
        return await asyncio.wait_for(context.run_blocking(function, *arguments), DISK_SECONDS)
    except TimeoutError:
        raise HTTPException(503, "the daemon is too busy, or its disk does not answer") from None
