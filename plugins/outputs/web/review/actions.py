"""What the page can do with a visitor. Keeping and deleting apply to all of its events."""

import sys

from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.plugins.outputs.history.changes import HistoryPaths, delete_events, history_paths, keep_events
from sightd.plugins.outputs.history.queries import Selection, page_events
from sightd.plugins.outputs.web.changes import change_route, field_of
from sightd.plugins.outputs.web.state import WebState


class ReviewActions:
    def __init__(self, state: WebState) -> None:
        self._context, self._daemon, self._media = state.context, state.context.daemon, state.media
        self.table = [
            change_route("/page/visitors/{visitor}/keep", self._keep),
            change_route("/page/visitors/{visitor}/delete", self._delete),
            change_route("/page/events/{event}/mark", self._mark),
            change_route("/page/events/{event}/unmark", self._unmark),
        ]

    async def _keep(self, fields: Message) -> str:
        paths, keep = history_paths(self._daemon), field_of(fields, "keep", bool)
        await self._context.run_blocking(keep_events, paths, await self._events_of(paths, fields["visitor"]), keep)
        return f"{'kept' if keep else 'stopped keeping'} the visitor {fields['visitor']}"

    async def _delete(self, fields: Message) -> str:
        paths = history_paths(self._daemon)
        events = await self._events_of(paths, fields["visitor"])
        await self._context.run_blocking(delete_events, paths, events)
        for event in events:
            self._media.forget(event["id"])
        return f"deleted the visitor {fields['visitor']}, with {len(events)} event(s)"

    async def _mark(self, fields: Message) -> str:
        return f"marked the event {self._daemon.mark(fields['event'])['event']} as false"

    async def _unmark(self, fields: Message) -> str:
        return f"removed the mark of the event {self._daemon.unmark(fields['event'])['event']}"

    async def _events_of(self, paths: HistoryPaths, visitor: str) -> list[Message]:
        page = await self._context.run_blocking(
            page_events, paths.history, Selection(visitors=[visitor]), sys.maxsize - 1, None, paths.pictures
        )
        if not page.events:
            raise SightdError("this visit is no longer kept")
        return page.events
