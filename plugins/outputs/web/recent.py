"""The last events and their pictures: from memory, and from the history and the snapshots where those are kept."""

import contextlib
import os
import stat
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.imaging.jpeg import Picture
from sightd.plugins.context import DaemonApi
from sightd.plugins.outputs.common.paths import HISTORY, SNAPSHOTS, daemon_state
from sightd.plugins.outputs.history.queries import Selection, find_events
from sightd.plugins.outputs.snapshots.filenames import picture_path
from sightd.plugins.outputs.web.worker import Worker

MAX_EVENTS = 30
_SIDE = 160
_MAX_FILE = 16 << 20


@dataclass
class _Entry:
    event: Message
    picture: Picture | bytes | None = None
    """A few raw pixels, until somebody asks for them."""


class RecentEvents:
    def __init__(self, host: DaemonApi, encoder: Worker, disk: Worker) -> None:
        self._host, self._encoder, self._disk = host, encoder, disk
        self._entries: dict[str, _Entry] = {}

    def note(self, event: Message) -> None:
        if event["phase"] in ("start", "instant"):
            self._entries[event["id"]] = _Entry(event)
            if len(self._entries) > MAX_EVENTS:
                del self._entries[next(iter(self._entries))]
        elif entry := self._entries.get(event["id"]):
            entry.event = event

    def see(self, event: Message, picture: Picture) -> None:
        if entry := self._entries.get(event["id"]):
            entry.picture = picture

    async def events(self) -> list[Message]:
        """Oldest first."""
        found = {it["id"]: it for it in await self._from_history(Selection())}
        found |= {key: entry.event for key, entry in self._entries.items()}
        return sorted(found.values(), key=lambda it: it["since"])[-MAX_EVENTS:]

    async def picture(self, event_id: str, *, is_large: bool) -> bytes | None:
        """Either size stands in for the other."""
        if is_large:
            return await self._from_snapshots(event_id) or await self._from_memory(event_id)
        return await self._from_memory(event_id) or await self._from_snapshots(event_id)

    async def _from_memory(self, event_id: str) -> bytes | None:
        entry = self._entries.get(event_id)
        return await self._encoder.answer(partial(_develop, entry)) if entry else None

    async def _from_snapshots(self, event_id: str) -> bytes | None:
        if (folder := self._place_of("snapshots", SNAPSHOTS)) is None:
            return None
        entry = self._entries.get(event_id)
        events = [entry.event] if entry else await self._from_history(Selection(ids=[event_id]))
        return await self._disk.answer(partial(_read_picture, folder, events[0])) if events else None

    async def _from_history(self, selection: Selection) -> list[Message]:
        if path := self._place_of("history", HISTORY):
            # The file may not exist yet, and its own output reports what is wrong with it.
            with contextlib.suppress(SightdError):
                return await self._disk.answer(partial(find_events, path, selection, MAX_EVENTS))
        return []

    def _place_of(self, output: str, default: str) -> Path | None:
        options = self._host.options_of(output)
        return None if options is None else options.path or daemon_state() / default


def _develop(entry: _Entry) -> bytes | None:
    if not isinstance(shot := entry.picture, Picture):
        return shot
    jpeg = shot.render(2 * _SIDE)
    if entry.picture is shot:
        entry.picture = jpeg
    return jpeg


def _read_picture(folder: Path, event: Message) -> bytes | None:
    """The path is made from the event, never from the request, and no link below the folder is followed."""
    try:
        with contextlib.ExitStack() as opened:
            opened.callback(os.close, descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            for part in picture_path(Path(), event).parts:
                descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
                opened.callback(os.close, descriptor)
            found = os.fstat(descriptor)
            if not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_FILE:
                return None
            return os.read(descriptor, found.st_size)
    except (OSError, ValueError, OverflowError):
        return None
