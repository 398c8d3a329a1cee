"""Writes the history's file. It belongs to one thread."""

import contextlib
import itertools
import json
import logging
import os
import sqlite3
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.core.state import make_folder
from sightd.plugins.outputs.common.retention import MEGABYTE, Expiry
from sightd.plugins.outputs.history import pruning
from sightd.plugins.outputs.history.database import SCHEMA, error_code, has_schema, storable

log = logging.getLogger(__name__)

_LOCK_SECONDS = 0.3
_PAGE = 4096

Row = dict[str, Any]

_TEXT_COLUMNS = ("id", "camera", "kind", "zone", "line", "direction", "label", "reason")
_COLUMNS = (*_TEXT_COLUMNS, "track", "score", "box", "since", "until", "phase")
_WRITE = f"""INSERT INTO events ({", ".join(_COLUMNS)}) VALUES (:{", :".join(_COLUMNS)})
ON CONFLICT (id) DO UPDATE SET label = excluded.label, score = excluded.score, box = excluded.box,
    until = excluded.until, phase = excluded.phase, reason = excluded.reason"""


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
        self._path = path
        self._log_limit = min(megabytes * MEGABYTE / 4, 4 * MEGABYTE)
        self._limit = megabytes * MEGABYTE - self._log_limit
        self._expiry = Expiry("history", days)
        self._connection: sqlite3.Connection | None = None

    def write(self, rows: Collection[Row]) -> None:
        with self._connected() as connection, connection:
            connection.executemany(_WRITE, rows)

    def end_interrupted(self, still_open: Collection[str]) -> None:
        """Ends the events that a crash left open, at the time when they were last known to go on."""
        ending = "UPDATE events SET phase = 'end', reason = 'interrupted' WHERE phase = 'start' AND id NOT IN ({})"
        with self._connected() as connection, connection:
            connection.execute(ending.format(", ".join("?" * len(still_open))), list(still_open))

    def prune(self) -> bool:
        """Takes one step, and says whether there may be more to do."""
        with self._connected() as connection:
            cutoff = self._expiry.cutoff(lambda moment: pruning.newest_before(connection, moment))
            has_deleted = cutoff is not None and pruning.delete_expired(connection, cutoff, self._limit)
            if has_deleted := has_deleted or pruning.shrink(connection, self._limit):
                # Only this gives the room back to the disk.
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return has_deleted

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection and not (self._path.exists() and os.path.samestat(self._file, self._path.stat())):
                self.close()
            yield self._connection or self._connect()
        except sqlite3.Error as cause:
            if error_code(cause) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL):
                self.close()
            # A file that is no database at all may be the user's, and stays where it is.
            if error_code(cause) == sqlite3.SQLITE_CORRUPT:
                set_aside(self._path)
            raise SightdError(f"cannot write {self._path}: {cause}") from None
        except OSError as cause:
            raise SightdError(f"cannot write {self._path}: {cause.strerror}") from None

    def _connect(self) -> sqlite3.Connection:
        make_folder(self._path.parent)
        with contextlib.ExitStack() as on_failure:
            connection = sqlite3.connect(self._path, timeout=_LOCK_SECONDS, isolation_level="IMMEDIATE")
            on_failure.callback(connection.close)
            if not has_schema(connection, self._path):
                connection.execute(f"PRAGMA page_size = {_PAGE}")
                connection.execute("PRAGMA auto_vacuum = FULL")
            # In this mode readers hold up nobody, and a commit costs one flush, with which it outlives a power cut.
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute(f"PRAGMA wal_autocheckpoint = {int(self._log_limit / 2 / _PAGE)}")
            connection.execute(f"PRAGMA journal_size_limit = {int(self._log_limit * 0.7)}")
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                for statement in () if has_schema(connection, self._path) else SCHEMA:
                    connection.execute(statement)
            self._file, self._connection = self._path.stat(), connection
            on_failure.pop_all()
        return connection


def set_aside(path: Path) -> None:
    path = path.resolve()
    aside = next(name for number in itertools.count(1) if not os.path.lexists(name := f"{path}.damaged-{number}"))
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"{path}{suffix}", f"{aside}{suffix}")
    log.error("the history %s is damaged; it is kept as %s, and a new one begins", path, os.path.basename(aside))
