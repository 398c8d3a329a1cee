"""The routes of DeepStack and CodeProject.AI that recorders call. Every answer is JSON, or Frigate would restart."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

Handler = Callable[[Request], Awaitable[Response]]


def refuse(status: int, reason: str) -> Response:
    return JSONResponse({"success": False, "error": reason, "duration": 0}, status)


def make_app(detect: Handler) -> Starlette:
    release = version("sightd")
    statuses: dict[str, dict[str, Any]] = {
        "ping": {},
        "version": {"message": release},
        "updateavailable": {"message": "sightd does not look for updates", "updateAvailable": False},
    }
    routes = [
        Route("/v1/vision/detection", detect, methods=["POST"]),
        # Empty, since Blue Iris would send each picture once more for each name on it.
        Route("/v1/vision/custom/list", _saying(models=[]), methods=["GET", "POST"]),
        # Viseron asks for a custom model by default, so any name stands for the one model.
        Route("/v1/vision/custom/{name}", detect, methods=["POST"]),
        Route("/", _saying(message=f"sightd {release}")),
        *(
            Route(f"{prefix}/{name}", _saying(**fields))
            for prefix in ("/v1/status", "/v1/server/status")
            for name, fields in statuses.items()
        ),
    ]
    app = Starlette(routes=routes)
    # A redirect has no JSON in it.
    app.router.redirect_slashes = False
    return app


def _saying(**fields: Any) -> Handler:
    async def answer(_: Request) -> Response:
        return JSONResponse({"success": True, **fields})

    return answer
