"""What each address answers. Those under /page/ serve the page alone, and are no public interface."""

import asyncio
import json
from collections.abc import Callable
from importlib.resources import files

from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sightd.core.errors import SightdError, excerpt, suggest
from sightd.core.messages import Message, to_json
from sightd.plugins.context import CameraStats, Stats
from sightd.plugins.outputs.common.filter import Filter
from sightd.plugins.outputs.web import metrics
from sightd.plugins.outputs.web.access import Access
from sightd.plugins.outputs.web.options import WebOptions
from sightd.plugins.outputs.web.state import WebState
from sightd.plugins.outputs.web.streams import Stream, Viewer

MAX_STREAMS = 32
PICTURE_SECONDS = 10.0
_LOADING = "the model is loading"
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class Routes:
    def __init__(self, watch: WebState) -> None:
        self._watch = watch
        self._files = {it.name: it.read_bytes() for it in (files(__package__) / "page").iterdir()}

    def application(self, options: WebOptions) -> Starlette:
        routes = [
            Route("/", self._file),
            Route("/healthz", self._health),
            Route("/metrics", self._metrics),
            Route("/messages", self._messages),
            Route("/picture.jpg", self._picture),
            Route("/page/live", self._live),
            Route("/page/events", self._events),
            Route("/page/events/{id}.jpg", self._event_picture),
            Route("/page/{name}", self._file),
        ]
        access = Middleware(Access, options, self._files["sign-in.html"].decode())
        application = Starlette(routes=routes, middleware=[access])
        # Such a redirect would lead out of a proxy's prefix.
        application.router.redirect_slashes = False
        return application

    async def _file(self, request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in self._files:
            raise HTTPException(404)
        return Response(self._files[name], media_type=_MEDIA_TYPES.get(name.rpartition(".")[2]))

    async def _health(self, request: Request) -> Response:
        vitals = self._watch.host.stats()
        engine, cameras = vitals.engine_problem if self._watch.hello else _LOADING, vitals.cameras
        if (name := request.query_params.get("camera")) is not None:
            cameras = {name: _camera(vitals, name)}
        problems = {name: it.problem for name, it in cameras.items()}
        is_healthy = not engine and not any(problems.values())
        return _json({"healthy": is_healthy, "engine": engine, "cameras": problems}, 200 if is_healthy else 503)

    async def _metrics(self, _: Request) -> Response:
        return Response(await self._watch.encoder.answer(self._watch.scrape().text), media_type=metrics.CONTENT_TYPE)

    async def _messages(self, request: Request) -> Response:
        hello = self._admit_stream()
        try:
            wanted = _filter_from(request.query_params)
            wanted.check_names(hello())
        except SightdError as error:
            raise HTTPException(400, str(error)) from None
        return Stream(self._watch.streams, hello, wanted)

    async def _picture(self, request: Request) -> Response:
        if (name := request.query_params.get("camera")) is None:
            raise HTTPException(400, "name a camera, as in picture.jpg?camera=door")
        camera = _camera(self._watch.host.stats(), name)
        if camera.problem or camera.state == "ended" or not camera.detecting:
            why = camera.problem or ("it has ended" if camera.detecting else "its detection is switched off")
            raise HTTPException(503, f"this camera gives no pictures: {why}")
        try:
            async with asyncio.timeout(PICTURE_SECONDS):
                return Response(await self._watch.pictures.latest(name), media_type="image/jpeg")
        except TimeoutError:
            raise HTTPException(503, f"this camera gave no picture in {PICTURE_SECONDS:g} s") from None

    async def _live(self, _: Request) -> Response:
        return Viewer(self._watch.streams, self._admit_stream())

    async def _events(self, _: Request) -> Response:
        return _json({"events": await self._watch.recent.events()})

    async def _event_picture(self, request: Request) -> Response:
        jpeg = await self._watch.recent.picture(request.path_params["id"], is_large="large" in request.query_params)
        if jpeg is None:
            raise HTTPException(404, "no picture of this event is kept")
        return Response(jpeg, media_type="image/jpeg")

    def _admit_stream(self) -> Callable[[], Message]:
        if self._watch.hello is None:
            raise HTTPException(503, _LOADING)
        if len(self._watch.streams) >= MAX_STREAMS:
            raise HTTPException(503, f"there are already {MAX_STREAMS} pages and message streams")
        return self._watch.hello


def _json(content: Message, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")


def _camera(vitals: Stats, name: str) -> CameraStats:
    if name not in vitals.cameras:
        raise HTTPException(404, f"there is no camera {excerpt(name)}; {suggest(name[:100], list(vitals.cameras))}")
    return vitals.cameras[name]


def _filter_from(query: QueryParams) -> Filter:
    """A key is repeated for several names, since a name may hold a comma."""
    written: dict[str, object] = {key: query.getlist(key) for key in query if key != "token"}
    if "min_score" in query:
        try:
            written["min_score"] = float(query["min_score"])
        except ValueError:
            written["min_score"] = query["min_score"]
    return Filter.parse(json.dumps(written).encode())
