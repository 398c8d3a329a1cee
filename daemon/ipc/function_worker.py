"""Runs functions in a worker, so that a driver that crashes or hangs spoils only one answer."""

import contextlib
from collections.abc import Callable
from typing import TypeVar, cast

from sightd.core.errors import DeviceError
from sightd.daemon.ipc.channel import Channel, serve
from sightd.daemon.ipc.messages import WorkerLostError
from sightd.daemon.ipc.process import Worker, spawn

T = TypeVar("T")

_ANSWER_SECONDS = 120.0


class FunctionWorker:
    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._cleanup = contextlib.AsyncExitStack()

    async def call(self, function: Callable[[], T]) -> T:
        """Raises the function's `SightdError`, or `DeviceError` if the worker crashes or hangs."""
        try:
            if self._worker is None:
                self._worker = await self._cleanup.enter_async_context(spawn(__name__, (), None))
            self._worker.send(function)
            return cast(T, await self._worker.receive(_ANSWER_SECONDS))
        except (TimeoutError, WorkerLostError) as cause:
            await self.aclose()
            hung = isinstance(cause, TimeoutError)
            raise DeviceError(f"no answer for {_ANSWER_SECONDS:g} s" if hung else f"it crashed ({cause})") from None

    async def aclose(self) -> None:
        self._worker = None
        await self._cleanup.aclose()


def _answer(channel: Channel) -> None:
    while True:
        with channel.reporting_errors():
            function = channel.receive()
            channel.send(function())


if __name__ == "__main__":
    serve(_answer)
