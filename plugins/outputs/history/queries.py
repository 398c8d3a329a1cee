"""Reads a history, whether or not a daemon is writing it."""

import json
import math
import os
import sqlite3
import stat
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from sightd.core.errors import SightdError, excerpt, suggest
from sightd.core.labels import with_members
from sightd.core.messages import Message, message
from sightd.core.state import SERVICE_STATE
from sightd.plugins.outputs.common.media.filenames import find_picture
from sightd.plugins.outputs.history.database import error_code, pragma, read, schema_version, storable
from sightd.plugins.outputs.history.pruning import QUARTER_HOUR
from sightd.plugins.outputs.history.schema import COUNTED_BY, IS_LONG, LONG_SECONDS, REACH, VERSION_1_VIEWS

T = TypeVar("T")
History = Path | sqlite3.Connection
"""A file, or the connection of a `MemoryHistory`."""

_NAMED = ("camera", "kind", "label", "zone", "line")
_MAY_BE_EMPTY = ("camera", "zone", "line", "direction", "reason", "clip", "keep")
_CHUNK = 500
_DAMAGE_ADVICE = "the daemon salvages a damaged history when it starts or reloads it, and once a day"


@dataclass(frozen=True)
class Selection:
    """An event must match each field that is given, in any of its names, and overlap the span `since` to `until`."""

    cameras: Sequence[str] = ()
    kinds: Sequence[str] = ()
    labels: Sequence[str] = ()
    zones: Sequence[str] = ()
    lines: Sequence[str] = ()
    ids: Sequence[str] = ()
    """Only events that are still kept have an id or a visitor."""
    visitors: Sequence[str] = ()
    since: float | None = None
    until: float | None = None


class Page(NamedTuple):
    events: list[Message]
    next: str | None


def find_events(path: Path, selection: Selection, limit: int, pictures: Path | None = None) -> list[Message]:
    return list(read_events(path, latest_numbers(path, selection, limit), pictures))


def latest_numbers(path: Path, selection: Selection, limit: int) -> Sequence[int]:
    """Those of the last `limit` events that were written, which a wrong clock does not upset, sorted by time."""
    names, values = name_conditions(selection)
    matches = f"{names} AND {REACH} >= :since AND +since < :until"
    latest = f"SELECT number, since FROM events WHERE {matches} ORDER BY number DESC LIMIT :limit"
    query, values = f"SELECT number FROM ({latest}) ORDER BY since, number", values | {"limit": limit}
    return (
        query_history(path, lambda connection: array("q", (row[0] for row in connection.execute(query, values)))) or ()
    )


def read_events(path: History, numbers: Sequence[int], pictures: Path | None = None) -> Iterator[Message]:
    """Each is like its latest message, with any `picture` that it has. One that was deleted meanwhile is left out.

    The file is closed between chunks, so that a slow reader does not keep the daemon's log from being emptied.
    """
    for start in range(0, len(numbers), _CHUNK):
        chunk = list(numbers[start : start + _CHUNK])
        query = f"SELECT * FROM events WHERE number IN ({', '.join('?' * len(chunk))})"
        rows = {row.pop("number"): row for row in _rows(path, query, chunk)}
        try:
            yield from [_event(rows[number], pictures) for number in chunk if number in rows]
        except (ValueError, TypeError, KeyError):
            raise SightdError(f"cannot read {path}: an event in it is damaged; {_DAMAGE_ADVICE}") from None


def page_events(
    path: History, selection: Selection, limit: int, cursor: str | None = None, pictures: Path | None = None
) -> Page:
    """The newest first, by their start. `cursor` is an earlier page's `next`, and new events do not shift it."""
    keys = query_history(path, partial(page_keys, selection, limit + 1, parse_cursor(cursor))) or []
    events = list(read_events(path, [number for _, number in keys[:limit]], pictures))
    return Page(events, "{!r}_{}".format(*keys[limit - 1]) if len(keys) > limit else None)


def clips_of(event: Message) -> list[Path]:
    """The files of an event that was read from the history, in order."""
    return [Path(clip) for clip in (event.get("clip"), *event.get("later_clips", ())) if clip]


