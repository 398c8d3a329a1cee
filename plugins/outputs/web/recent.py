"""The last events and their pictures: from memory, and from the history and the snapshots where those are kept."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from starlette.exceptions import HTTPException

from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.imaging.jpeg import Picture
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.history.queries import Selection, find_events
from sightd.plugins.outputs.web.media import read_picture

T = TypeVar("T")

MAX_EVENTS = 30
THUMBNAIL_SIDE = 320
FIRST_PICTURE_SECONDS = 2.0
DISK_SECONDS = 10.0


@dataclass
class _Entry:
    event: Message
    picture: Picture | None = None
    thumbnail: bytes | None = None
    has_picture: asyncio.Event = field(default_factory=asyncio.Event)


class RecentEvents:
    def __init__(self, context: OutputContext) -> None:
        self._context = context
        self._entries: dict[str, _Entry] = {}

    def add_open(self, events: list[Message]) -> None:
        """Takes the events that began before this output did. One that follows another has them already."""
        for event in () if self._entries else events:
            self.add(event)

    def add(self, event: Message) -> None:
        if entry := self._entries.get(event["id"]):
            entry.event = event
        elif event["phase"] in ("start", "instant"):
            self._entries[event["id"]] = _Entry(event)
            if len(self._entries) > MAX_EVENTS:
                del self._entries[next(iter(self._entries))]

    def add_picture(self, event: Message, picture: Picture) -> None:
        if entry := self._entries.get(event["id"]):
            entry.picture, entry.thumbnail = picture, None
            entry.has_picture.set()

    async def events(self) -> list[Message]:
        """Returns them oldest first."""
        found = {event["id"]: event for event in await self._from_history(Selection())}
        found |= {event_id: entry.event for event_id, entry in self._entries.items()}
        return sorted(found.values(), key=lambda event: event["since"])[-MAX_EVENTS:]

    async def picture(self, event_id: str, *, is_large: bool) -> bytes | None:
        """Either size stands in for the other."""
        if is_large:
            return await self._from_snapshots(event_id) or await self._from_memory(event_id)
        return await self._from_memory(event_id) or await self._from_snapshots(event_id)

    async def _from_memory(self, event_id: str) -> bytes | None:
        if (entry := self._entries.get(event_id)) is None:
            return None
        # The picture comes a moment after the event's message, and the page asks only once.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FIRST_PICTURE_SECONDS):
                await entry.has_picture.wait()
        while (picture := entry.picture) and not entry.thumbnail:
            thumbnail = await self._in_thread(picture.render, THUMBNAIL_SIDE)
            if entry.picture is picture:
                entry.picture, entry.thumbnail = None, thumbnail
        return entry.thumbnail

    async def _from_snapshots(self, event_id: str) -> bytes | None:
        if (folder := self._path_of("snapshots")) is None:
            return None
        entry = self._entries.get(event_id)
        events = [entry.event] if entry else await self._from_history(Selection(ids=[event_id]))
        return await self._in_thread(read_picture, folder, events[0]) if events else None

    async def _from_history(self, selection: Selection) -> list[Message]:
        if path := self._path_of("history"):
            # The file may not exist yet, and its own output reports what is wrong with it.
            with contextlib.suppress(SightdError):
                return await self._in_thread(find_events, path, selection, MAX_EVENTS)
        return []

    async def _in_thread(self, function: Callable[..., T], *arguments: object) -> T:
        try:
            return await asyncio.wait_for(self._context.run_blocking(function, *arguments), DISK_SECONDS)
        except TimeoutError:
            raise HTTPException(503, "the daemon is too busy, or its disk does not answer") from None

    def _path_of(self, output: str) -> Path | None:
        options = self._context.daemon.options_of(output)
        return None if options is None else options.writes_to
