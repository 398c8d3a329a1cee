"""The queue between an output and whatever it delivers to, which may be slow, full or away."""

import asyncio
import contextlib
import itertools
import logging
import math
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sightd.core.backoff import Backoff
from sightd.core.errors import SightdError
from sightd.core.messages import Message, to_json
from sightd.core.registry import describe_fault
from sightd.core.store import StateStore
from sightd.core.throttle import Throttle
from sightd.plugins.outbox import Entry, Outbox

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.5
STUCK_SECONDS = 60.0
DAY = 86_400

Send = Callable[[list[Any]], Awaitable[None]]


class DeliveryError(SightdError):
    """Says why a delivery failed. It is tried again, after at least `retry_after` seconds, unless it is `permanent`.

    `suspect` says that the fault may lie in the item, which is then given up if it keeps failing while another passes.
    """

    def __init__(
        self, reason: str, *, permanent: bool = False, retry_after: float = 0.0, suspect: bool = False
    ) -> None:
        super().__init__(reason)
        self.permanent, self.retry_after, self.suspect = permanent, retry_after, suspect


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


class DeliveryQueue:
    """Delivers items in order and at least once, and counts and logs those that it loses. Use it on the event loop."""

    def __init__(self, name: str, outbox: Outbox | None = None) -> None:
        self.lost = 0
        self.problem: str | None = None
        """Why the last delivery failed, until one succeeds."""
        self.name, self._policy = name, QueuePolicy()
        self._entries = Outbox(StateStore(), name) if outbox is None else outbox
        self.begun = self._entries.begun
        """Has the ids of the open events whose ends are due here. The runtime removes each after its end."""
        self._sending: list[Entry] = []
        self._stuck: tuple[Entry, float] | None = None
        self._held_until = 0.0
        self._task: asyncio.Task[None] | None = None
        self._has_items, self._stopping = asyncio.Event(), asyncio.Event()
        self._drains = self._has_logged_problem = False
        self._throttle = Throttle()

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Any]:
        """The waiting items, as they are now."""
        return map(self._entries.item_of, self._entries)

    def start(self, send: Send, policy: QueuePolicy | None = None) -> None:
        """Begins to await `send` with lists of items. If that raises, the same items are tried again after a pause."""
        self._policy, self._drains = policy or QueuePolicy(), False
        self._stopping.clear()
        self._throttle.reset()
        self._task = asyncio.create_task(self._run(send))

    def put(
        self,
        item: Any,
        *,
        key: Hashable = None,
        size: int = 1,
        force: bool = False,
        share: float = 1,
        durable: bool = False,
    ) -> bool:
        """Returns False if the queue is full. The item takes the place of a waiting one with the same `key`.

        A full queue still takes it with `force`, which is for such items as the end of an event whose start was taken.
        For an item of little worth, the queue counts as full at `share` of its capacity.
        A `durable` item outlives the daemon. It and its key must be fit for JSON.
        """
        entry = self._entries.new_entry(item, key, size, durable=durable)
        if is_taken := force or self._make_room(entry, share):
            self._entries.add(entry)
            self.wake()
        return is_taken

    def put_event(self, event: Message, *, paired: bool = True) -> bool:
        """Queues an `event` message durably. `send` gets it with `late` if it has waited for long.

        If `paired`, the receiver gets an event's end exactly when it gets its start, however full or old the queue is.
        """
        event_id, phase = event["id"], event["phase"] if paired else "instant"
        entry = self._entries.new_entry(to_json(event), None, 1, durable=True)
        entry.event_id = event_id
        if not (event_id in self.begun if phase == "end" else self._make_room(entry, 1)):
            return False
        if phase == "end":
            entry.role = "ends"
        elif phase != "instant" and event_id not in self.begun:
            entry.role, self.begun[event_id] = "opens", True
        self._entries.add(entry)
        self.wake()
        return True

    def discard(self, keys: Iterable[Hashable]) -> None:
        """Removes the durable items of those keys. `send` can so keep a part of its batch from being tried again."""
        self._entries.remove(self._entries.find_durable(keys))

    @property
    def waited(self) -> list[float]:
        """In `send`: the seconds for which each item has waited, or infinity for one from before a reboot."""
        return [self._entries.waited(entry) for entry in self._sending]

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
        """With `hand_over`, the items stay for the next `start`. Otherwise they get a last try, for up to `seconds`,
        after which the durable ones stay for the next run.
        """
        self._drains = not hand_over
        self._has_items.set()
        self._stopping.set()
        if task := self._task:
            self._task = None
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(task, seconds)
        if not hand_over:
            is_saving = self._entries.store.is_saving
            kept = sum(entry.is_durable and is_saving for entry in self._entries)
            self.lost += len(self._entries) - kept
            self._entries.remove([entry for entry in self._entries if not entry.is_durable])
            if kept:
                log.info('the output "%s" leaves %d item(s) in the outbox', self.name, kept)
            if self.lost:
                log.error('the output "%s" could not deliver %d item(s) in all', self.name, self.lost)

    def _make_room(self, entry: Entry, share: float) -> bool:
        entries, policy = self._entries, self._policy
        while (growth := entries.growth(entry)) > 0 and entries and entries.size + growth > share * policy.capacity:
            if not policy.drop_oldest:
                self._count_loss(1, "its queue is full")
                return False
            others = (other for other in entries.expendable() if other.key != entry.key and other not in self._sending)
            if (oldest := next(others, None)) is None:
                break
            self._count_loss(entries.give_up([oldest]), "its queue is full")
        return True

    async def _run(self, send: Send) -> None:
        policy, backoff = self._policy, Backoff(FIRST_PAUSE_SECONDS, self._policy.max_pause)
        while not self._stopping.is_set() or (self._drains and self._entries):
            if expired := self._entries.expired(policy.max_age):
                self._count_loss(self._entries.give_up(expired), f"it was not taken in {policy.max_age:g} s")
            is_last_try = self._stopping.is_set()
            self._has_items.clear()
            is_held = self.is_held
            batch = [] if is_held else list(itertools.islice(self._entries, policy.batch))
            if (batch or policy.idle) and (failure := await self._attempt(send, batch)):
                if is_last_try:
                    return
                if not (failure.suspect and len(batch) == 1 and await self._get_past(send, batch[0])):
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

    async def _attempt(self, send: Send, batch: list[Entry]) -> DeliveryError | None:
        """Returns the failure, if it calls for another try."""
        self._sending = batch
        try:
            if any(entry.is_durable for entry in batch):
                # Whatever is sent is on record first, or a crash might leave a start with no end.
                await self._entries.store.wait_until_written()
            await send([self._entries.item_of(entry) for entry in batch])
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
        self._entries.remove(batch)
        if self._has_logged_problem:
            log.info('the output "%s" works again', self.name)
        self.problem, self._has_logged_problem = None, False
        return None

    async def _get_past(self, send: Send, first: Entry) -> bool:
        """Tells an item that the receiver chokes on from an outage, so that it cannot hold up the rest for a day."""
        now = time.monotonic()
        if not self._stuck or self._stuck[0] is not first:
            self._stuck = first, now
        if now - self._stuck[1] < STUCK_SECONDS or not (other := self._entries.newest_independent()):
            return False
        self._stuck = None
        if await self._attempt(send, [other]):
            return False
        if failure := await self._attempt(send, [first]):
            self._drop([first], str(failure))
        return True

    async def _pause(self, seconds: float, retry_after: float) -> None:
        # It would expire in the pause. If the server chokes on this item alone, the next ones are still in time.
        oldest = next(self._entries.expendable(), None)
        if oldest and self._entries.store.clock() + seconds >= oldest.queued_at + self._policy.max_age:
            self._count_loss(self._entries.give_up([oldest]), self.problem or "")
            seconds = 0.0
        await _wait(self._stopping, max(seconds, retry_after))

    def _drop(self, entries: list[Entry], reason: str) -> None:
        self._entries.remove(entries)
        self._count_loss(len(entries), reason)

    def _count_loss(self, count: int, reason: str) -> None:
        self.lost += count
        if self._throttle.allow(("loss", reason)):
            log.error('the output "%s" has lost %d item(s) so far: %s', self.name, self.lost, reason)


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
