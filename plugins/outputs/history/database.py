"""The history's file: its schema, and how it is told from other files."""

import contextlib
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from sightd.core.errors import SightdError

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"sghd")
SCHEMA_VERSION = 1
SCHEMA = (
    """CREATE TABLE events (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    camera TEXT NOT NULL,
    kind TEXT NOT NULL,
    zone TEXT NOT NULL,
    line TEXT NOT NULL,
    direction TEXT NOT NULL,
    label TEXT NOT NULL,
    track INTEGER,
    score REAL,
    box TEXT NOT NULL,
    since REAL NOT NULL,
    until REAL NOT NULL,
    phase TEXT NOT NULL,
    reason TEXT NOT NULL
)""",
    "CREATE INDEX events_by_time ON events (since)",
    """CREATE TABLE totals (
    since INTEGER NOT NULL,
    camera TEXT NOT NULL,
    kind TEXT NOT NULL,
    zone TEXT NOT NULL,
    line TEXT NOT NULL,
    direction TEXT NOT NULL,
    label TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (since, camera, kind, zone, line, direction, label)
) WITHOUT ROWID""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)
COUNTED_BY = "camera, kind, zone, line, direction, label"


class WrongFileError(SightdError):
    """It is another program's, or a later sightd's."""


def has_schema(connection: sqlite3.Connection, path: Path) -> bool:
    """False for an empty database. Raises `WrongFileError`, and so never calls another's file damaged."""
    # With this, the header is read even from a file that was cut short.
    connection.execute("PRAGMA writable_schema = ON")
    mark, version, pages = (pragma(connection, name) for name in ("application_id", "user_version", "page_count"))
    connection.execute("PRAGMA writable_schema = OFF")
    # SQLite takes a file of one byte for an empty one.
    if path.stat().st_size == 1:
        raise WrongFileError(f"{path} is not a history of events")
    if mark == version == 0 and pages <= 1:
        return False
    if mark != APPLICATION_ID:
        raise WrongFileError(f"{path} is another program's database, not a history of events")
    if version != SCHEMA_VERSION:
        problem = f"{path} is a history of version {version}, and this sightd knows version {SCHEMA_VERSION}"
        raise WrongFileError(f"{problem}; it needs a newer sightd")
    return True


def pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def error_code(error: sqlite3.Error) -> int:
    """Without the detail of an extended code."""
    return int(getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)) & 0xFF


def storable(text: str) -> str:
    """A name from a file system or a command line may hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()


def read(path: Path, query: Callable[[sqlite3.Connection], T], wait: float = 5.0) -> T:
    """Writes nothing, and needs no right to write. Raises `sqlite3.Error` and `OSError`."""
    path = path.resolve()

    def attempt(flag: str) -> T:
        with contextlib.closing(
            sqlite3.connect(f"{path.as_uri()}?mode=ro{flag}", timeout=wait, uri=True)
        ) as connection:
            return query(connection)

    def state() -> tuple[bool, int]:
        return os.path.exists(f"{path}-wal"), path.stat().st_mtime_ns

    # With no log beside it, nobody has it open, and SQLite would want to make one unless told that nothing changes.
    while not (before := state())[0]:
        try:
            result = attempt("&immutable=1")
            if state() == before:
                return result
        except sqlite3.Error:
            if state() == before:
                raise
    try:
        return attempt("")
    except sqlite3.OperationalError as cause:
        if error_code(cause) == sqlite3.SQLITE_BUSY:
            raise
        # The daemon has just gone, or a full disk has no room for the log's index.
        return attempt("&readonly_shm=1" if state()[0] else "&immutable=1")
