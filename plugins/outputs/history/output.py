"""Keeps events in an SQLite file. The event loop only queues them."""

import itertools
import os
import sqlite3
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.plugins.outputs.common.background import Background, Losses
from sightd.plugins.outputs.common.paths import HISTORY, claim_folder, daemon_state
from sightd.plugins.outputs.common.retention import Days, Megabytes
from sightd.plugins.outputs.history.database import WrongFileError, error_code, has_schema, read
from sightd.plugins.outputs.history.store import Row, Store, row_of, set_aside

MAX_QUEUED = 10_000
_MAX_AT_ONCE = 200
# More than a batch can need, yet few enough that new events do not wait while a lowered limit is met.
_PRUNING_STEPS = 5
_ADVICE = "move it away, or set outputs.history.path"


@dataclass(frozen=True)
class HistoryOptions:
    path: Path | None = None
    max_days: Days = 90
    max_megabytes: Megabytes = 50

    @property
    def writes_to(self) -> Path:
        return self.path or daemon_state() / HISTORY


class HistoryOutput:
    Options: ClassVar[type] = HistoryOptions

    def __init__(self, options: HistoryOptions) -> None:
        self.path = options.writes_to
        self._is_named = options.path is not None
        self._store = Store(self.path, options.max_days, options.max_megabytes)
        self._background = Background("history", self._work, self._store.close)
        self._losses = Losses("history", "event(s)")
        self._lock = threading.Lock()
        self._queue: dict[str, Row] = {}
        self._open: dict[str, Row] = {}
        self._inherited: set[str] | None = None

    def __str__(self) -> str:
        return str(self.path)

    @property
    def lost(self) -> int:
        return self._losses.count

    def open(self) -> None:
        """Refuses what the user has to mend. It writes nothing, so a full disk or a lock does not stop the daemon."""
        claim_folder(self.path.parent, "history")
        if not self.path.exists():
            return
        if not self.path.is_file():
            raise SightdError(f"{self.path} is not a file; set outputs.history.path to one such as {HISTORY}")
        if not os.access(self.path, os.R_OK | os.W_OK):
            raise SightdError(f"this user may not write {self.path}; {_ADVICE}")
        try:
            read(self.path, lambda connection: has_schema(connection, self.path), wait=0)
        except WrongFileError as error:
            raise SightdError(f"{error}; {_ADVICE}") from None
        except sqlite3.Error as cause:
            if error_code(cause) != sqlite3.SQLITE_NOTADB:
                return
            if self._is_named:
                raise SightdError(f"{self.path} is not a history, or its start is damaged; {_ADVICE}") from None
            set_aside(self.path)

    async def start(self, hello: Callable[[], Message]) -> None:
        going_on = [event for camera in hello()["cameras"].values() for event in camera.get("events", [])]
        self._inherited = {event["id"] for event in going_on}
        for event in going_on:
            self.publish(event)
        self._background.start()

    def publish(self, message: Message) -> None:
        if message["type"] == "event":
            self._add(row_of(message))
        elif message["type"] == "detections" and self._open:
            self._note_presence(message)

    async def close(self) -> None:
        try:
            await self._background.stop()
        finally:
            self._losses.sum_up(len(self._queue))

    def _add(self, row: Row) -> None:
        with self._lock:
            # An event that has begun in the file always gets its end.
            if len(self._queue) >= MAX_QUEUED and row.id not in self._open:
                if row.phase != "start":
                    self._losses.add()
                return
            self._queue[row.id] = row
        if row.phase == "start":
            self._open[row.id] = row
        else:
            self._open.pop(row.id, None)
        self._background.wake()

    def _note_presence(self, message: Message) -> None:
        """So that a crash leaves a fair end. It is ever rarer, so that a parked car does not wear the card out."""
        now, tracks = message["time"], {it.get("track") for it in message["detections"]}
        for row in list(self._open.values()):
            is_due = now - row.until >= min(max(5.0, (row.until - row.since) / 4), 300.0)
            if is_due and row.camera == message["camera"] and row.track in tracks:
                self._add(row._replace(until=now))

    def _work(self) -> None:
        if self._inherited is not None:
            self._store.end_interrupted(self._inherited)
            self._inherited = None
        while True:
            with self._lock:
                rows = list(itertools.islice(self._queue.values(), _MAX_AT_ONCE))
            if rows:
                self._store.write(rows)
            with self._lock:
                for row in rows:
                    if self._queue[row.id] is row:
                        del self._queue[row.id]
            has_more_to_prune = all(self._store.prune() for _ in range(_PRUNING_STEPS))
            if not has_more_to_prune and len(rows) < _MAX_AT_ONCE:
                return
