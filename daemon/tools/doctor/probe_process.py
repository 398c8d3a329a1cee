"""Runs functions in a worker, so that a driver that crashes or hangs spoils only one answer."""

import contextlib
from collections.abc import Callable
from typing import TypeVar, cast

from sightd.core.errors import DeviceError
from sightd.daemon.ipc.messages import Failed
from sightd.daemon.ipc.process import Worker, WorkerLostError, spawn

T = TypeVar("T")

_ANSWER_SECONDS = 120.0


class ProbeProcess:
    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._cleanup = contextlib.AsyncExitStack()

    async def call(self, function: Callable[[], T]) -> T:
        """Runs the function in the worker.

        Raises its `SightdError`, or `DeviceError` if the worker crashes or hangs.
        """
        try:
            if self._worker is None:
                self._worker = await self._cleanup.enter_async_context(
                    spawn("sightd.daemon.tools.doctor.worker", (), None)
                )
            self._worker.send(function)
            answer = await self._worker.receive(_ANSWER_SECONDS)
        except (TimeoutError, WorkerLostError) as cause:
            await self.aclose()
            hung = isinstance(cause, TimeoutError)
            raise DeviceError(f"no answer for {_ANSWER_SECONDS:g} s" if hung else f"it crashed ({cause})") from None
        if isinstance(answer, Failed):
            raise answer.error
        return cast(T, answer)

    async def aclose(self) -> None:
        self._worker = None
        await self._cleanup.aclose()
