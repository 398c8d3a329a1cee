"""ASGI middleware that limits requests' bodies, and cancels a request whose client has left."""

import asyncio
from collections import deque

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sightd.plugins.context import BusyError
from sightd.plugins.outputs.common.held_bytes import HeldBytes

BODY_SECONDS = 10.0
_PIECE_BYTES = 32 << 10


class BodyLimits:
    """The application is called only once the whole body is in memory."""

    def __init__(self, app: ASGIApp, max_bytes: int) -> None:
        self._app, self._max_bytes = app, max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, chunks, held = Request(scope, receive), deque[bytes](), HeldBytes()
        self._check_size(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    self._check_size(held.size + len(chunk))
                    held.add(len(chunk))
                    chunks.extend(chunk[at : at + _PIECE_BYTES] for at in range(0, len(chunk) or 1, _PIECE_BYTES))
        except BusyError as error:
            raise HTTPException(503, str(error)) from None
        except TimeoutError:
            reason = f"the request took more than {BODY_SECONDS:g} s to arrive"
            raise HTTPException(408, reason, {"connection": "close"}) from None
        else:
            await self._answer(scope, chunks, receive, send)
        finally:
            held.release()
            # An exception's traceback may keep this frame until the collector runs.
            chunks.clear()

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise HTTPException(413, f"the body is larger than {self._max_bytes} bytes")

    async def _answer(self, scope: Scope, chunks: deque[bytes], receive: Receive, send: Send) -> None:
        async def replay() -> Message:
            # Parsing a large form must not hold up the event loop. After the body, there is nothing more to receive.
            await (asyncio.sleep(0) if chunks else asyncio.Event().wait())
            return {"type": "http.request", "body": chunks.popleft(), "more_body": bool(chunks)}

        async def wait_for_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        answer = asyncio.ensure_future(self._app(scope, replay, send))
        disconnect = asyncio.create_task(wait_for_disconnect())
        try:
            await asyncio.wait((answer, disconnect), return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                answer.result()
        finally:
            answer.cancel()
            disconnect.cancel()
