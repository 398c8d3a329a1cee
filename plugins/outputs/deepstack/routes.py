"""The routes of DeepStack and CodeProject.AI that recorders call."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

Handler = Callable[[Request], Awaitable[Response]]


def make_routes(detect: Handler) -> list[Route]:
    release = version("sightd")
    statuses = {
        "ping": _success(),
        "version": _success(message=release),
        "updateavailable": _success(message="sightd does not look for updates", updateAvailable=False),
    }
    return [
        Route("/v1/vision/detection", detect, methods=["POST"]),
        # Empty, since Blue Iris would send each picture once more for each name on it.
        Route("/v1/vision/custom/list", _success(models=[]), methods=["GET", "POST"]),
        # Viseron asks for a custom model by default, so any name stands for the one model.
        Route("/v1/vision/custom/{name}", detect, methods=["POST"]),
        Route("/", _success(message=f"sightd {release}")),
        *(Route(f"/v1/status/{name}", handler) for name, handler in statuses.items()),
        *(Route(f"/v1/server/status/{name}", handler) for name, handler in statuses.items()),
    ]


def _success(**fields: object) -> Handler:
    async def answer(_: Request) -> Response:
        return JSONResponse({"success": True, **fields})

    return answer