def count_events(path: Path, selection: Selection) -> list[Message]:
    """With the events that were pruned, whose start is known to the quarter of an hour."""
    names, values = name_conditions(selection)
    kept = f"SELECT id, visitor, {COUNTED_BY}, 1 AS count FROM events WHERE "
    pruned = f"SELECT NULL, NULL, {COUNTED_BY}, count FROM totals WHERE since >= :since AND since < :until"
    spans = _spans(selection, "true" if selection.until is None else "since < :until")
    parts = " UNION ALL ".join([*(kept + span for span in spans), pruned])
    query = f"SELECT {COUNTED_BY}, sum(count) AS count FROM ({parts}) WHERE {names}"
    rows = _rows(path, f"{query} GROUP BY {COUNTED_BY} ORDER BY {COUNTED_BY}", values)
    return [message("count", **row) for row in rows]


def count_by_time(path: History, selection: Selection) -> list[Message]:
    """The events that began in each quarter of an hour, from which any time zone's hours and days can be summed."""
    names, values = name_conditions(selection)
    source = query_history(path, lambda connection: by_series(connection, names)) or "events"
    places, matches = "camera, line, direction", f"{names} AND since >= :since AND since < :until"
    start = f"CAST(since AS INTEGER) / {QUARTER_HOUR} * {QUARTER_HOUR}"
    kept = f"SELECT {start} AS start, {places}, 1 AS count FROM {source} WHERE {matches}"
    parts = f"{kept} UNION ALL SELECT since, {places}, count FROM totals WHERE {matches}"
    return _rows(
        path, f"SELECT start AS since, {places}, sum(count) AS count FROM ({parts}) GROUP BY 1, 2, 3, 4", values
    )


def find_series(path: History) -> list[Message]:
    """Each combination of camera, kind, zone, line, direction and label that an event has had."""
    return _rows(path, "SELECT * FROM series", ())


def find_outages(path: History, selection: Selection, limit: int) -> list[Message]:
    """The last `limit`, by time. Only cameras and times select them, and one with no camera is the daemon's own."""
    cameras, values = name_conditions(Selection(selection.cameras, since=selection.since, until=selection.until))
    matches = f"({cameras} OR camera = '') AND coalesce(until, 1e99) >= :since AND since < :until"
    query = f"SELECT * FROM outages WHERE {matches} ORDER BY since DESC LIMIT :limit"
    return [message("outage", **row) for row in reversed(_rows(path, query, values | {"limit": limit}))]


def unknown_names(path: Path, selection: Selection) -> list[str]:
    """A sentence for each name that no event has ever had, as it may be misspelt."""
    counts, sentences = count_events(path, Selection()), []
    for column in _NAMED:
        if known := {count[column] for count in counts if column in count}:
            unknown = (name for name in getattr(selection, f"{column}s") if storable(name) not in known)
            sentences += [f"no event has the {column} {excerpt(name)}; {suggest(name, known)}" for name in unknown]
    return sentences


def name_conditions(selection: Selection) -> tuple[str, dict[str, object]]:
    """A condition on the names, which go in as values and never as SQL. The values have both times too."""
    since, until = selection.since, selection.until
    values: dict[str, object] = {"since": -math.inf if since is None else since}
    values["until"], parts = math.inf if until is None else until, ["true"]
    selection = replace(selection, labels=with_members(selection.labels))
    for column in (*_NAMED, "id", "visitor"):
        if names := {f"{column}{at}": storable(name) for at, name in enumerate(getattr(selection, f"{column}s"))}:
            parts.append(f"{column} IN (:{', :'.join(names)})")
            values |= names
    return " AND ".join(parts), values


def _spans(selection: Selection, upper_bound: str) -> list[str]:
    """Splits "overlaps the span" into conditions that each have an index, with the latest starts first.

    A `+` keeps SQLite from choosing an index for that term.
    """
    if selection.since is None:
        return [upper_bound]
    earlier = f":since - {LONG_SECONDS}"
    return [
        f"since >= :since AND {upper_bound}",
        f"since >= {earlier} AND since < :since AND {REACH} >= :since AND +{upper_bound}",
        f"{IS_LONG} AND {REACH} >= :since AND +since < {earlier} AND +{upper_bound}",
    ]


