"""The routes that read past events. Only /events is a public interface."""

import math
import sqlite3
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from sightd.core.errors import SightdError
from sightd.core.labels import with_groups
from sightd.core.messages import Message
from sightd.plugins.outputs.history import queries
from sightd.plugins.outputs.history.database import storable
from sightd.plugins.outputs.history.queries import History, Selection
from sightd.plugins.outputs.history.visitors import VisitorList
from sightd.plugins.outputs.web.links import EventLinks
from sightd.plugins.outputs.web.review.parameters import read_limit, read_selection, read_time
from sightd.plugins.outputs.web.state import WebState

T = TypeVar("T")

VISITORS_IN_PAGE, MAX_VISITOR_EVENTS, MAX_OUTAGES = 30, 200, 500
MAX_COUNTED_DAYS = 32


class ReviewRoutes:
    def __init__(self, state: WebState, links: EventLinks) -> None:
        self._state, self._source, self._daemon, self._links = state, state.past, state.context.daemon, links
        self.table = [
            Route("/events", self._events),
            Route("/page/visitors", self._visitors),
            Route("/page/visitor", self._visitor),
            Route("/page/activity", self._activity),
            Route("/page/names", self._names),
            Route("/page/marks", self._marks),
        ]

    async def _events(self, request: Request) -> Response:
        query = request.query_params
        selection, limit = read_selection(query, "limit", "cursor"), read_limit(query)
        try:
            queries.parse_cursor(cursor := query.get("cursor") or None)
        except SightdError as error:
            raise HTTPException(400, str(error)) from None
        page = await self._source.read(lambda history: queries.page_events(history, selection, limit, cursor))
        return JSONResponse({"events": [self._with_links(event) for event in page.events], "next": page.next})

    async def _visitors(self, request: Request) -> Response:
        """A page of the list, or the rows of the visitors that are named."""
        selection, before = read_selection(request.query_params, "before"), read_time(request.query_params, "before")

        def read(visitors: VisitorList) -> tuple[list[Message], float | None]:
            if selection.visitors:
                return visitors.describe(selection.visitors), None
            return visitors.page(VISITORS_IN_PAGE, math.inf if before is None else before)

        found, next_before = await self._read_visitors(_for_list(selection), read) or ([], None)
        return JSONResponse({"visitors": found, "next": next_before})

    async def _visitor(self, request: Request) -> Response:
        """An event with all of its visitor, and the visitors before and after it in the list that the query selects."""
        selection = _for_list(read_selection(request.query_params, "event"))
        chosen = Selection(ids=[request.query_params.get("event", "")])

        def read(visitors: VisitorList) -> Message | None:
            for event in queries.page_events(visitors.connection, chosen, 1).events:
                names = [event["visitor"]]
                events = queries.page_events(visitors.connection, Selection(visitors=names), MAX_VISITOR_EVENTS).events
                for visitor in visitors.describe(names) or replace(visitors, selection=Selection()).describe(names):
                    newer, older = (visitors.neighbour(visitor, is_newer=way) for way in (True, False))
                    found = {"event": _without_paths(event), "events": [*map(_without_paths, reversed(events))]}
                    return visitor | found | {"newer": newer and newer["id"], "older": older and older["id"]}
            return None

        if not (visitor := await self._read_visitors(selection, read)):
            raise HTTPException(404, "this event is no longer kept")
        return JSONResponse(visitor)

    async def _activity(self, request: Request) -> Response:
        selection = _for_list(read_selection(request.query_params))
        if selection.since is None or (selection.until or math.inf) - selection.since > MAX_COUNTED_DAYS * 86_400:
            raise HTTPException(400, f"give since and until, at most {MAX_COUNTED_DAYS} days apart")

        def read(history: History) -> Message:
            outages = queries.find_outages(history, selection, MAX_OUTAGES)
            return {"counts": queries.count_by_time(history, selection), "outages": outages}

        return JSONResponse(await self._source.read(read))

    async def _names(self, _: Request) -> Response:
        """What there is to filter by, in the configuration or in the past, and what the daemon keeps."""
        series = await self._source.read(queries.find_series)
        names = {key: {row[key] for row in series if key in row} for key in ("camera", "label", "zone", "line", "kind")}
        directions: list[Message] = []
        for camera in self._daemon.stats().cameras:
            names["camera"].add(camera)
            if rules := self._daemon.camera_rules(camera):
                names["zone"].update(rules.zones)
                names["line"].update(rules.lines)
                directions += (
                    {"camera": storable(camera), "line": storable(name), "direction": storable(direction)}
                    for name, line in rules.lines.items()
                    for direction in line.counted.values()
                )
        names["label"] = set(with_groups(names["label"]))
        outputs = [name for name in ("history", "snapshots", "clips") if self._daemon.options_of(name) is not None]
        about = {"directions": directions, "outputs": outputs, "utc_offset": time.localtime().tm_gmtoff}
        return JSONResponse({key: sorted(map(storable, found)) for key, found in names.items()} | about)

    async def _marks(self, _: Request) -> Response:
        return JSONResponse({"marks": sorted(self._daemon.marks(), key=lambda mark: -mark["time"])})

    async def _read_visitors(self, selection: Selection, read: Callable[[VisitorList], T]) -> T | None:
        marked = [mark["event"] for mark in self._daemon.marks()]

        def query(connection: sqlite3.Connection) -> T:
            return read(VisitorList(connection, selection, marked))

        return await self._source.read(lambda history: queries.query_history(history, query))

    def _with_links(self, event: Message) -> Message:
        return _without_paths(event) | self._links.fields(event | {"time": time.time()}, has_clip="clip" in event)


def _for_list(selection: Selection) -> Selection:
    return replace(selection, ids=(), visitors=())


def _without_paths(event: Message) -> Message:
    """The board's own paths are of no use to a client."""
    parts = {"clip_parts": len(clips)} if (clips := queries.clips_of(event)) else {}
    return {key: value for key, value in event.items() if key not in ("clip", "later_clips")} | parts
