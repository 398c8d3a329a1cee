"""The detector for callers of DeepStack's and CodeProject.AI's HTTP interface."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Ge, Le
from starlette.requests import Request
from starlette.responses import Response

from sightd.core import limits
from sightd.core.errors import SourceError
from sightd.core.messages import Message
from sightd.core.secret import Secret
from sightd.plugins.context import BusyError, OutputContext
from sightd.plugins.outputs.common.detector.options import ServingOptions
from sightd.plugins.outputs.common.detector.service import DetectionService
from sightd.plugins.outputs.common.http.listener import Listener
from sightd.plugins.outputs.common.http.options import ListenOptions
from sightd.plugins.outputs.deepstack.handler import DeepstackHandler
from sightd.plugins.outputs.deepstack.routes import make_app, refuse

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
        self.check_exposure(self.api_key, "api_key")

    @property
    def known_labels(self) -> list[tuple[int, str]]:
        """Frigate compares in lower case, and itself makes a car of a truck, which other callers keep apart."""
        known = [(class_id, label.lower()) for class_id, label in self.label_map.items()]
        if self.labelmap is None:
            known += [(class_id, "truck") for class_id, label in known if label == "car"]
        return known


class DeepstackOutput:
    Options: ClassVar[type] = DeepstackOptions
    wants_context: ClassVar[bool] = True
    serves_detector: ClassVar[bool] = True
    context: OutputContext

    def __init__(self, options: DeepstackOptions) -> None:
        self._options = options
        self._listener = Listener(
            "deepstack",
            options,
            make_app(self._answer),
            refuse=self._refuse,
            most_connections=MAX_CONNECTIONS,
            most_body_bytes=MAX_BODY_BYTES,
        )

    def __str__(self) -> str:
        return str(self._listener)

    @property
    def lost(self) -> int:
        return self._desk.lost

    def open(self) -> None:
        # Pillow would log its remarks on callers' pictures. Threads decode them, so no narrower filter is safe.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        options = self._options
        self._desk = DetectionService("deepstack", options, self.context.daemon)
        self._vision = DeepstackHandler(self._desk, options.api_key, options.max_detections)
        self._listener.open()

    async def start(self, hello: Callable[[], Message]) -> None:
        await self._listener.started()

    def publish(self, message: Message) -> None:
        """The callers have their own cameras."""

    async def close(self) -> None:
        await self._listener.close()

    def _refuse(self, status: int, reason: str) -> Response:
        """Frigate takes a refusal for an empty scene, so the log must tell of a wrong name or path."""
        self._desk.note_failure((BusyError if status == 503 else SourceError)(f"{reason} ({status})"))
        return refuse(status, reason)

    async def _answer(self, request: Request) -> Response:
        return await self._vision.answer(request)
