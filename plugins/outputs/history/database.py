"""Opens the history's file, and tells it from other files."""

import contextlib
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from sightd.core.errors import SightdError
from sightd.core.state import FILE_MODE, close_to_others
from sightd.plugins.outputs.history.schema import APPLICATION_ID, MIGRATIONS, VERSION

T = TypeVar("T")

PAGE_SIZE = 1024
"""A commit writes a whole page of each index, so small pages spare an SD card."""


class WrongFileError(SightdError):
    """It is another program's, or a later sightd's."""


def schema_version(connection: sqlite3.Connection, path: Path) -> int:
    """0 for an empty database. Raises `WrongFileError`, and so never calls another's file damaged."""
    # With this, the header is read even from a file that was cut short.
    connection.execute("PRAGMA writable_schema = ON")
    mark, version, pages = (pragma(connection, name) for name in ("application_id", "user_version", "page_count"))
    connection.execute("PRAGMA writable_schema = OFF")
    # SQLite takes a file of one byte for an empty one.
    if path.stat().st_size == 1:
        raise WrongFileError(f"{path} is not a history of events")
    if mark == version == 0 and pages <= 1:
        return 0
    if mark != APPLICATION_ID:
        raise WrongFileError(f"{path} is another program's database, not a history of events")
    if not 1 <= version <= VERSION:
        problem = f"{path} is a history of version {version}, and this sightd knows version {VERSION}"
        raise WrongFileError(f"{problem}; it needs a newer sightd")
    return version


def connect(path: Path, wait: float = 0.0) -> sqlite3.Connection:
    """For writing. It creates the file or brings it up to date, in one transaction."""
    if not path.exists():
        # SQLite gives its log the same mode.
        path.touch(FILE_MODE)
    connection = sqlite3.connect(path, timeout=wait, isolation_level="IMMEDIATE")
    try:
        connection.text_factory = _decode
        if (version := schema_version(connection, path)) == 0:
            connection.execute(f"PRAGMA page_size = {PAGE_SIZE}")
            connection.execute("PRAGMA auto_vacuum = FULL")
        elif pragma(connection, "page_size") != PAGE_SIZE:
            _shrink_pages(connection)
        # In this mode readers hold up nobody.
        connection.execute("PRAGMA journal_mode = WAL")
        if version < VERSION:
            _migrate(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def _shrink_pages(connection: sqlite3.Connection) -> None:
    """It takes the file to itself and room for a copy. Failing that, the old size works too, until the next try."""
    with contextlib.suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode = DELETE")
        connection.execute(f"PRAGMA page_size = {PAGE_SIZE}")
        connection.execute("VACUUM")


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for statements in MIGRATIONS[schema_version(connection, path) :]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {VERSION}")
    # Version 1 was open to everyone.
    close_to_others(*(Path(f"{path.resolve()}{suffix}") for suffix in ("", "-wal", "-shm")))


def _decode(text: bytes) -> str:
    """A damaged name must not make the other events unreadable."""
    return text.decode(errors="replace")


def pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def error_code(error: sqlite3.Error) -> int:
    """Without the detail of an extended code."""
    return int(getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)) & 0xFF


def storable(text: str) -> str:
    """A name from a file system or a command line may hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()


def read(path: Path, query: Callable[[sqlite3.Connection], T], wait: float = 5.0) -> T:
    """`query` sees one state of the file, though the daemon may create, migrate or prune it meanwhile.

    It writes nothing, and needs no right to write. Raises `sqlite3.Error` and `OSError`.
    """
    path = path.resolve()

    def attempt(flag: str, locking: str = "NORMAL") -> T:
        with contextlib.closing(
            sqlite3.connect(f"{path.as_uri()}?mode=ro{flag}", timeout=wait, uri=True)
        ) as connection:
            connection.text_factory = _decode
            connection.execute(f"PRAGMA locking_mode = {locking}")
            connection.execute("BEGIN")
            return query(connection)

    def state() -> tuple[bool, int]:
        return any(os.path.exists(f"{path}-{log}") for log in ("wal", "journal")), path.stat().st_mtime_ns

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
        if os.path.exists(f"{path}-wal") and not os.path.exists(f"{path}-shm"):
            # A copy that nobody has open, in a read-only place. In this mode SQLite keeps the log's index in memory.
            return attempt("&vfs=unix-none", "EXCLUSIVE")
        # The daemon has just gone, or a full disk has no room for the log's index.
        return attempt("&readonly_shm=1" if state()[0] else "&immutable=1")
