"""What each address answers. Those under /page/ serve the page alone, and are no public interface."""

import asyncio
import contextlib
import json
from collections.abc import Callable, Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable

from prometheus_client import CollectorRegistry, generate_latest
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sightd.core.errors import SightdError, excerpt, suggest
from sightd.core.messages import Message, to_json
from sightd.plugins.context import CameraStats, Stats
from sightd.plugins.outputs.common.filter import Filter
from sightd.plugins.outputs.web.changes import log_change
from sightd.plugins.outputs.web.metrics import CONTENT_TYPE, Metrics
from sightd.plugins.outputs.web.settings import SettingsRoutes
from sightd.plugins.outputs.web.state import WebState
from sightd.plugins.outputs.web.streams import EventStream, Viewer

MAX_STREAMS = 32
PICTURE_SECONDS = 10.0
_LOADING = "the model is loading"
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class Routes:
    def __init__(self, state: WebState) -> None:
        self._state, self._daemon = state, state.context.daemon
        self.files = dict(_files_in(files(__package__) / "page"))
        self.table = [
            Route("/", self._file),
            Route("/healthz", self._health),
            Route("/metrics", self._metrics),
            Route("/messages", self._messages),
            Route("/picture.jpg", self._picture),
            Route("/sign-out", self._sign_out, methods=["POST"]),
            Route("/page/session", self._session),
            *state.media.routes,
            Route("/page/live", self._live),
            *SettingsRoutes(self._daemon).table,
            Route("/page/{name:path}", self._file),
        ]

    async def _file(self, request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in self.files:
            raise HTTPException(404)
        return Response(self.files[name], media_type=_MEDIA_TYPES.get(name.rpartition(".")[2]))

    async def _health(self, request: Request) -> Response:
        stats = self._daemon.stats()
        engine, cameras = stats.engine_problem if self._state.hello else _LOADING, stats.cameras
        outputs, state = {name: output.problem for name, output in stats.outputs.items()}, stats.state_problem
        if (name := request.query_params.get("camera")) is not None:
            cameras, outputs, state = {name: _camera(stats, name)}, {}, None
        problems = {name: camera.problem for name, camera in cameras.items()}
        is_healthy = not any((engine, state, *problems.values(), *outputs.values()))
        reasons = {"engine": engine, "cameras": problems, "outputs": outputs, "state": state}
        return _json({"healthy": is_healthy, **reasons}, 200 if is_healthy else 503)

    async def _metrics(self, _: Request) -> Response:
        state = self._state
        hello = state.hello() if state.hello else None
        metrics = Metrics(self._daemon.stats(), hello, state.event_counts, len(state.viewers()), state.pictures.encoded)
        (registry := CollectorRegistry()).register(metrics)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE)

    async def _messages(self, request: Request) -> Response:
        hello = self._admit_stream()
        try:
            wanted = _filter_from(request.query_params).checked_against(hello())
        except SightdError as error:
            raise HTTPException(400, str(error)) from None
        return EventStream(self._state.streams, hello, wanted, self._state.sessions.id_of(request))

    async def _picture(self, request: Request) -> Response:
        if (name := request.query_params.get("camera")) is None:
            raise HTTPException(400, "name a camera, as in picture.jpg?camera=door")
        camera = _camera(self._daemon.stats(), name)
        if camera.problem or camera.state == "ended" or not camera.detecting:
            why = camera.problem or ("it has ended" if camera.detecting else "its detection is switched off")
            raise HTTPException(503, f"this camera gives no pictures: {why}")
        try:
            async with asyncio.timeout(PICTURE_SECONDS):
                return Response(await self._state.pictures.latest(name), media_type="image/jpeg")
        except TimeoutError:
            raise HTTPException(503, f"this camera gave no picture in {PICTURE_SECONDS:g} s") from None

    async def _session(self, request: Request) -> Response:
        sessions = self._state.sessions
        return _json({"signed_in": sessions.is_signed_in(request), "is_viewing_open": sessions.is_viewing_open})

    async def _sign_out(self, request: Request) -> Response:
        sessions, response = self._state.sessions, _json({})
        if session := sessions.id_of(request):
            sessions.sign_out(request, response)
            for stream in self._state.streams:
                if stream.session == session:
                    stream.finish()
            log_change(request, "signed out")
        return response

    async def _live(self, request: Request) -> Response:
        session, only = self._state.sessions.id_of(request), request.query_params.get("only")
        viewer = Viewer(self._state.streams, self._admit_stream(), session, only)
        if only and "explain" in request.query_params:
            viewer.within = self._daemon.explaining(only)
        return viewer

    def _admit_stream(self) -> Callable[[], Message]:
        if self._state.hello is None:
            raise HTTPException(503, _LOADING)
        if len(self._state.streams) >= MAX_STREAMS:
            raise HTTPException(503, f"there are already {MAX_STREAMS} pages and message streams")
        return self._state.hello


def _files_in(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    for child in folder.iterdir():
        if child.is_dir():
            yield from _files_in(child, f"{prefix}{child.name}/")
        else:
            yield prefix + child.name, child.read_bytes()


def _json(content: Message, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")


def _camera(stats: Stats, name: str) -> CameraStats:
    if name not in stats.cameras:
        raise HTTPException(404, f"there is no camera {excerpt(name)}; {suggest(name[:100], list(stats.cameras))}")
    return stats.cameras[name]


def _filter_from(query: QueryParams) -> Filter:
    """A key is repeated for several names, since a name may hold a comma."""
    written: dict[str, object] = {key: query.getlist(key) for key in query if key != "token"}
    if "min_score" in query:
        # What is no number stays a list, which the filter refuses.
        with contextlib.suppress(ValueError):
            written["min_score"] = float(query["min_score"])
    return Filter.parse(json.dumps(written).encode())
