"""Finds damage in a history, and carries what can still be read into a new file."""

import contextlib
import errno
import functools
import itertools
import logging
import os
import re
import shutil
import sqlite3
from pathlib import Path

from sightd.core.state import close_to_others
from sightd.plugins.outputs.history.database import PAGE_SIZE, connect
from sightd.plugins.outputs.history.raw_rows import RawFile, open_raw
from sightd.plugins.outputs.history.schema import IS_INTACT

log = logging.getLogger(__name__)

_PAGE_SIZES = (PAGE_SIZE, 4096)
# An event's number is its row id, and so is stored as NULL. A row from version 1 lacks the last five columns.
_SHAPES = {"events": "-t{7}[n-]{2}tnntt(t[n-]nnt)?", "totals": "nt{6}n", "outages": "tn[n-]tt"}
_ADDED_IN_VERSION_2 = ["", None, 0, 0, "[]"]


def is_intact(connection: sqlite3.Connection) -> bool:
    """Writing touches few pages, so without this check most damage would be met only by readers."""
    if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        return False
    return not connection.execute(f"SELECT 1 FROM events WHERE ({IS_INTACT}) IS NOT true").fetchone()


def holds_events(path: Path) -> bool:
    """Tells a history that has lost its header from another program's file, by its first megabytes."""
    with open_raw(path, _PAGE_SIZES, _is_event) as raw:
        return any(raw.rows(range(1, min(raw.page_count, 4000) + 1), _is_event))


def salvage(path: Path) -> None:
    """The damaged file stays in place until the new one is whole."""
    path = path.resolve()
    partial = path.with_name(f"{path.name}.salvage")
    _remove(partial)
    # Otherwise a full disk would have the whole file read again at each try.
    if shutil.disk_usage(path.parent).free < 2 * path.stat().st_size:
        raise OSError(errno.ENOSPC, "it is damaged, and the disk has no room for a salvaged copy")
    try:
        with contextlib.closing(connect(partial)) as connection, open_raw(path, _PAGE_SIZES, _is_event) as raw:
            events = _copy_rows(raw, connection)
        close_to_others(path)
        aside = set_aside(path)
        partial.rename(path)
    finally:
        _remove(partial)
    log.error("the history %s was damaged and is kept as %s; %s event(s) were salvaged", path, aside, f"{events:,}")


def set_aside(path: Path) -> str:
    """Returns the file's new name."""
    path = path.resolve()
    aside = next(name for number in itertools.count(1) if not os.path.lexists(name := f"{path}.damaged-{number}"))
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"{path}{suffix}", f"{aside}{suffix}")
    return os.path.basename(aside)


def _copy_rows(raw: RawFile, connection: sqlite3.Connection) -> int:
    # Nobody reads this file yet, and a log would double the room that it needs.
    connection.execute("PRAGMA journal_mode = MEMORY")
    with connection:
        for row_id, shape, values in raw.rows(range(1, raw.page_count + 1), lambda shape: bool(_table_of(shape))):
            if (table := _table_of(shape)) == "events":
                values = [row_id, *values[1:15], *(values[15:] or _ADDED_IN_VERSION_2)]
            connection.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(values))})", values)
        connection.execute(f"DELETE FROM events WHERE ({IS_INTACT}) IS NOT true")
    connection.execute("PRAGMA journal_mode = WAL")
    return int(connection.execute("SELECT count(*) FROM events").fetchone()[0])


@functools.lru_cache(64)
def _table_of(shape: str) -> str | None:
    return next((table for table, pattern in _SHAPES.items() if re.fullmatch(pattern, shape)), None)


def _is_event(shape: str) -> bool:
    return _table_of(shape) == "events"


def _remove(path: Path) -> None:
    for suffix in ("", "-wal", "-shm", "-journal"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
