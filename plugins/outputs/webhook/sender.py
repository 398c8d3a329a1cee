"""Delivers one server's events in order, from a thread, and tries again while they are fresh."""

import asyncio
import logging
import random
import threading
import time
from collections import Counter, deque
from typing import NamedTuple
from urllib.parse import quote

from sightd.core.log import is_worth_logging
from sightd.core.messages import Message, to_json
from sightd.plugins.outputs.common.shared_worker import SharedWorker
from sightd.plugins.outputs.webhook.endpoint import Endpoint, Failure

log = logging.getLogger(__name__)

MAX_QUEUED = 1000
FIRST_PAUSE_SECONDS = 0.5
MAX_PAUSE_SECONDS = 15.0
_QUIET_SECONDS = 600.0


class _Letter(NamedTuple):
    key: str
    body: bytes
    queued_at: float


class WebhookSender(SharedWorker[Endpoint]):
    def __init__(self, place: str) -> None:
        super().__init__(place)
        self.lost = 0
        self.announced: set[str] = set()
        """The open events of which something has been queued."""
        self._queue: deque[_Letter] = deque()
        self._changed = threading.Condition()
        # A server that hangs must not keep the process alive.
        self._thread = threading.Thread(target=self._run, name="webhook", daemon=True)
        self._is_closing = False
        self._pause = self._next_try = self._quiet_until = 0.0
        self._has_complained = False
        self._losses: Counter[str] = Counter()

    def add(self, event: Message) -> None:
        if self.is_repeat(event):
            return
        name, phase = event["id"], event["phase"]
        # An event has any number of updates, but no two in one frame.
        key = quote(f"{name}-{phase}" + (f"-{event['frame']}" if phase == "update" else ""))
        with self._changed:
            if len(self._queue) >= MAX_QUEUED and not (phase == "end" and name in self.announced):
                self._lose("its queue is full")
                return
            self._queue.append(_Letter(key, to_json(event).encode(), time.monotonic()))
            self._changed.notify()
        if phase in ("start", "update"):
            self.announced.add(name)

    def _adopt(self, *, is_first: bool) -> None:
        if is_first:
            self._thread.start()
        with self._changed:
            self._pause = self._next_try = self._quiet_until = 0.0
            self._changed.notify()

    async def _finish(self) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        try:
            while self._thread.is_alive():
                await asyncio.sleep(0.005)
        finally:
            with self._changed:
                self.lost += len(self._queue)
                self._queue.clear()
            if self.lost:
                log.error('the output "webhook" could not deliver %d event(s) to %s in all', self.lost, self.place)

    def _run(self) -> None:
        while letter := self._wait_for_turn():
            is_last_try = self._is_closing
            failure = self.settings.send(letter.key, letter.body)
            with self._changed:
                # With nothing queued, the daemon has stopped waiting and counted it.
                if not self._queue or (failure and not failure.is_final and is_last_try):
                    return
                if failure and not failure.is_final:
                    self._back_off(failure)
                else:
                    self._settle(failure)

    def _wait_for_turn(self) -> _Letter | None:
        with self._changed:
            while self._queue or not self._is_closing:
                if not self._queue:
                    self._changed.wait()
                    continue
                now, max_age = time.monotonic(), self.settings.options.max_age
                expiry = self._queue[0].queued_at + max_age
                if now >= expiry:
                    self._queue.popleft()
                    self._lose(f"it was not taken in {max_age:g} s")
                elif now >= self._next_try or self._is_closing:
                    return self._queue[0]
                else:
                    self._changed.wait(min(self._next_try, expiry) - now)
            return None

    def _back_off(self, failure: Failure) -> None:
        now = time.monotonic()
        self._pause = min(max(2 * self._pause, FIRST_PAUSE_SECONDS), MAX_PAUSE_SECONDS)
        # Many boards must not all come back in the same moment.
        pause = self._pause * random.uniform(0.75, 1)
        if now + pause >= self._queue[0].queued_at + self.settings.options.max_age:
            # It would expire in the pause. If the server chokes on this one alone, the next are still in time.
            self._queue.popleft()
            self._lose(failure.reason)
            pause = 0.0
        self._next_try = now + max(pause, failure.retry_after)
        if now >= self._quiet_until:
            self._quiet_until, self._has_complained = now + _QUIET_SECONDS, True
            log.error('the output "webhook" will try %s again: %s', self.place, failure.reason)

    def _settle(self, refusal: Failure | None) -> None:
        self._queue.popleft()
        self._pause = self._next_try = 0.0
        if refusal:
            self._lose(refusal.reason)
        elif self._has_complained:
            self._has_complained = False
            log.info('the output "webhook" reaches %s again', self.place)

    def _lose(self, reason: str) -> None:
        """Each cause is logged at its own 1st, 10th and so on, so that an earlier one does not hide it."""
        cause = reason.partition(",")[0]
        self.lost += 1
        self._losses[cause] += 1
        if is_worth_logging(self._losses[cause]):
            log.error('the output "webhook" has lost %d event(s) for %s: %s', self._losses[cause], self.place, reason)
