"""A thread for what would hold up the event loop. Unlike an executor's, a stuck one lets the process end."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

T = TypeVar("T")

MAX_WAITING = 256
ANSWER_SECONDS = 10.0


class Worker:
    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._jobs.put(None)

    def submit(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """The caller must limit how many of its jobs wait."""
        result: Future[T] = Future()
        self._jobs.put((work, result))
        return asyncio.wrap_future(result)

    async def answer(self, work: Callable[[], T]) -> T:
        """For a request, which is refused if the thread is stuck."""
        if self._jobs.qsize() < MAX_WAITING:
            with contextlib.suppress(TimeoutError):
                return await asyncio.wait_for(self.submit(work), ANSWER_SECONDS)
        raise HTTPException(503, "the daemon is too busy, or its disk does not answer")

    def _run(self) -> None:
        while job := self._jobs.get():
            work, result = job
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(work())
                except Exception as cause:
                    result.set_exception(cause)
            # The job may hold a whole frame, and the next may be days away.
            del job, work, result
