"""Builds a camera's pipeline, and runs it in the supervisor."""

import logging
import time
from collections import Counter
from functools import partial

from sightd.config.schema import Camera, EngineSettings
from sightd.core.log import is_worth_logging
from sightd.core.messages import Message
from sightd.core.records import Size
from sightd.daemon.cameras.messages import Captured
from sightd.daemon.ipc.shared_memory import SlotMaps
from sightd.models.cards.card import ModelCard
from sightd.plugins.pipeline.runner import Continuity, FaultHandler, Pipeline, Steps
from sightd.plugins.pipeline.serialize import place_fields
from sightd.plugins.registry import STAGES

log = logging.getLogger(__name__)


def make_pipeline(camera: Camera, continuity: Continuity, on_fault: FaultHandler) -> Pipeline:
    makers = [(stage.name, partial(STAGES.load(stage.name), stage.options)) for stage in camera.stages]
    return Pipeline(camera.rules, makers, continuity, on_fault)


def network_size(card: ModelCard, engine: EngineSettings, picture: Size) -> Size | None:
    """Under `fit`, before it is rounded up to whole cells."""
    if card.head == "classifier":
        return None
    if engine.size != "fit":
        return engine.size or card.size
    width, height = (max(1, side * max(card.size) // max(picture)) for side in picture)
    return width, height


class Analysis:
    """A stage that raises is left out of that frame, and the camera goes on."""

    def __init__(self, camera: Camera, continuity: Continuity) -> None:
        self._camera = camera
        self._faults: Counter[str] = Counter()
        self._slot_maps = SlotMaps()
        self._pipeline = make_pipeline(camera, continuity, self._note_fault)

    @property
    def hello_fields(self) -> Message:
        events = self._pipeline.continuity.events.still_open()
        return place_fields(self._camera.rules) | ({"events": events} if events else {})

    def suits(self, camera: Camera) -> bool:
        return (camera.rules, camera.stages) == (self._camera.rules, self._camera.stages)

    def steps(self, captured: Captured, number: int, network: Size | None) -> Steps:
        frame = self._slot_maps.frame(captured.slot, captured.format)
        return self._pipeline.steps(frame, number, captured.monotonic_time, captured.wall_time, network)

    def interrupt(self, reason: str) -> list[Message]:
        # Each map holds a descriptor, which must not wait for the collector.
        self._slot_maps = SlotMaps()
        return self._pipeline.interrupt(reason, time.time())

    def _note_fault(self, stage: str, cause: Exception) -> None:
        self._faults[stage] += 1
        if is_worth_logging(count := self._faults[stage]):
            problem = f'{self._camera.name}: "{stage}" has failed {count:,} time(s): {STAGES.explain(cause)}'
            log.error("%s", problem, exc_info=cause if count == 1 else None)
