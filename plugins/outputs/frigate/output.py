"""The detector for Frigate's `type: zmq`."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from sightd.core.errors import SightdError, SourceError
from sightd.core.messages import Message
from sightd.plugins.context import BusyError, OutputContext
from sightd.plugins.outputs.common.detector.options import ServingOptions
from sightd.plugins.outputs.common.detector.service import DetectionService
from sightd.plugins.outputs.frigate.endpoint import TcpEndpoint, parse_endpoint
from sightd.plugins.outputs.frigate.router import Router
from sightd.plugins.outputs.frigate.tensor import PixelFormat, frame_of, needs_conversion, view_tensor

_ROWS, _COLUMNS = 20, 6
# Frigate reads no further than the first row with less.
_THRESHOLD = 0.4
_MAX_HEADER_BYTES = 4096
# Also while the model loads: a detector whose first handshake fails never tries again.
_READY = {"model_available": True, "model_loaded": True}
_NO_UPLOADS = {"model_saved": False, "model_loaded": False, "error": "sightd runs the model of its own configuration"}


@dataclass(frozen=True, eq=False)
class FrigateOptions(ServingOptions):
    endpoint: str = "tcp://127.0.0.1:5555"
    allow_unauthenticated: bool = False
    input_pixel_format: PixelFormat = "rgb"

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            endpoint = parse_endpoint(self.endpoint)
        except SightdError as error:
            raise ValueError(f"endpoint: {error}") from None
        if isinstance(endpoint, TcpEndpoint) and not (endpoint.address.is_loopback or self.allow_unauthenticated):
            raise ValueError(
                f"endpoint: other machines can reach {endpoint.address}, and Frigate's protocol has no key; "
                'if you trust that network, add "allow_unauthenticated: true"'
            )

    @property
    def writes_to(self) -> Path | None:
        endpoint = parse_endpoint(self.endpoint)
        return None if isinstance(endpoint, TcpEndpoint) else endpoint.path

    def written_folders(self) -> list[Path]:
        return [self.writes_to.parent] if self.writes_to else []

    @property
    def listens_on(self) -> tuple[IPv4Address | IPv6Address, int] | None:
        endpoint = parse_endpoint(self.endpoint)
        return (endpoint.address, endpoint.port) if isinstance(endpoint, TcpEndpoint) else None


class FrigateOutput:
    Options: ClassVar[type] = FrigateOptions
    wants_context = serves_detector = True
    context: OutputContext

    def __init__(self, options: FrigateOptions) -> None:
        self._options, self._endpoint = options, parse_endpoint(options.endpoint)
        self._router = Router(self._endpoint, self._respond, self._refuse)

    def __str__(self) -> str:
        return str(self._endpoint)

    def open(self) -> None:
        self._service = DetectionService("frigate", self._options, self.context)
        self._router.open()

    async def start(self, hello: Callable[[], Message]) -> None:
        """It has served since `open`."""

    def publish(self, message: Message) -> None:
        """Frigate has its own cameras."""

    async def close(self) -> None:
        await self._router.close()

    async def _respond(self, parts: Sequence[memoryview]) -> list[bytes]:
        try:
            header = _read_header(parts)
            if header.get("model_request"):
                return [json.dumps(_READY).encode()]
            if header.get("model_data"):
                return [json.dumps(_NO_UPLOADS).encode()]
            if len(parts) != 2:
                raise SourceError(f"a picture comes as a header and a tensor, not as {len(parts)} part(s)")
            return [await self._detect(header, parts[1])]
        except SightdError as error:
            return self._refuse(error)

    def _refuse(self, error: SightdError) -> list[bytes]:
        self._service.report_failure(str(error), is_busy=isinstance(error, BusyError))
        # Frigate trusts this shape, and any other could end its process.
        described = {"shape": [_ROWS, _COLUMNS], "dtype": "float32", "error": str(error)}
        return [json.dumps(described).encode(), np.zeros((_ROWS, _COLUMNS), np.float32).tobytes()]

    async def _detect(self, header: dict[str, Any], data: memoryview) -> bytes:
        tensor, pixels = view_tensor(header, data), self._options.input_pixel_format
        with self._service.slot():
            is_slow = needs_conversion(tensor, pixels)
            frame = await asyncio.to_thread(frame_of, tensor, pixels) if is_slow else frame_of(tensor, pixels)
            detections = await self._service.detect(frame, _THRESHOLD, _ROWS)
        rows, (width, height) = np.zeros((_ROWS, _COLUMNS), np.float32), frame.format.upright_size
        for row, found in zip(rows, detections, strict=False):
            left, top, right, bottom = found.box
            row[:] = found.class_id, found.score, top / height, left / width, bottom / height, right / width
        return rows.tobytes()


def _read_header(parts: Sequence[memoryview]) -> dict[str, Any]:
    try:
        header = json.loads(bytes(parts[0])) if parts and len(parts[0]) <= _MAX_HEADER_BYTES else None
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict):
        raise SourceError(f"the first part is not a JSON object of up to {_MAX_HEADER_BYTES:,} bytes")
    return header
