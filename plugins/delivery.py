"""The queue between an output and whatever it delivers to, which may be slow, full or away."""

import asyncio
import contextlib
import itertools
import logging
import math
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any

from sightd.core.backoff import Backoff
from sightd.core.errors import SightdError
from sightd.core.registry import describe_fault
from sightd.core.throttle import Throttle

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.5

Send = Callable[[list[Any]], Awaitable[None]]


class DeliveryError(SightdError):
    """Says why a delivery failed. It is tried again, after at least `retry_after` seconds, unless it is `permanent`."""

    def __init__(self, reason: str, *, permanent: bool = False, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.permanent, self.retry_after = permanent, retry_after


@dataclass(frozen=True)
class QueuePolicy:
    capacity: int = 1000
    """The limit on the sum of the waiting items' sizes."""
    drop_oldest: bool = False
    """Whether a full queue drops its oldest item, or refuses the new one."""
    batch: int = 1
    max_age: float = math.inf
    """An item that has waited for this many seconds is given up."""
    max_pause: float = 15.0
    rest: float = 0.0
    """Seconds to wait once the queue is empty, so that what comes meanwhile is sent together."""
    idle: float | None = None
    """If set, `send` is also called with no items: at the start, and after this many idle seconds."""


@dataclass(eq=False)
class _Entry:
    key: Hashable
    item: Any
    size: int
    queued_at: float


class DeliveryQueue:
    """Delivers items in order and at least once, and counts and logs those that it loses. Use it on the event loop."""

    def __init__(self, name: str) -> None:
        self.lost = 0
        self.problem: str | None = None
        """Why the last delivery failed, until one succeeds."""
        self.name, self._policy = name, QueuePolicy()
        self._entries: dict[Hashable, _Entry] = {}
        self._size = 0
        self._sending: list[_Entry] = []
        self._held_until = 0.0
        self._task: asyncio.Task[None] | None = None
        self._has_items, self._stopping = asyncio.Event(), asyncio.Event()
        self._drains = self._has_logged_problem = False
        self._throttle = Throttle()

    def __len__(self) -> int:
        return len(self._entries)

    def start(self, send: Send, policy: QueuePolicy | None = None) -> None:
        """Begins to await `send` with lists of items. If that raises, the same items are tried again after a pause."""
        self._policy, self._drains = policy or QueuePolicy(), False
        self._stopping.clear()
        self._throttle.reset()
        self._task = asyncio.create_task(self._run(send))

    def put(self, item: Any, *, key: Hashable = None, size: int = 1, force: bool = False, share: float = 1) -> bool:
        """Returns False if the queue is full. The item takes the place of a waiting one with the same `key`.

        A full queue still takes it with `force`, which is for such items as the end of an event whose start was taken.
        For an item of little worth, the queue counts as full at `share` of its capacity.
        """
        key = object() if key is None else key
        growth = size - (self._entries[key].size if key in self._entries else 0)
        while self._size + growth > share * self._policy.capacity and growth > 0 and self._entries and not force:
            if not self._policy.drop_oldest:
                self._count_loss(1, "its queue is full")
                return False
            others = (entry for entry in self._entries.values() if entry.key != key and entry not in self._sending)
            if (oldest := next(others, None)) is None:
                break
            self._drop([oldest], "its queue is full")
        self._entries[key] = _Entry(key, item, size, time.monotonic())
        self._size += growth
        self._has_items.set()
        return True

    def wake(self) -> None:
        """With `idle` in the policy, has `send` called soon even if no item waits. It does not end a pause."""
        self._has_items.set()

    def hold(self, seconds: float) -> None:
        """Keeps the items from `send` for that long from now, also across a reload, but not from their last try."""
        self._held_until = time.monotonic() + seconds
        self.wake()

    @property
    def is_held(self) -> bool:
        return not self._drains and time.monotonic() < self._held_until

    async def stop(self, seconds: float, *, hand_over: bool) -> None:
        """With `hand_over`, the items stay for the next `start`. Otherwise they get a last try, for up to `seconds`."""
        self._drains = not hand_over
        self._has_items.set()
        self._stopping.set()
        if task := self._task:
            self._task = None
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(task, seconds)
        if not hand_over:
            self.lost += len(self._entries)
            self._remove(list(self._entries.values()))
            if self.lost:
                log.error('the output "%s" could not deliver %d item(s) in all', self.name, self.lost)

    async def _run(self, send: Send) -> None:
        policy, backoff = self._policy, Backoff(FIRST_PAUSE_SECONDS, self._policy.max_pause)
        while not self._stopping.is_set() or (self._drains and self._entries):
            self._expire(time.monotonic())
            is_last_try = self._stopping.is_set()
            self._has_items.clear()
            is_held = self.is_held
            batch = [] if is_held else list(itertools.islice(self._entries.values(), policy.batch))
            if (batch or policy.idle) and (failure := await self._attempt(send, batch)):
                if is_last_try:
                    return
                await self._pause(backoff.next_pause(), failure.retry_after)
                continue
            backoff.reset()
            if len(self._entries) < policy.batch:
                await _wait(self._stopping, policy.rest)
            if self._stopping.is_set():
                continue
            if is_held:
                await _wait(self._has_items, min(self._held_until - time.monotonic(), policy.idle or math.inf))
            elif not self._entries:
                await _wait(self._has_items, policy.idle)

    async def _attempt(self, send: Send, batch: list[_Entry]) -> DeliveryError | None:
        """Returns the failure, if it calls for another try."""
        self._sending = batch
        try:
            await send([entry.item for entry in batch])
        except Exception as cause:
            reason = str(cause) if isinstance(cause, SightdError | OSError) else describe_fault(cause)
            failure = cause if isinstance(cause, DeliveryError) else DeliveryError(reason)
            self.problem = reason
            if failure.permanent:
                self._drop(batch, reason)
                return None
            if self._throttle.allow(("retry", reason)):
                self._has_logged_problem = True
                log.error('the output "%s" will try again: %s', self.name, reason)
            return failure
        finally:
            self._sending = []
        self._remove(batch)
        if self._has_logged_problem:
            log.info('the output "%s" works again', self.name)
        self.problem, self._has_logged_problem = None, False
        return None

    async def _pause(self, seconds: float, retry_after: float) -> None:
        oldest = next(iter(self._entries.values()), None)
        # It would expire in the pause. If the server chokes on this item alone, the next ones are still in time.
        if oldest and time.monotonic() + seconds >= oldest.queued_at + self._policy.max_age:
            self._drop([oldest], self.problem or "")
            seconds = 0.0
        await _wait(self._stopping, max(seconds, retry_after))

    def _expire(self, now: float) -> None:
        max_age = self._policy.max_age
        if expired := list(itertools.takewhile(lambda entry: now - entry.queued_at >= max_age, self._entries.values())):
            self._drop(expired, f"it was not taken in {max_age:g} s")

    def _drop(self, entries: list[_Entry], reason: str) -> None:
        self._remove(entries)
        self._count_loss(len(entries), reason)

    def _remove(self, entries: list[_Entry]) -> None:
        for entry in entries:
            # A newer item may have taken its key while it was being sent.
            if self._entries.get(entry.key) is entry:
                self._size -= self._entries.pop(entry.key).size

    def _count_loss(self, count: int, reason: str) -> None:
        self.lost += count
        if self._throttle.allow(("loss", reason)):
            log.error('the output "%s" has lost %d item(s) so far: %s', self.name, self.lost, reason)


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
