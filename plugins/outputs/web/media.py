"""An event's picture and clip, at addresses that stay the same from its start until they are deleted."""

import asyncio
import contextlib
import os
import stat
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import Message as AsgiMessage
from starlette.types import Receive, Scope, Send

from sightd.core.clips import Clip
from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.imaging.jpeg import Picture, crop_to_object
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.common.media.filenames import is_own_file, picture_path
from sightd.plugins.outputs.history.changes import history_paths
from sightd.plugins.outputs.history.queries import Selection, clips_of, find_events
from sightd.plugins.outputs.web.blocking import in_thread

T = TypeVar("T")

MAX_EVENTS, MAX_PICTURES = 1000, 20
"""So many are served from memory, which is all there is without a history or snapshots."""
FIRST_PICTURE_SECONDS, FIRST_CLIP_SECONDS = 2.0, 5.0
THUMBNAIL_SIDE = 192
_MAX_PICTURE_BYTES = 16 << 20


@dataclass
class _Entry:
    event: Message
    clips: list[Path] = field(default_factory=list)
    has_picture: asyncio.Event = field(default_factory=asyncio.Event)
    has_clip: asyncio.Event = field(default_factory=asyncio.Event)


class EventMedia:
    """A request may come as soon as the event's message is out, so it waits a moment for the files."""

    def __init__(self, context: OutputContext) -> None:
        self._context = context
        self._entries: dict[str, _Entry] = {}
        self._pictures: dict[str, Picture] = {}
        self.routes = [
            Route("/events/{id}/picture.jpg", self._picture),
            Route("/events/{id}/clip.mp4", self._clip),
            Route("/page/events/{id}.jpg", self._thumbnail),
        ]

    def add_event(self, event: Message) -> None:
        if event["phase"] in ("start", "instant") and event["id"] not in self._entries:
            _remember(self._entries, event["id"], _Entry(event), MAX_EVENTS)

    def add_picture(self, event: Message, picture: Picture) -> None:
        self.add_event(event)
        _remember(self._pictures, event["id"], picture, MAX_PICTURES)
        self._entries[event["id"]].has_picture.set()

    def add_clip(self, clip: Clip) -> None:
        for entry in filter(None, map(self._entries.get, clip.offsets)):
            entry.clips.append(clip.path)
            entry.has_clip.set()

    def forget(self, event_id: str) -> None:
        """For an event that has been deleted."""
        self._entries.pop(event_id, None)
        self._pictures.pop(event_id, None)

    async def _picture(self, request: Request) -> Response:
        return Response(await self._find_picture(request.path_params["id"]), media_type="image/jpeg")

    async def _thumbnail(self, request: Request) -> Response:
        jpeg = await self._find_picture(request.path_params["id"], wants_latest=True)
        try:
            crop = await in_thread(self._context, crop_to_object, jpeg, THUMBNAIL_SIDE)
        except OSError:
            raise HTTPException(404, "the picture of this event is damaged") from None
        return Response(crop, media_type="image/jpeg")

    async def _find_picture(self, event_id: str, *, wants_latest: bool = False) -> bytes:
        """While an event goes on, its file may be up to a minute behind the picture in memory."""
        if entry := self._entries.get(event_id):
            await _wait(entry.has_picture, FIRST_PICTURE_SECONDS)
        snapshots, picture, jpeg = self._context.daemon.options_of("snapshots"), self._pictures.get(event_id), None
        if snapshots and not (picture and wants_latest):
            event = entry.event if entry else await self._from_history(event_id)
            jpeg = await in_thread(self._context, read_picture, snapshots.writes_to, event) if event else None
        if not jpeg and picture:
            render = partial(picture.render_file, draw_box=snapshots is None or snapshots.draw_box)
            jpeg = await in_thread(self._context, render, max(picture.size))
        if not jpeg:
            raise HTTPException(404, "no picture of this event is kept")
        return jpeg

    async def _clip(self, request: Request) -> Response:
        event_id, part = request.path_params["id"], request.query_params.get("part", "1")
        if (entry := self._entries.get(event_id)) and self._context.daemon.options_of("clips"):
            await _wait(entry.has_clip, FIRST_CLIP_SECONDS)
        # The history may lack the latest clip, and memory the first ones of a long stay.
        clips = [*dict.fromkeys(clips_of(await self._from_history(event_id) or {}) + (entry.clips if entry else []))]
        by_part = {str(number): path for number, path in enumerate(await in_thread(self._context, _servable, clips), 1)}
        if part not in by_part:
            raise HTTPException(404, f"its clip has {len(by_part)} part(s)" if by_part else "this event has no clip")
        path = by_part[part]
        return _GrowingFile(path, media_type="video/mp4", filename=path.name, content_disposition_type="inline")

    async def _from_history(self, event_id: str) -> Message | None:
        # There may be none, and its own output reports what is wrong with it.
        with contextlib.suppress(SightdError):
            path = history_paths(self._context.daemon).history
            return next(iter(await in_thread(self._context, find_events, path, Selection(ids=[event_id]), 1)), None)
        return None


class _GrowingFile(FileResponse):
    """Stops at the length that it has announced. Starlette reads on to the file's end."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        left = 0

        async def send_announced(message: AsgiMessage) -> None:
            nonlocal left
            if message["type"] == "http.response.start":
                left = int(dict(message["headers"])[b"content-length"])
            elif "body" in message:
                message["body"] = message["body"][:left]
                left -= len(message["body"])
            await send(message)

        await super().__call__(scope, receive, send_announced)


def read_picture(folder: Path, event: Message) -> bytes | None:
    """The path is made from the event, never from the request, and no link below the folder is followed."""
    try:
        with contextlib.ExitStack() as opened:
            opened.callback(os.close, descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            for part in picture_path(Path(), event).parts:
                descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
                opened.callback(os.close, descriptor)
            found = os.fstat(descriptor)
            if not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_PICTURE_BYTES:
                return None
            return os.read(descriptor, found.st_size)
    except (OSError, ValueError, OverflowError):
        return None


def _servable(clips: list[Path]) -> list[Path]:
    """Those that are still there, have one of sightd's own names, and are no links."""
    own = (path for path in clips if is_own_file(path.parent.parent.name, path.parent.name, path.name))
    return [path for path in own if os.path.isfile(path) and not os.path.islink(path)]


def _remember(latest: dict[str, T], key: str, value: T, limit: int) -> None:
    latest[key] = value
    if len(latest) > limit:
        del latest[next(iter(latest))]


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    # What has not come by now is not waited for again.
    event.set()
