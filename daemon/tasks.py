"""The supervisor's tasks, which all end together."""

import asyncio
from collections.abc import Coroutine
from typing import Any

Task = asyncio.Task[None]


async def first_of(*jobs: Coroutine[Any, Any, object]) -> object:
    """Runs the jobs until one returns or raises, cancels the others, and gives its outcome."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()


class Tasks:
    def __init__(self) -> None:
        self.ending = asyncio.Event()
        self._running: set[Task] = set()
        self._failure: BaseException | None = None

    def start(self, job: Coroutine[Any, Any, None], *, vital: bool = True) -> Task:
        task = asyncio.create_task(job)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        if vital:
            self.depend_on(task)
        return task

    def depend_on(self, task: Task) -> None:
        """Its exception will end them all."""
        task.add_done_callback(self._check)

    def fail(self, failure: BaseException) -> None:
        self._failure = self._failure or failure
        self.ending.set()

    async def finish(self) -> None:
        """Cancels all at once, so that their workers' grace periods overlap, and raises the first failure."""
        failure, running = self._failure, list(self._running)
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        if failure:
            raise failure

    def _check(self, task: Task) -> None:
        if not task.cancelled() and (failure := task.exception()):
            self.fail(failure)
