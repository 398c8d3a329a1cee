"""Holds the history within its limits. A deleted event is added to `totals`, so that the counts stay right."""

import sqlite3

from sightd.plugins.outputs.history.database import pragma
from sightd.plugins.outputs.history.schema import COUNTED_BY

QUARTER_HOUR = 900
"""Every time zone's midnight is on one."""
_MAX_STEP = 1000
_ADD = f"INSERT INTO totals (since, {COUNTED_BY}, count) {{}} ON CONFLICT DO UPDATE SET count = count + excluded.count"
_LOCAL_MIDNIGHT = "CAST(strftime('%s', since, 'unixepoch', 'localtime', 'start of day', 'utc') AS INTEGER)"
_EARLIEST = "(SELECT min(since) FROM totals)"


def delete_expired(connection: sqlite3.Connection, cutoff: float, limit: float) -> int:
    """Takes one step, and says how many rows went."""
    expired = "since < :value AND until + clock_lag < :value"
    with connection:
        outages = connection.execute("DELETE FROM outages WHERE until < ?", [cutoff]).rowcount
    return outages + _delete(connection, expired, cutoff, "since", _step(limit))


def shrink(connection: sqlite3.Connection, limit: float) -> int | None:
    """Takes one step towards `limit` bytes, and says how many rows went. None means that there was nothing to do."""
    if pragma(connection, "page_count") * pragma(connection, "page_size") <= limit:
        return None
    cameras = connection.execute("SELECT camera, count(*) FROM events GROUP BY 1 ORDER BY 2 DESC").fetchall()
    events = sum(count for _, count in cameras)
    outages, totals = connection.execute("SELECT (SELECT count(*) FROM outages), count(*) FROM totals").fetchone()
    if totals > events and any(_merge_totals(connection, start, totals) for start in (_LOCAL_MIDNIGHT, _EARLIEST)):
        return 0
    if outages > max(events, _step(limit)):
        with connection:
            oldest = "SELECT rowid FROM outages ORDER BY rowid LIMIT ?"
            return connection.execute(f"DELETE FROM outages WHERE rowid IN ({oldest})", [_step(limit)]).rowcount
    # The camera with the most events gives way, in the order of writing, which a wrong clock does not upset.
    steps = (_delete(connection, "+camera = :value", camera, "number", _step(limit)) for camera, _ in cameras)
    return next(filter(None, steps), None)


def _step(limit: float) -> int:
    """About a twentieth of a small history, so that the log stays small too."""
    return min(_MAX_STEP, int(limit / 6000))


def _delete(connection: sqlite3.Connection, condition: str, value: object, order: str, count: int) -> int:
    deletable = f"{condition} AND phase != 'start' AND NOT keep"
    chosen = f"number IN (SELECT number FROM events WHERE {deletable} ORDER BY {order} LIMIT :count)"
    start = f"CAST(since AS INTEGER) / {QUARTER_HOUR} * {QUARTER_HOUR}"
    sums = f"SELECT {start}, {COUNTED_BY}, count(*) FROM events WHERE {chosen} GROUP BY 1, {COUNTED_BY}"
    values = {"count": count, "value": value}
    with connection:
        connection.execute(_ADD.format(sums), values)
        return connection.execute(f"DELETE FROM events WHERE {chosen}", values).rowcount


def _merge_totals(connection: sqlite3.Connection, start: str, rows: int) -> bool:
    """Gives the older half coarser times. Says whether that saved a tenth of the rows."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        middle = connection.execute("SELECT since FROM totals ORDER BY since LIMIT 1 OFFSET ?", [rows // 2]).fetchone()
        query = f"SELECT {start}, {COUNTED_BY}, sum(count) FROM totals WHERE since <= ? GROUP BY 1, {COUNTED_BY}"
        merged = connection.execute(query, middle).fetchall()
        deleted = connection.execute("DELETE FROM totals WHERE since <= ?", middle).rowcount
        connection.executemany(_ADD.format("VALUES (?, ?, ?, ?, ?, ?, ?, ?)"), merged)
    return deleted - len(merged) > rows / 10
