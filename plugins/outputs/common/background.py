"""A thread for an output's work on the disk, which may be slow, full or gone."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable

from sightd.core.errors import SightdError
from sightd.core.log import is_worth_logging
from sightd.core.registry import describe_fault

log = logging.getLogger(__name__)

# What comes in this time is written together, which spares an SD card.
REST_SECONDS = 0.2
RETRY_SECONDS = 2.0
_IDLE_SECONDS = 60.0
_QUIET_SECONDS = 600.0


class Background:
    """Calls `work` when woken, every minute, soon after it has failed, and a last time before `finish`."""

    def __init__(self, output: str, work: Callable[[], None], finish: Callable[[], None]) -> None:
        self._output, self._work, self._finish = output, work, finish
        self._woken, self._stopping = threading.Event(), threading.Event()
        # A disk that hangs must not keep the process alive.
        self._thread = threading.Thread(target=self._run, name=output, daemon=True)
        self._quiet_until = 0.0
        self._has_complained = False

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    async def stop(self) -> None:
        self._stopping.set()
        self._woken.set()
        while self._thread.is_alive():
            await asyncio.sleep(0.005)

    def _run(self) -> None:
        while not self._stopping.is_set():
            has_worked = self._attempt()
            if not self._stopping.wait(REST_SECONDS if has_worked else RETRY_SECONDS) and has_worked:
                self._woken.wait(_IDLE_SECONDS)
                self._woken.clear()
        self._attempt()
        self._finish()

    def _attempt(self) -> bool:
        try:
            self._work()
        except Exception as cause:
            if time.monotonic() >= self._quiet_until:
                self._quiet_until, self._has_complained = time.monotonic() + _QUIET_SECONDS, True
                reason = cause if isinstance(cause, SightdError | OSError) else describe_fault(cause)
                log.error('the output "%s" will try again: %s', self._output, reason)
            return False
        if self._has_complained:
            self._has_complained = False
            log.info('the output "%s" writes again', self._output)
        return True


class Losses:
    """Logs the 1st, 10th, 100th and so on, and the sum at the end."""

    def __init__(self, output: str, things: str) -> None:
        self._output, self._things = output, things
        self.count = 0

    def add(self) -> None:
        self.count += 1
        if is_worth_logging(self.count):
            log.error('the output "%s" has lost %d %s, as its queue is full', self._output, self.count, self._things)

    def sum_up(self, unwritten: int) -> None:
        self.count += unwritten
        if self.count:
            log.error('the output "%s" could not write %d %s in all', self._output, self.count, self._things)