def page_keys(
    selection: Selection, limit: int, after: tuple[float, int], connection: sqlite3.Connection
) -> list[tuple[float, int]]:
    names, values = name_conditions(selection)
    # The page begins below the cursor or below `until`, whichever is earlier. No event has the number 0.
    below = min(after, (math.inf if selection.until is None else selection.until, 0))
    values |= {"cursor": below[0], "number": below[1]}
    upper_bound = "since <= :cursor AND (+since < :cursor OR +number < :number)"
    keys: list[tuple[float, int]] = []
    for span in _spans(selection, upper_bound):
        source, order = "events", "+since DESC, number DESC"
        # Left to itself, SQLite would take the index that begins with the camera, and read all of that camera's events.
        if selection.visitors:
            source = _indexed_by(connection, "events_by_visitor")
        elif IS_LONG in span:
            source = _indexed_by(connection, "long_events")
        elif not selection.ids:
            source, order = by_series(connection, names), order.lstrip("+")
        query = f"SELECT since, number FROM {source} WHERE {names} AND {span} ORDER BY {order} LIMIT :limit"
        keys += connection.execute(query, values | {"limit": limit - len(keys)})
    return keys


def by_series(connection: sqlite3.Connection, names: str) -> str:
    """Where to select from, for those conditions and a span of starts."""
    if names == "true" or pragma(connection, "user_version") == 1:
        return "events"
    # SQLite leaves each series as soon as it has no event that is newer than the page's last.
    return f"series CROSS JOIN events INDEXED BY events_by_series USING ({COUNTED_BY})"


def _indexed_by(connection: sqlite3.Connection, index: str) -> str:
    return "events" if pragma(connection, "user_version") == 1 else f"events INDEXED BY {index}"


def parse_cursor(cursor: str | None) -> tuple[float, int]:
    if cursor is None:
        return math.inf, 0
    try:
        since, number = cursor.split("_")
        if math.isfinite(float(since)) and 0 <= int(number) < 1 << 63:
            return float(since), int(number)
    except ValueError:
        pass
    raise SightdError(f"{excerpt(cursor)} is not a cursor; take one from an earlier page")


def _event(row: Message, pictures: Path | None) -> Message:
    del row["clock_lag"]
    first, offset, later = row.pop("clip", ""), row.pop("clip_offset", 0.0), json.loads(row.pop("later_clips", "[]"))
    duration = round(row.pop("until") - row["since"], 3)
    event = message("event", **row | {"box": json.loads(row["box"])} | ({"keep": True} if "keep" in row else {}))
    if event["phase"] != "instant":
        event["duration"] = duration
    if pictures and (picture := find_picture(pictures, event)):
        event["picture"] = str(picture)
    # Clips have limits of their own, and mostly go before their events do.
    if clips := [clip for clip in (first, *later) if clip and os.path.isfile(clip)]:
        event |= {"clip": clips[0], "clip_offset": offset if clips[0] == first else 0.0}
        event |= {"later_clips": clips[1:]} if clips[1:] else {}
    return event


def _rows(path: History, query: str, values: Sequence[object] | dict[str, object]) -> list[Message]:
    """Without the columns that do not apply."""

    def fetch(connection: sqlite3.Connection) -> list[Message]:
        cursor = connection.execute(query, values)
        columns = [column[0] for column in cursor.description]
        rows = (zip(columns, row, strict=True) for row in cursor)
        return [
            {key: value for key, value in row if value or not (value is None or key in _MAY_BE_EMPTY)} for row in rows
        ]

    return query_history(path, fetch) or []


def query_history(path: History, query: Callable[[sqlite3.Connection], T]) -> T | None:
    """None for a history that has no tables yet."""
    if isinstance(path, sqlite3.Connection):
        return query(path)

    def as_current(connection: sqlite3.Connection) -> T | None:
        version = schema_version(connection, path)
        for statement in VERSION_1_VIEWS if version == 1 else ():
            connection.execute(statement)
        return query(connection) if version else None

    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise SightdError(f"{path} is not a file")
        if not os.access(path, os.R_OK):
            raise PermissionError
        return read(path, as_current)
    except PermissionError:
        advice = '; join the group "sightd", and log in again' if path.is_relative_to(SERVICE_STATE) else ""
        raise SightdError(f"this user may not read {path}{advice}") from None
    except OSError as cause:
        raise SightdError(f"cannot read {path}: {cause.strerror}") from None
    except sqlite3.Error as cause:
        if error_code(cause) == sqlite3.SQLITE_NOTADB:
            raise SightdError(f"{path} is not a history of events, or its start is damaged") from None
        advice = f"; {_DAMAGE_ADVICE}" if error_code(cause) == sqlite3.SQLITE_CORRUPT else ""
        raise SightdError(f"cannot read {path}: {cause}{advice}") from None
