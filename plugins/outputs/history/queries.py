"""Reads a history, whether or not a daemon is writing it."""

import json
import os
import sqlite3
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sightd.core.errors import SightdError, excerpt, suggest
from sightd.core.messages import Message, message
from sightd.core.state import SERVICE_STATE
from sightd.plugins.outputs.history.database import COUNTED_BY, error_code, has_schema, read, storable
from sightd.plugins.outputs.snapshots.filenames import find_picture

_NAMED = ("camera", "kind", "label", "zone", "line")
_MAY_BE_EMPTY = ("zone", "line", "direction", "reason")


@dataclass(frozen=True)
class Selection:
    """An event must match each field that is given, in any of its names, and have begun from `since` to `until`."""

    cameras: Sequence[str] = ()
    kinds: Sequence[str] = ()
    labels: Sequence[str] = ()
    zones: Sequence[str] = ()
    lines: Sequence[str] = ()
    ids: Sequence[str] = ()
    """Only events that are still kept have one."""
    since: float | None = None
    until: float | None = None


def find_events(path: Path, selection: Selection, limit: int, pictures: Path | None = None) -> list[Message]:
    """The last `limit` that were written, by time. Each is like its latest message, with any `picture` it has."""
    condition, values = _condition(selection)
    latest = f"SELECT * FROM events WHERE {condition} ORDER BY number DESC LIMIT ?"
    rows = _rows(path, f"SELECT * FROM ({latest}) ORDER BY since, number", [*values, limit])
    try:
        return [_event(row, pictures) for row in rows]
    except (ValueError, TypeError):
        raise SightdError(f"cannot read {path}: an event in it is damaged") from None


def count_events(path: Path, selection: Selection) -> list[Message]:
    """With the events that were pruned, which are known to the quarter of an hour."""
    condition, values = _condition(selection)
    kept = f"SELECT id, since, {COUNTED_BY}, 1 AS count FROM events"
    pruned = f"SELECT NULL, since, {COUNTED_BY}, count FROM totals"
    query = f"SELECT {COUNTED_BY}, sum(count) AS count FROM ({kept} UNION ALL {pruned}) WHERE {condition}"
    rows = _rows(path, f"{query} GROUP BY {COUNTED_BY} ORDER BY {COUNTED_BY}", values)
    return [message("count", **row) for row in rows]


def unknown_names(path: Path, selection: Selection) -> list[str]:
    """A sentence for each name that no event has ever had, as it may be misspelt."""
    counts, sentences = count_events(path, Selection()), []
    for column in _NAMED:
        if known := {count[column] for count in counts if column in count}:
            unknown = (name for name in getattr(selection, f"{column}s") if storable(name) not in known)
            sentences += [f"no event has the {column} {excerpt(name)}; {suggest(name, known)}" for name in unknown]
    return sentences


def _condition(selection: Selection) -> tuple[str, list[object]]:
    """Names go in as values, never as SQL."""
    parts, values = ["true"], list[object]()
    for column in (*_NAMED, "id"):
        if names := getattr(selection, f"{column}s"):
            parts.append(f"{column} IN ({', '.join('?' * len(names))})")
            values += map(storable, names)
    for test, moment in (("since >= ?", selection.since), ("since < ?", selection.until)):
        if moment is not None:
            parts.append(test)
            values.append(moment)
    return " AND ".join(parts), values


def _event(row: Message, pictures: Path | None) -> Message:
    del row["number"]
    duration = round(row.pop("until") - row["since"], 3)
    event = message("event", **row | {"box": json.loads(row["box"])})
    if event["phase"] != "instant":
        event["duration"] = duration
    if pictures and (picture := find_picture(pictures, event)):
        event["picture"] = str(picture)
    return event


def _rows(path: Path, query: str, values: list[object]) -> list[Message]:
    """All at once, so that a slow reader does not keep the daemon's log from being emptied."""

    def fetch(connection: sqlite3.Connection) -> list[Message]:
        if not has_schema(connection, path):
            return []
        connection.row_factory = sqlite3.Row
        rows = map(dict, connection.execute(query, values))
        return [{key: value for key, value in row.items() if value or key not in _MAY_BE_EMPTY} for row in rows]

    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise SightdError(f"{path} is not a file")
        if not os.access(path, os.R_OK):
            raise PermissionError
        return read(path, fetch)
    except PermissionError:
        advice = '; join the group "sightd", and log in again' if path.is_relative_to(SERVICE_STATE) else ""
        raise SightdError(f"this user may not read {path}{advice}") from None
    except OSError as cause:
        raise SightdError(f"cannot read {path}: {cause.strerror}") from None
    except sqlite3.Error as cause:
        if error_code(cause) == sqlite3.SQLITE_NOTADB:
            raise SightdError(f"{path} is not a history of events, or its start is damaged") from None
        raise SightdError(f"cannot read {path}: {cause}") from None
