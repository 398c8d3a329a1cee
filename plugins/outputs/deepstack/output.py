"""The detector for callers of DeepStack's and CodeProject.AI's HTTP interface."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from annotated_types import Ge, Le
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from sightd.core import limits
from sightd.core.errors import SightdError, SourceError
from sightd.core.messages import Message
from sightd.core.secret import Secret
from sightd.plugins.context import BusyError, OutputContext
from sightd.plugins.outputs.common.detector.options import ServingOptions
from sightd.plugins.outputs.common.detector.service import DetectionService
from sightd.plugins.outputs.common.http.guesses import GuessLimit
from sightd.plugins.outputs.common.http.options import ListenOptions
from sightd.plugins.outputs.common.http.server import HttpServer
from sightd.plugins.outputs.deepstack.decoder import Decoder
from sightd.plugins.outputs.deepstack.form import read_confidence, read_form
from sightd.plugins.outputs.deepstack.routes import make_routes

MAX_CONNECTIONS = 64
MAX_BODY_BYTES = 20_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class DeepstackOptions(ServingOptions, ListenOptions):
    port: int = 5000
    api_key: Secret | None = None
    # One more would end Frigate's detector process.
    max_detections: Annotated[int, Ge(1), Le(limits.MAX_DETECTIONS)] = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        self.validate(self.api_key, "api_key")

    @property
    def known_labels(self) -> list[tuple[int, str]]:
        """Frigate compares in lower case, and itself makes a car of a truck, which other callers keep apart."""
        known = [(class_id, label.lower()) for class_id, label in self.label_map.items()]
        if self.labelmap is None:
            known += [(class_id, "truck") for class_id, label in known if label == "car"]
        return known


class DeepstackOutput:
    Options: ClassVar[type] = DeepstackOptions
    wants_context = serves_detector = True
    context: OutputContext

    def __init__(self, options: DeepstackOptions) -> None:
        self._options = options
        self._decoder, self._guesses = Decoder(), GuessLimit("deepstack", "api_key")
        routes = make_routes(self._answer)
        self._server = HttpServer("deepstack", options, routes, self._error_response, MAX_CONNECTIONS, MAX_BODY_BYTES)

    def __str__(self) -> str:
        return self._options.url

    def open(self) -> None:
        self._service = DetectionService("deepstack", self._options, self.context)
        self._server.open()
        self._decoder.open()

    async def start(self, hello: Callable[[], Message]) -> None:
        """It has served since `open`."""

    def publish(self, message: Message) -> None:
        """The callers have their own cameras."""

    async def close(self) -> None:
        try:
            await self._server.close()
        finally:
            self._decoder.close()

    def _error_response(self, status: int, reason: str) -> Response:
        """Frigate restarts on an answer that is not JSON, and takes this one for an empty scene."""
        self._service.report_failure(f"{reason} ({status})", is_busy=status == 503)
        return JSONResponse({"success": False, "error": reason, "duration": 0}, status)

    async def _answer(self, request: Request) -> Response:
        try:
            with self._service.slot():
                form, key = await read_form(request), self._options.api_key
                if key and not self._guesses.matches(request, form.get("api_key", b""), key.reveal().encode()):
                    return self._error_response(401, "the api_key is missing or wrong")
                return JSONResponse(await self._detect(form["image"], read_confidence(form.get("min_confidence", b""))))
        except SightdError as error:
            status = 503 if isinstance(error, BusyError) else 400 if isinstance(error, SourceError) else 500
            return self._error_response(status, str(error))

    async def _detect(self, image: bytes, threshold: float) -> dict[str, Any]:
        started, model = time.monotonic(), self.context.daemon.model
        picture = await self._decoder.decode(image, model.size, model.letterboxes, self._options.max_wait)
        decoded = time.monotonic()
        predictions = [
            {"label": found.label, "confidence": found.score}
            | dict(zip(("x_min", "y_min", "x_max", "y_max"), picture.posted_box(found.box), strict=True))
            for found in await self._service.detect(picture.frame, threshold, self._options.max_detections)
        ]
        inference_ms, total_ms = (round(1000 * (time.monotonic() - since)) for since in (decoded, started))
        return {
            "success": True,
            "predictions": predictions,
            "duration": total_ms,
            # CodeProject.AI's additions.
            "count": len(predictions),
            "message": f"{len(predictions)} object(s)",
            "inferenceMs": inference_ms,
            "processMs": total_ms,
            "analysisRoundTripMs": total_ms,
            "processedBy": "sightd",
            "moduleId": "sightd",
        }
