"""The daemon as its built-in outputs see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, get_args

from sightd.core.records import DetectionResult, Frame
from sightd.core.rules import CameraRules
from sightd.daemon.cameras.manager import CameraManager
from sightd.daemon.inference.client import InferenceClient
from sightd.daemon.inference.scheduler import Scheduler
from sightd.daemon.metrics.health import camera_vitals
from sightd.daemon.metrics.status import Status
from sightd.plugins.context import BusyError, ModelInfo, RequestOutcome, Stats


@dataclass(frozen=True)
class SupervisorApi:
    scheduler: Scheduler
    roster: CameraManager
    status: Status
    engine: Callable[[], InferenceClient]
    losses: Callable[[], dict[str, int]]
    is_stopping: Callable[[], bool]
    _outcomes: dict[str, int] = field(default_factory=lambda: dict.fromkeys(get_args(RequestOutcome), 0))

    @property
    def model(self) -> ModelInfo:
        setup = self.engine().setup
        card, size = setup.card, setup.config.engine.size
        letterboxes = card.preprocessing.resize != "stretch"
        return ModelInfo(card.name, card.labels, size if isinstance(size, tuple) else card.size, letterboxes)

    async def detect(self, frame: Frame, threshold: float, *, max_wait: float) -> DetectionResult:
        engine, requests = self.engine(), self.scheduler.requests
        if not engine.loaded.is_set() or engine.setup.card not in engine.cards:
            raise BusyError("the detector is busy: the model is loading")
        if self.is_stopping():
            raise BusyError("the detector is stopping")
        return await requests.ask(frame, threshold, max_wait, share=self.scheduler.share_for_requests)

    def count_request(self, outcome: RequestOutcome) -> None:
        self._outcomes[outcome] += 1

    def set_detection(self, camera: str, *, on: bool) -> None:
        self.roster.switch(camera, on=on)

    def camera_rules(self, name: str) -> CameraRules | None:
        return next((lane.feed.camera.rules for lane in self.scheduler.lanes if lane.name == name), None)

    def vitals(self) -> Stats:
        engine, lanes, requests = self.engine(), self.scheduler.lanes, self.scheduler.requests
        round_seconds = sum(lane.cost for lane in lanes) + requests.duration.seconds
        return Stats(
            engine_problem=engine.problem(round_seconds),
            engine_restarts=engine.restarts,
            overloaded=self.status.is_overloaded,
            cameras={lane.name: camera_vitals(lane, round_seconds) for lane in lanes},
            requests=self._outcomes,
            request_latency=requests.latency,
            lost=self.losses(),
        )

    def options_of(self, output: str) -> Any | None:
        return next((it.options for it in self.engine().setup.config.outputs if it.name == output), None)
