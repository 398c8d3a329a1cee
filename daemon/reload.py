"""Takes requests to reload one at a time, and says how each went."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from sightd.core.errors import SightdError
from sightd.core.registry import describe_fault
from sightd.core.secret import without_logins
from sightd.daemon.configuration import ResolvedConfig, resolve_config
from sightd.daemon.inference.client import InferenceClient
from sightd.daemon.metrics.status import Status
from sightd.daemon.systemd import notify
from sightd.daemon.tasks import first_of

log = logging.getLogger(__name__)


class Reloader:
    """`prepare` changes nothing and may be cancelled. `change_to` changes all, or raises and changes nothing."""

    def __init__(
        self,
        status: Status,
        prepare: Callable[[ResolvedConfig], Coroutine[Any, Any, InferenceClient]],
        change_to: Callable[[ResolvedConfig, InferenceClient], Awaitable[None]],
    ) -> None:
        self._status, self._prepare, self._change_to = status, prepare, change_to
        self._path = Path()
        self._asked, self._has_work = asyncio.Event(), asyncio.Event()
        self._jobs: list[tuple[Callable[[], Awaitable[str]], asyncio.Future[str]]] = []
        self._callers: list[asyncio.Future[str | None]] = []

    def ask(self, path: Path) -> asyncio.Future[str | None]:
        """The result is why the reload failed, or None.

        A model that an earlier request is still loading is given up, since it may be what this one corrects. Both
        callers then get this one's result.
        """
        self._path = path
        self._asked.set()
        self._has_work.set()
        self._callers.append(outcome := asyncio.get_running_loop().create_future())
        return outcome

    def in_turn(self, job: Callable[[], Awaitable[str]]) -> asyncio.Future[str]:
        """Runs something else that changes the configuration, between reloads."""
        self._jobs.append((job, outcome := asyncio.get_running_loop().create_future()))
        self._has_work.set()
        return outcome

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            if self._asked.is_set():
                await self._reload_as_asked()
            while self._jobs:
                job, outcome = self._jobs.pop(0)
                try:
                    settle = partial(outcome.set_result, await job())
                except Exception as cause:
                    settle = partial(outcome.set_exception, cause)
                if not outcome.done():
                    settle()

    async def _reload_as_asked(self) -> None:
        notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        while self._asked.is_set():
            self._asked.clear()
            await self._reload()
        self._status.notify("READY=1")
        while self._callers:
            if not (outcome := self._callers.pop()).done():
                outcome.set_result(self._status.reload_problem)

    async def _reload(self) -> None:
        try:
            # In a thread, so that results go out meanwhile.
            resolved = await asyncio.to_thread(_read, self._path)
            engine = await first_of(self._prepare(resolved), self._asked.wait())
            if isinstance(engine, InferenceClient):
                await self._change_to(resolved, engine)
                self._status.reload_problem = None
        except SightdError as error:
            log.error("the reload failed, so the old configuration runs:\n%s", error)
            self._status.reload_problem = without_logins(str(error))


def _read(path: Path) -> ResolvedConfig:
    """Reading runs plugins' code, whose faults must not end a daemon that works."""
    try:
        return resolve_config(path, needs_files=False)
    except SightdError:
        raise
    except Exception as cause:
        raise SightdError(f"reading {path} raised {describe_fault(cause)}") from None
