"""The items that wait for one output, in order. Those that are durable are also in the daemon's state."""

import itertools
import json
import math
import secrets
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from sightd.core.store import StateStore

LATE_SECONDS = 30.0

Role = Literal["opens", "ends", ""]


@dataclass(eq=False, slots=True)
class Entry:
    key: Hashable
    item: Any
    """An event waits as JSON, which takes a fifth of the memory."""
    size: int
    queued_at: float
    event_id: str | None = None
    role: Role = ""
    is_durable: bool = False


class Outbox:
    """`slot` names its tables, which a new outbox of that slot takes over."""

    def __init__(self, store: StateStore, slot: str) -> None:
        self.store, self.size = store, 0
        self.begun = store.table(f"{slot}/begun")
        """Has the ids of the open events of which a message was taken."""
        self._saved = store.table(f"{slot}/queue")
        self._entries: dict[Hashable, Entry] = {}
        for key, (queued_at, size, event_id, role, text) in self._saved.items():
            item = text if event_id else json.loads(text)
            self._entries[key] = Entry(key, item, size, queued_at, event_id, role, is_durable=True)
            self.size += size

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def new_entry(self, item: Any, key: Hashable, size: int, *, durable: bool) -> Entry:
        if durable:
            key = secrets.token_urlsafe(9) if key is None else json.dumps(key)
        return Entry(object() if key is None else key, item, size, self.store.clock(), is_durable=durable)

    def find_durable(self, keys: Iterable[Hashable]) -> list[Entry]:
        return [self._entries[key] for key in map(json.dumps, keys) if key in self._entries]

    def growth(self, entry: Entry) -> int:
        return entry.size - (self._entries[entry.key].size if entry.key in self._entries else 0)

    def add(self, entry: Entry) -> None:
        if entry.is_durable:
            text = entry.item if entry.event_id else json.dumps(entry.item, separators=(",", ":"))
            self._saved[str(entry.key)] = [entry.queued_at, entry.size, entry.event_id, entry.role, text]
        self.size += self.growth(entry)
        self._entries[entry.key] = entry

    def remove(self, entries: list[Entry]) -> None:
        for entry in entries:
            # A newer item may have taken its key while it was being sent.
            if self._entries.get(entry.key) is entry:
                self.size -= self._entries.pop(entry.key).size
                if entry.is_durable:
                    del self._saved[str(entry.key)]

    def expendable(self) -> Iterator[Entry]:
        """Oldest first. An end goes only together with its start, so that a start that was delivered gets its end."""
        return (entry for entry in self if entry.role != "ends")

    def expired(self, max_age: float) -> list[Entry]:
        cutoff = self.store.clock() - max_age
        return list(itertools.takewhile(lambda entry: entry.queued_at <= cutoff, self.expendable()))

    def give_up(self, entries: list[Entry]) -> int:
        """Removes them, and all of each event that one of them opens. Returns how many that are."""
        before, events = len(self), {entry.event_id for entry in entries if entry.role == "opens"}
        self.remove(entries + ([entry for entry in self if entry.event_id in events] if events else []))
        for event_id in events:
            self.begun.pop(str(event_id), None)
        return before - len(self)

    def newest_independent(self) -> Entry | None:
        """The newest item, but for the first, that no waiting message of its own event must precede."""
        firsts: dict[object, Entry] = {}
        for entry in self:
            firsts.setdefault(entry.event_id or entry, entry)
        return next(reversed(firsts.values())) if len(firsts) > 1 else None

    def waited(self, entry: Entry) -> float:
        return math.inf if entry.queued_at <= self.store.booted_at else self.store.clock() - entry.queued_at

    def item_of(self, entry: Entry) -> Any:
        if not entry.event_id:
            return entry.item
        return json.loads(entry.item) | ({"late": True} if self.waited(entry) > LATE_SECONDS else {})
