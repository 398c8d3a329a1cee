"""Answers that go on until the client leaves. A slow client misses things and delays nobody."""

import asyncio
import contextlib
from collections.abc import Callable

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sightd.core.messages import Message, to_json
from sightd.plugins.outputs.common.filter import Filter
from sightd.plugins.outputs.common.gaps import GapTracker
from sightd.plugins.outputs.socket.client import MAX_UNREAD_BYTES

KEEP_ALIVE_SECONDS = 15.0


def as_event(content: Message) -> bytes:
    """With no `event:` field, so that `onmessage` gets every type, and also those added later."""
    return f"data: {to_json(content)}\n\n".encode()


class Stream(Response):
    """Server-sent events. It is among `everyone` for as long as its client is there."""

    media_type = "text/event-stream"

    def __init__(self, everyone: set["Stream"], hello: Callable[[], Message], wanted: Filter) -> None:
        self.status_code = 200
        self.init_headers({"x-accel-buffering": "no"})
        self.filter = wanted
        self._everyone, self._hello = everyone, hello
        self._unsent = bytearray()
        self._missed = GapTracker(hello)
        self._is_finished = False
        self._woken = asyncio.Event()

    def put(self, kind: str, event: bytes) -> bool:
        """False if it is lost."""
        self._woken.set()
        if len(self._unsent) < MAX_UNREAD_BYTES:
            self._unsent += event
            return True
        return not self._missed.note(kind)

    def finish(self) -> None:
        self._is_finished = True
        self._woken.set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.put("hello", as_event(self._hello()))
        self._everyone.add(self)
        leaving = asyncio.create_task(self._finish_when_gone(receive))
        try:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            while not self._is_finished and scope["method"] != "HEAD":
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                        await self._woken.wait()
                # The empty part waits until the client has room, so that what is taken after it is fresh.
                await send({"type": "http.response.body", "body": b"", "more_body": True})
                self._woken.clear()
                await send({"type": "http.response.body", "body": self._take() or b":\n\n", "more_body": True})
            await send({"type": "http.response.body", "body": self._take()})
        finally:
            self._everyone.discard(self)
            leaving.cancel()

    def _take(self) -> bytes:
        taken, self._unsent = self._unsent, bytearray()
        return b"".join((taken, *map(as_event, self._missed.make_up())))

    async def _finish_when_gone(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.finish()


class Viewer(Stream):
    """The page's stream, one for all cameras. A `picture` message is followed by that many `bytes` of JPEG."""

    media_type = "application/octet-stream"

    def __init__(self, everyone: set[Stream], hello: Callable[[], Message]) -> None:
        super().__init__(everyone, hello, Filter(types=frozenset({"event", "vitals"})))
        self.pictures: dict[str, bytes] = {}
        """Each camera's newest, until it is sent."""

    def show(self, camera: str, record: bytes) -> None:
        self.pictures[camera] = record
        self._woken.set()

    def _take(self) -> bytes:
        pictures, self.pictures = self.pictures, {}
        return b"".join((super()._take(), *pictures.values()))
