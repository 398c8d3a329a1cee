"""Reads a history by visitor, which is all the events of one track.

A visitor's place in the list is its `moment`: the latest start among its events that match. So a car that leaves after
a night is listed in the morning. Loitering counts by its end, since it is found out long after its start.
"""

import json
import math
import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from sightd.core.messages import Message
from sightd.plugins.outputs.history.queries import Selection, by_series, name_conditions, page_keys
from sightd.plugins.outputs.history.schema import REACH

_FIRST_STEP = 100
"""The events in the first span of time that is read. Each further span has twice as many."""
_NO_LIMIT = 1 << 62
_AMONG = "IN (SELECT value FROM json_each(:{}))"


@dataclass(frozen=True)
class VisitorList:
    connection: sqlite3.Connection
    selection: Selection
    marked: Collection[str] = ()
    """The ids of events. A visitor that has one of them gives it as `mark`."""

    def page(self, size: int, before: float = math.inf) -> tuple[list[Message], float | None]:
        """At least `size` visitors, the latest first, and the `before` of the next page if there is one."""
        visitors: list[Message] = []
        for found, edge in self._spans(before, is_forward=False):
            visitors += found
            if len(visitors) >= size and math.isfinite(edge):
                return visitors, edge
        return visitors, None

    def neighbour(self, visitor: Message, *, is_newer: bool) -> Message | None:
        """The next in the list. `visitor` itself need not match."""
        start = visitor["moment"] if is_newer else math.nextafter(visitor["moment"], math.inf)
        for found, _ in self._spans(start, is_forward=is_newer):
            for other in reversed(found) if is_newer else found:
                if other["visitor"] != visitor["visitor"] and (_order(other) > _order(visitor)) == is_newer:
                    return other
        return None

    def describe(self, visitors: Collection[str]) -> list[Message]:
        """Those that match, the latest first. Each has the fields of its first event, and `deeds` sums up the rest."""
        names, values = name_conditions(self.selection)
        query = f"""SELECT visitor, kind, zone, line, direction, count(*) AS count, sum(until - since) AS duration,
            min(number) AS number, min(since) AS since, max(until) AS until, max(phase = 'start') AS is_open,
            max(keep) AS keep, max(id) FILTER (WHERE id {_AMONG.format("marked")}) AS mark,
            max(iif(kind = 'loiter', {REACH}, since))
                FILTER (WHERE {names} AND {REACH} >= :since AND since < :until) AS moment
            FROM events WHERE visitor {_AMONG.format("chosen")} GROUP BY 1, 2, 3, 4, 5 ORDER BY min(number)"""
        values |= {"chosen": json.dumps(list(visitors)), "marked": json.dumps(list(self.marked))}
        cursor, groups = self.connection.cursor(), dict[str, list[sqlite3.Row]]()
        cursor.row_factory = sqlite3.Row
        for row in cursor.execute(query, values):
            groups.setdefault(row["visitor"], []).append(row)
        found = (self._visitor(rows) for rows in groups.values() if any(row["moment"] is not None for row in rows))
        return sorted(found, key=_order, reverse=True)

    def _visitor(self, rows: list[sqlite3.Row]) -> Message:
        first, deeds = rows[0], ("kind", "zone", "line", "direction", "count", "duration", "is_open")
        query = "SELECT id, camera, label FROM events WHERE number = ?"
        event_id, camera, label = self.connection.execute(query, [first["number"]]).fetchone()
        return {
            "visitor": first["visitor"],
            "number": first["number"],
            "id": event_id,
            "camera": camera,
            "label": label,
            "moment": max(row["moment"] for row in rows if row["moment"] is not None),
            "since": min(row["since"] for row in rows),
            "until": max(row["until"] for row in rows),
            "is_open": any(row["is_open"] for row in rows),
            "keep": any(row["keep"] for row in rows),
            "mark": next((row["mark"] for row in rows if row["mark"]), None),
            "deeds": [{key: row[key] for key in deeds} for row in rows if row["kind"] != "visit"],
        }

    def _spans(self, start: float, *, is_forward: bool) -> Iterator[tuple[list[Message], float]]:
        """Walks through time. It yields each span's visitors, the latest first, and the time that it has reached."""
        step, end = _FIRST_STEP, math.inf if is_forward else -math.inf
        while start != end:
            edge = self._start_after(start, step, is_forward=is_forward)
            edge = end if edge is None else edge
            yield self._between(min(start, edge), max(start, edge)), edge
            start, step = edge, 2 * step

    def _start_after(self, start: float, count: int, *, is_forward: bool) -> float | None:
        """The start of the event that lies so many matches away."""
        names, values = name_conditions(self.selection)
        since, until = self._within(
            *((math.nextafter(start, math.inf), math.inf) if is_forward else (-math.inf, start))
        )
        query = f"""SELECT since FROM {by_series(self.connection, names)}
            WHERE {names} AND since >= :since AND since < :until
            ORDER BY since {"ASC" if is_forward else "DESC"} LIMIT 1 OFFSET {count}"""
        found = self.connection.execute(query, values | {"since": since, "until": until}).fetchone()
        return float(found[0]) if found else None

    def _between(self, low: float, high: float) -> list[Message]:
        """A visitor whose moment lies in the span has a matching event that overlaps it."""
        since, until = self._within(low, high)
        keys = page_keys(replace(self.selection, since=since, until=until), _NO_LIMIT, (math.inf, 0), self.connection)
        query = f"SELECT DISTINCT visitor FROM events WHERE number {_AMONG.format('numbers')}"
        rows = self.connection.execute(query, {"numbers": json.dumps([number for _, number in keys])})
        return [visitor for visitor in self.describe([row[0] for row in rows]) if low <= visitor["moment"] < high]

    def _within(self, low: float, high: float) -> tuple[float, float]:
        since, until = self.selection.since, self.selection.until
        return low if since is None else max(low, since), high if until is None else min(high, until)


def _order(visitor: Message) -> tuple[float, int]:
    return visitor["moment"], visitor["number"]
