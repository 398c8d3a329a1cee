"""Writes the history's file. It belongs to one thread."""

import contextlib
import json
import logging
import os
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import astuple
from pathlib import Path
from typing import Any, TypeVar

from sightd.core.clips import Clip
from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.core.state import make_folder
from sightd.plugins.outputs.common.flushing import FlushPolicy
from sightd.plugins.outputs.common.media.filenames import set_kept
from sightd.plugins.outputs.common.retention import DAY, MEGABYTE, ClockState, Retention, first_clock
from sightd.plugins.outputs.history import pruning
from sightd.plugins.outputs.history.database import connect, error_code, pragma, storable
from sightd.plugins.outputs.history.outages import Outage
from sightd.plugins.outputs.history.salvage import holds_events, is_intact, salvage
from sightd.plugins.outputs.history.schema import VISITOR

log = logging.getLogger(__name__)

T = TypeVar("T")
Row = dict[str, Any]

_LOCK_SECONDS = 0.3
# A camera that drops for less than this stays online too.
_MIN_OUTAGE_SECONDS = 5.0
_TEXT_COLUMNS = ("id", "camera", "kind", "zone", "line", "direction", "label", "reason")
_COLUMNS = (*_TEXT_COLUMNS, "track", "score", "box", "since", "until", "phase", "clock_lag")
# A visitor may be marked to keep while still in view, so a new event takes the mark of its visit, which came first.
_IS_VISITOR_KEPT = f"""coalesce((SELECT keep AND kind = 'visit' FROM events
    WHERE visitor = (SELECT {VISITOR} FROM (SELECT :id AS id, :track AS track)) ORDER BY number LIMIT 1), 0)"""
_WRITE = f"""INSERT INTO events ({", ".join(_COLUMNS)}, keep) VALUES (:{", :".join(_COLUMNS)}, {_IS_VISITOR_KEPT})
ON CONFLICT (id) DO UPDATE SET label = excluded.label, score = excluded.score, box = excluded.box,
    until = excluded.until, phase = excluded.phase, reason = excluded.reason,
    clock_lag = max(clock_lag, excluded.clock_lag)"""
_WRITE_CLIP = """UPDATE events SET clip = iif(clip = '', :clip, clip), clip_offset = coalesce(clip_offset, :offset),
    later_clips = iif(clip = '', later_clips, json_insert(later_clips, '$[#]', :clip))
WHERE id = :id AND clip != :clip AND NOT instr(later_clips, json_quote(:clip))"""
_WRITE_OUTAGE = "INSERT INTO outages VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET until = excluded.until"
_LAST_SIGN_OF_LIFE = """SELECT max(alive, coalesce((SELECT until FROM events ORDER BY number DESC LIMIT 1), 0),
    coalesce((SELECT coalesce(until, since) FROM outages ORDER BY rowid DESC LIMIT 1), 0)) FROM clock"""


def row_of(event: Message) -> Row:
    """Each message describes all of its event so far, so the latest one is enough."""
    since = float(event["since"])
    return {column: storable(str(event.get(column, ""))) for column in _TEXT_COLUMNS} | {
        "track": int(event["track"]),
        "score": float(event["score"]),
        "box": json.dumps(event["box"], separators=(",", ":"), allow_nan=False),
        "since": since,
        "until": since + event["duration"] if "duration" in event else max(since, event["time"]),
        "phase": "start" if event["phase"] == "update" else event["phase"],
    }


