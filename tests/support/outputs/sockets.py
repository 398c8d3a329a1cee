"""The socket output alone, in the test's own loop."""

import asyncio
import contextlib

from sightd.core.messages import message
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.socket.output import SocketOptions, SocketOutput

HELLO = message(
    "hello",
    version="1",
    model="toy",
    backend="numpy",
    labels=["person", "dog"],
    cameras={"door": {"state": "online"}, "yard": {"state": "online", "labels": ["fox"]}},
)


@contextlib.asynccontextmanager
async def serving(path):
    output = SocketOutput(SocketOptions(path))
    output.context = OutputContext("socket", None)
    try:
        output.open()
        await output.start(lambda: HELLO)
        async with asyncio.timeout(60):
            yield output
    finally:
        await output.close()
