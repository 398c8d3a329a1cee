"""Answers `/v1/vision/detection`."""

import asyncio
import contextlib
import hmac
import time
from collections.abc import Coroutine
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from sightd.core.errors import SightdError, SourceError
from sightd.core.records import Detection
from sightd.core.secret import Secret
from sightd.plugins.context import BusyError, ModelInfo
from sightd.plugins.outputs.common.detector.service import DetectionService
from sightd.plugins.outputs.deepstack.form import read_confidence, read_form
from sightd.plugins.outputs.deepstack.posted_picture import PostedPicture, decode_picture
from sightd.plugins.outputs.deepstack.routes import refuse

MAX_HELD_BYTES = 64_000_000
MAX_DECODED_AT_ONCE = 2


class WrongKeyError(SightdError):
    pass


_STATUSES = ((WrongKeyError, 401), (BusyError, 503), (SourceError, 400))


class DeepstackHandler:
    def __init__(self, desk: DetectionService, key: Secret | None, most_detections: int) -> None:
        self._desk, self._key, self._most_detections = desk, key, most_detections
        self._held_bytes = 0
        self._decoders = asyncio.Semaphore(MAX_DECODED_AT_ONCE)

    async def answer(self, request: Request) -> Response:
        try:
            with contextlib.ExitStack() as held:
                body = await self._receive(request, held)
                with self._desk.place():
                    return JSONResponse(await self._detect(request, body))
        except SightdError as error:
            self._desk.note_failure(error)
            return refuse(next((status for kind, status in _STATUSES if isinstance(error, kind)), 500), str(error))

    async def _receive(self, request: Request, held: contextlib.ExitStack) -> bytearray:
        """Counted as it arrives, so that a slow caller holds no more than it has sent."""
        body = bytearray()

        def release() -> None:
            self._held_bytes -= len(body)

        held.callback(release)
        async for chunk in request.stream():
            if self._held_bytes + len(chunk) > MAX_HELD_BYTES:
                raise BusyError(f"the detector is busy: {self._held_bytes:,} bytes of pictures are waiting already")
            self._held_bytes += len(chunk)
            body += chunk
        return body

    async def _detect(self, request: Request, body: bytearray) -> dict[str, Any]:
        started, content_type = time.monotonic(), request.headers.get("content-type", "")
        try:
            async with asyncio.timeout(self._desk.max_wait):
                await self._decoders.acquire()
        except TimeoutError:
            raise BusyError("the detector is busy: other pictures are being decoded") from None
        try:
            picture, threshold = await asyncio.to_thread(self._read, content_type, body, self._desk.model)
        finally:
            self._decoders.release()
        decoded = time.monotonic()
        detections = await _while_wanted(request, self._desk.detect(picture.frame, threshold, self._most_detections))
        predictions = [
            {"label": found.label, "confidence": found.score}
            | dict(zip(("x_min", "y_min", "x_max", "y_max"), picture.posted_box(found.box), strict=True))
            for found in detections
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

    def _read(self, content_type: str, body: bytearray, model: ModelInfo) -> tuple[PostedPicture, float]:
        form = read_form(content_type, bytes(body))
        if self._key and not hmac.compare_digest(form.get("api_key", b""), self._key.reveal().encode()):
            raise WrongKeyError("the api_key is missing or wrong")
        threshold = read_confidence(form.get("min_confidence", b""))
        if not form.get("image"):
            raise SourceError('the form has no file "image"')
        return decode_picture(form["image"], model.size, letterbox=model.letterboxes), threshold


async def _while_wanted(request: Request, work: Coroutine[None, None, list[Detection]]) -> list[Detection]:
    """A caller that has timed out must not hold up its next picture with this one."""

    async def await_leaving() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, leaving = asyncio.create_task(work), asyncio.create_task(await_leaving())
    try:
        await asyncio.wait((working, leaving), return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
