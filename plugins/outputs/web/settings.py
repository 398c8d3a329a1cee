"""The routes behind the page's switches and its editor."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from sightd.core.errors import SightdError, excerpt
from sightd.core.messages import Message, to_json
from sightd.plugins.context import DaemonApi
from sightd.plugins.outputs.web.changes import change_route, field_of


class SettingsRoutes:
    def __init__(self, daemon: DaemonApi) -> None:
        self._daemon = daemon
        self.table = [
            Route("/page/settings", self._describe),
            Route("/page/settings.yaml", self._export),
            change_route("/page/settings", self._edit),
            change_route("/page/detection", self._switch_detection),
            change_route("/page/armed", self._switch_armed),
        ]

    async def _describe(self, _: Request) -> Response:
        try:
            return Response(to_json(self._daemon.settings.describe()), media_type="application/json")
        except SightdError as error:
            raise HTTPException(404, str(error)) from None

    async def _export(self, _: Request) -> Response:
        return PlainTextResponse(self._daemon.settings.export())

    async def _edit(self, fields: Message) -> str:
        return await self._daemon.settings.edit(field_of(fields, "camera", str), field_of(fields, "edits", list))

    async def _switch_detection(self, fields: Message) -> str:
        camera, on = field_of(fields, "camera", str), field_of(fields, "on", bool)
        if camera not in self._daemon.stats().cameras:
            raise SightdError(f"there is no camera {excerpt(camera)}")
        self._daemon.set_detection(camera, on=on)
        return f"switched the detection of {camera} {'on' if on else 'off'}"

    async def _switch_armed(self, fields: Message) -> str:
        self._daemon.set_armed(on := field_of(fields, "on", bool))
        return "armed sightd" if on else "disarmed sightd"
