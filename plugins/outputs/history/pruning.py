"""Holds the history within its limits. A deleted event is added to `totals`, so that the counts stay right."""

import sqlite3

from sightd.plugins.outputs.history.database import COUNTED_BY, pragma

QUARTER_HOUR = 900
"""Every time zone's midnight is on one."""
_MAX_STEP = 1000
_ADD = f"INSERT INTO totals (since, {COUNTED_BY}, count) {{}} ON CONFLICT DO UPDATE SET count = count + excluded.count"
_LOCAL_MIDNIGHT = "CAST(strftime('%s', since, 'unixepoch', 'localtime', 'start of day', 'utc') AS INTEGER)"
_EARLIEST = "(SELECT min(since) FROM totals)"


def newest_before(connection: sqlite3.Connection, moment: float) -> float | None:
    query = "SELECT max(until) FROM events WHERE since < :moment AND until < :moment AND phase != 'start'"
    newest: float | None = connection.execute(query, {"moment": moment}).fetchone()[0]
    return newest


def delete_expired(connection: sqlite3.Connection, cutoff: float, limit: float) -> bool:
    """Takes one step, and says whether there was anything to do."""
    return _delete(connection, "since < :cutoff AND until < :cutoff", "since", _step(limit), cutoff)


def shrink(connection: sqlite3.Connection, limit: float) -> bool:
    """Takes one step towards `limit` bytes, and says whether there was anything to do."""
    if pragma(connection, "page_count") * pragma(connection, "page_size") <= limit:
        return False
    events, totals = connection.execute("SELECT (SELECT count(*) FROM events), count(*) FROM totals").fetchone()
    if totals > events and any(_merge_totals(connection, start, totals) for start in (_LOCAL_MIDNIGHT, _EARLIEST)):
        return True
    # In the order of writing, which a wrong clock does not upset.
    return _delete(connection, "true", "number", _step(limit))


def _step(limit: float) -> int:
    """About a twentieth of a small history, so that the log stays small too."""
    return min(_MAX_STEP, int(limit / 4000))


def _delete(connection: sqlite3.Connection, condition: str, order: str, count: int, cutoff: float = 0) -> bool:
    chosen = (
        f"number IN (SELECT number FROM events WHERE {condition} AND phase != 'start' ORDER BY {order} LIMIT :count)"
    )
    start = f"CAST(since AS INTEGER) / {QUARTER_HOUR} * {QUARTER_HOUR}"
    sums = f"SELECT {start}, {COUNTED_BY}, count(*) FROM events WHERE {chosen} GROUP BY 1, {COUNTED_BY}"
    values = {"count": count, "cutoff": cutoff}
    with connection:
        connection.execute(_ADD.format(sums), values)
        return connection.execute(f"DELETE FROM events WHERE {chosen}", values).rowcount > 0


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
