"""What the routes that change something have in common. `Guard` has checked the sign-in before any of them runs."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from sightd.core.errors import SightdError, printable
from sightd.core.messages import Message

log = logging.getLogger(__name__)

T = TypeVar("T")
Change = Callable[[Message], Awaitable[str]]
"""Takes the request's JSON object, and returns what it did, as in "kept the event 12". It may raise `SightdError`."""


def change_route(path: str, change: Change) -> Route:
    """For `change` in the page's changes.js. The path's parameters are added to the object."""

    async def make(request: Request, fields: Message) -> Response:
        try:
            log_change(request, await change(fields))
        except SightdError as error:
            raise HTTPException(400, str(error)) from None
        return JSONResponse({})

    async def endpoint(request: Request) -> Response:
        try:
            fields = json.loads(await request.body()) | request.path_params
        except (ValueError, TypeError, RecursionError):
            raise HTTPException(400, "a change is a JSON object") from None
        # A client that leaves cancels its request, and must not leave a change half made or unlogged.
        return await asyncio.shield(make(request, fields))

    return Route(path, endpoint, methods=["POST"])


def field_of(fields: Message, key: str, kind: type[T]) -> T:
    if not isinstance(value := fields.get(key), kind):
        raise SightdError(f'the change needs "{key}", as a {kind.__name__}')
    return value


def log_change(request: Request, done: str) -> None:
    log.info("the page at %s %s", request.client.host if request.client else "?", printable(done, " "))
