"""Answers that go on until the client leaves."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sightd.core.messages import Message, to_json
from sightd.plugins.outputs.common.filter import Filter
from sightd.plugins.outputs.common.subscribers import MAX_UNREAD_BYTES, Subscriber

KEEP_ALIVE_SECONDS = 15.0


def as_event(content: Message) -> bytes:
    """It has no `event:` field, so that `onmessage` gets every type, and also those added later."""
    return f"data: {to_json(content)}\n\n".encode()


class EventStream(Subscriber, Response):
    """Server-sent events. It is among `streams` for as long as its client is there."""

    media_type = "text/event-stream"

    def __init__(self, streams: set["EventStream"], hello: Callable[[], Message], wanted: Filter, session: str) -> None:
        super().__init__(hello, wanted)
        self.session = session
        self.init_headers({"x-accel-buffering": "no"})
        self.pictures: dict[str, bytes] = {}
        """For a `Viewer`: each camera's newest picture, until it is sent."""
        self._streams, self._unsent = streams, bytearray()
        self._has_news, self._is_finished = asyncio.Event(), False

    def encode(self, content: Message) -> bytes:
        return as_event(content)

    def write(self, data: bytes) -> None:
        self._unsent += data
        self.is_behind = len(self._unsent) >= MAX_UNREAD_BYTES
        self._has_news.set()

    def finish(self) -> None:
        self._is_finished = True
        self._has_news.set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.write(as_event(self.hello()))
        self._streams.add(self)
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            while not self._is_finished and scope["method"] != "HEAD":
                try:
                    async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                        await self._has_news.wait()
                except TimeoutError:
                    self.write(b":\n\n")
                # The empty part waits until the client has room, so that what is taken after it is fresh.
                await send({"type": "http.response.body", "body": b"", "more_body": True})
                await send({"type": "http.response.body", "body": self._take(), "more_body": True})
            await send({"type": "http.response.body", "body": self._take()})
        finally:
            self._streams.discard(self)

    def _take(self) -> bytes:
        self.catch_up()
        taken = b"".join((self._unsent, *self.pictures.values()))
        self._unsent, self.pictures, self.is_behind = bytearray(), {}, False
        self._has_news.clear()
        return taken


class Viewer(EventStream):
    """The page's stream, one for all cameras. A `picture` message is followed by that many `bytes` of JPEG."""

    media_type = "application/octet-stream"

    def __init__(self, streams: set[EventStream], hello: Callable[[], Message], session: str, only: str | None) -> None:
        """With `only`, it gets no pictures but those of the camera of that name."""
        super().__init__(streams, hello, Filter(types=frozenset({"event", "health"})), session)
        self._only = only
        self.within: AbstractContextManager[None] = nullcontext()
        """It is entered for as long as the client is there."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self.within:
            await super().__call__(scope, receive, send)

    def awaits(self, camera: str) -> bool:
        return self._only in (None, camera) and camera not in self.pictures

    def show(self, camera: str, record: bytes) -> None:
        if self._only in (None, camera):
            self.pictures[camera] = record
            self._has_news.set()