class Store:
    """Each method raises `SightdError`, and may be called again later."""

    def __init__(self, path: Path, days: float, megabytes: float) -> None:
        self._path, self._days = path, days
        self._log_limit = min(megabytes * MEGABYTE / 4, 4 * MEGABYTE)
        self._limit = megabytes * MEGABYTE - self._log_limit
        self._connection: sqlite3.Connection | None = None
        self._flushing, self._next_check = FlushPolicy(), 0.0
        self._cutoff: float | None = None
        self._deleted = Counter[str]()
        self._has_clock = False
        self._file: os.stat_result

    def write(self, rows: Collection[Row], outages: Collection[Outage] = (), clips: Collection[Clip] = ()) -> list[Row]:
        """Returns the rows whose events are marked to keep."""

        def insert(connection: sqlite3.Connection) -> list[Row]:
            # In WAL mode, a commit that is not flushed outlives a crash, and a power cut leaves the file whole.
            connection.execute(f"PRAGMA synchronous = {'FULL' if self._flushing.should_flush() else 'NORMAL'}")
            lag = self._retention.clock_lag()
            with connection:
                write_rows(connection, rows, lag)
                connection.executemany(_WRITE_OUTAGE, outages)
                for clip in clips:
                    write_clip(connection, clip)
                return [row for row in rows if _is_kept(connection, row["id"])]

        return self._run(insert)

    def resume(self, still_open: Collection[str], started: float | None) -> None:
        """Ends what the last run left open, when it was last known to go on, and notes the gap until `started`."""

        def end_open(connection: sqlite3.Connection) -> None:
            ending = "UPDATE events SET phase = 'end', reason = 'interrupted' WHERE phase = 'start' AND id NOT IN ({})"
            (alive,) = connection.execute(_LAST_SIGN_OF_LIFE).fetchone() or (None,)
            with connection:
                connection.execute(ending.format(", ".join("?" * len(still_open))), list(still_open))
                connection.execute("UPDATE outages SET until = max(since, coalesce(?, 0)) WHERE until IS NULL", [alive])
                if started is not None and alive is not None and started - alive >= _MIN_OUTAGE_SECONDS:
                    connection.execute(_WRITE_OUTAGE, Outage("", alive, started, "stopped", ""))

        self._run(end_open)

    def maintain(self) -> bool:
        """Takes one step of checking and pruning, and says whether there may be more to do."""
        return self._run(self._maintain)

    def close(self) -> None:
        if self._connection:
            with contextlib.suppress(sqlite3.Error):
                self._save_clock(self._connection)
        self._disconnect()

    def _maintain(self, connection: sqlite3.Connection) -> bool:
        if time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + DAY
            if not is_intact(connection):
                raise _DamageError
        if self._retention.is_save_due():
            self._save_clock(connection)
        if self._cutoff is None:
            self._cutoff = self._retention.due_cutoff()
        if self._cutoff is not None:
            if deleted := pruning.delete_expired(connection, self._cutoff, self._limit):
                self._deleted[f"older than {self._days:g} days"] += deleted
                return True
            self._cutoff = None
        if (step := pruning.shrink(connection, self._limit)) is not None:
            self._deleted["to stay within its limit"] += step
            return True
        if self._deleted:
            # Only this gives the room back to the disk.
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._report_deleted()
        return False

    def _report_deleted(self) -> None:
        for why, count in (+self._deleted).items():
            log.info("deleted %s event(s) or outage(s) from %s, %s", f"{count:,}", self._path, why)
        self._deleted.clear()

    def _save_clock(self, connection: sqlite3.Connection) -> None:
        now = time.time()
        with connection:
            row = (*astuple(self._retention.clock()), now)
            connection.execute(
                "REPLACE INTO clock (rowid, believed, jump, held_for, alive) VALUES (1, ?, ?, ?, ?)", row
            )
            # The daemon is running in this gap, so a clock that was ahead made it up.
            connection.execute("DELETE FROM outages WHERE cause = 'stopped' AND since < ?1 AND ?1 < until", [now])

    def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            try:
                return work(self._connected())
            except sqlite3.Error as cause:
                if not self._is_damage(cause):
                    raise
            self._disconnect()
            self._next_check = 0.0
            salvage(self._path)
            return work(self._connected())
        except sqlite3.Error as cause:
            if error_code(cause) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL):
                self._disconnect()
            raise SightdError(f"cannot write {self._path}: {cause}") from None
        except OSError as cause:
            raise SightdError(f"cannot write {self._path}: {cause.strerror}") from None

    def _is_damage(self, error: sqlite3.Error) -> bool:
        """A file that is no database at all may be the user's."""
        if error_code(error) == sqlite3.SQLITE_NOTADB:
            return holds_events(self._path)
        return error_code(error) == sqlite3.SQLITE_CORRUPT

    def _connected(self) -> sqlite3.Connection:
        if self._connection and not (self._path.exists() and os.path.samestat(self._file, self._path.stat())):
            self._disconnect()
        if self._connection:
            return self._connection
        make_folder(self._path.parent)
        with contextlib.ExitStack() as on_failure:
            connection = on_failure.enter_context(contextlib.closing(connect(self._path, _LOCK_SECONDS)))
            log_pages = int(self._log_limit / 2 / pragma(connection, "page_size"))
            connection.execute(f"PRAGMA wal_autocheckpoint = {log_pages}")
            connection.execute(f"PRAGMA journal_size_limit = {int(self._log_limit * 0.7)}")
            if not self._has_clock:
                self._retention, self._has_clock = Retention(str(self._path), self._days, _clock_of(connection)), True
            self._file, self._connection = self._path.stat(), connection
            on_failure.pop_all()
        return connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()


class _DamageError(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def write_rows(connection: sqlite3.Connection, rows: Collection[Row], clock_lag: float = 0) -> None:
    connection.executemany(_WRITE, (row | {"clock_lag": clock_lag} for row in rows))


def write_clip(connection: sqlite3.Connection, clip: Clip) -> None:
    for event_id, offset in clip.offsets.items():
        connection.execute(_WRITE_CLIP, {"id": event_id, "clip": storable(str(clip.path)), "offset": offset})
        # An event may be marked to keep while it is going on.
        if _is_kept(connection, event_id):
            with contextlib.suppress(OSError):
                set_kept(clip.path, keep=True)


def _is_kept(connection: sqlite3.Connection, event_id: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM events WHERE id = ? AND keep", [event_id]).fetchone())


def _clock_of(connection: sqlite3.Connection) -> ClockState:
    if stored := connection.execute("SELECT believed, jump, held_for FROM clock").fetchone():
        return ClockState(*stored)
    return first_clock(connection.execute("SELECT max(since) FROM events").fetchone()[0])
