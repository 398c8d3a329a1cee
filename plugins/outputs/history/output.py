"""Records events in an SQLite file."""

import contextlib
import logging
import os
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from sightd.core.clips import Clip
from sightd.core.errors import SightdError
from sightd.core.messages import Message, open_events
from sightd.core.presence import is_note_due
from sightd.core.state import daemon_state, make_folder
from sightd.plugins.context import OutputContext
from sightd.plugins.delivery import QueuePolicy
from sightd.plugins.outputs.common.media.filenames import picture_path, set_kept
from sightd.plugins.outputs.common.paths import HISTORY, claim_folder
from sightd.plugins.outputs.common.retention import Days, Megabytes
from sightd.plugins.outputs.history.database import WrongFileError, error_code, read, schema_version
from sightd.plugins.outputs.history.outages import Outage, OutageTracker
from sightd.plugins.outputs.history.salvage import holds_events, set_aside
from sightd.plugins.outputs.history.store import Row, Store, row_of

log = logging.getLogger(__name__)

# What comes during the rest is committed together, which spares an SD card.
POLICY = QueuePolicy(capacity=10_000, batch=200, max_pause=2, rest=1, idle=60)
# More than a batch can need, yet few enough that new events do not wait while a lowered limit is met.
_PRUNING_STEPS = 5
_ADVICE = "move it away, or set outputs.history.path"


@dataclass(frozen=True)
class HistoryOptions:
    path: Path | None = None
    max_days: Days = 90
    max_megabytes: Megabytes = 100

    @property
    def writes_to(self) -> Path:
        return self.path or daemon_state() / HISTORY

    def written_folders(self) -> list[Path]:
        """SQLite keeps its log beside the file itself, not beside a link to it."""
        return [(self.path.resolve() if self.path.is_symlink() else self.path).parent] if self.path else []


class HistoryOutput:
    Options: ClassVar[type] = HistoryOptions
    wants_context = True
    context: OutputContext

    def __init__(self, options: HistoryOptions) -> None:
        self._path = options.writes_to
        self._is_named = options.path is not None
        self._store = Store(self._path, options.max_days, options.max_megabytes)
        self._open: dict[str, Row] = {}
        self._resume: Callable[[], None] | None = None

    def __str__(self) -> str:
        return str(self._path)

    def open(self) -> None:
        """Refuses what the user has to mend. It writes nothing, so a full disk or a lock does not stop the daemon."""
        claim_folder(self._path.parent, "history")
        if not self._path.exists():
            return
        if not self._path.is_file():
            raise SightdError(f"{self._path} is not a file; set outputs.history.path to one such as {HISTORY}")
        if not os.access(self._path, os.R_OK | os.W_OK):
            raise SightdError(f"this user may not write {self._path}; {_ADVICE}")
        try:
            read(self._path, lambda connection: schema_version(connection, self._path), wait=0)
        except WrongFileError as error:
            raise SightdError(f"{error}; {_ADVICE}") from None
        except sqlite3.Error as cause:
            if error_code(cause) != sqlite3.SQLITE_NOTADB or holds_events(self._path):
                return
            if self._is_named:
                raise SightdError(f"{self._path} is not a history, or its start is damaged; {_ADVICE}") from None
            log.error("%s is not a history; it is kept as %s, and a new one begins", self._path, set_aside(self._path))

    async def start(self, hello: Callable[[], Message]) -> None:
        self._open = {event["id"]: row_of(event) for event in open_events(hello())}
        started = None if "outages" in self.context.state else time.time()
        self._resume = partial(self._store.resume, set(self._open), started)
        self._outages: OutageTracker = self.context.state.setdefault("outages", OutageTracker())
        self.context.queue.start(self._send, POLICY)
        for row in list(self._open.values()):
            self._put(row)
        self._put_outages([*self._outages.open.values(), *self._outages.follow(hello())])

    def publish(self, message: Message) -> None:
        if message["type"] == "event":
            self._put(row_of(message))
        elif message["type"] == "detections" and self._open:
            self._note_presence(message)
        elif message["type"] in ("camera", "hello"):
            self._put_outages(self._outages.follow(message))

    def publish_clip(self, clip: Clip) -> None:
        if clip.offsets:
            self.context.queue.put(clip)

    async def close(self) -> None:
        await self.context.run_blocking(self._store.close)

    def _put(self, row: Row) -> None:
        # An event that has begun in the file always gets its end.
        is_queued = self.context.queue.put(row, key=row["id"], force=row["id"] in self._open)
        if is_queued and row["phase"] == "start":
            self._open[row["id"]] = row
        else:
            self._open.pop(row["id"], None)

    def _put_outages(self, outages: list[Outage]) -> None:
        for outage in outages:
            # They are few and small, and a lost end would leave the camera offline for ever.
            self.context.queue.put(outage, key=(outage.camera, outage.since, outage.cause), force=True)

    def _note_presence(self, detections: Message) -> None:
        now, tracks = detections["time"], {found.get("track") for found in detections["detections"]}
        for row in list(self._open.values()):
            is_due = is_note_due(row["since"], row["until"], now)
            if is_due and row["camera"] == detections["camera"] and row["track"] in tracks:
                self._put(row | {"until": now})

    async def _send(self, items: list[Row | Outage | Clip]) -> None:
        has_more_to_prune = await self.context.run_blocking(self._write, items)
        while has_more_to_prune and len(self.context.queue) == 0:
            has_more_to_prune = await self.context.run_blocking(self._store.maintain)

    def _write(self, items: list[Row | Outage | Clip]) -> bool:
        if self._resume:
            # If an event's true end still waits from before a reload, it then takes the place of this one.
            self._resume()
            self._resume = None
        if items:
            rows = [item for item in items if isinstance(item, dict)]
            outages = [item for item in items if isinstance(item, Outage)]
            for row in self._store.write(rows, outages, [item for item in items if isinstance(item, Clip)]):
                self._keep_picture(row)
        return all(self._store.maintain() for _ in range(_PRUNING_STEPS))

    def _keep_picture(self, row: Row) -> None:
        """The picture may not be written yet. A fault of its folder is for the snapshots to report."""
        if snapshots := self.context.daemon.options_of("snapshots"):
            with contextlib.suppress(OSError):
                make_folder((path := picture_path(snapshots.writes_to, row)).parent)
                set_kept(path, keep=True)
