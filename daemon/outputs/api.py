"""The daemon as an output's `context.daemon` shows it."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sightd.core.messages import Message
from sightd.core.records import DetectionResult, Frame
from sightd.core.rules import CameraRules
from sightd.daemon.cameras.camera import CameraRuntime
from sightd.daemon.cameras.manager import CameraManager
from sightd.daemon.inference.client import InferenceClient
from sightd.daemon.inference.requests import Requests
from sightd.daemon.metrics.status import Status
from sightd.daemon.outputs.manager import OutputManager
from sightd.plugins.context import BusyError, CameraStats, ModelInfo, RequestOutcome, SettingsApi, Stats

_TURNS_OF_SLACK = 3


@dataclass(frozen=True)
class SupervisorApi:
    cameras: CameraManager
    outputs: OutputManager
    requests: Requests
    status: Status
    engine: Callable[[], InferenceClient]
    is_stopping: Callable[[], bool]
    settings: SettingsApi

    @property
    def model(self) -> ModelInfo:
        resolved = self.engine().resolved
        card, size = resolved.card, resolved.config.engine.size
        letterboxes = card.preprocessing.resize.startswith("letterbox")
        return ModelInfo(card.name, card.labels, size if isinstance(size, tuple) else card.size, letterboxes)

    async def detect(self, frame: Frame, threshold: float, *, max_wait: float) -> DetectionResult:
        engine = self.engine()
        if not engine.loaded.is_set() or (card := engine.resolved.card) not in engine.cards:
            raise BusyError("the detector is busy: the model is loading")
        if self.is_stopping():
            raise BusyError("the detector is stopping")
        return await self.requests.detect(frame, threshold, max_wait, card, engine.input_of(card))

    def count_request(self, outcome: RequestOutcome) -> None:
        self.requests.outcomes[outcome] += 1

    def set_detection(self, camera: str, *, on: bool) -> None:
        # Not at once: the caller may be in `publish`, and the other outputs must get that message first.
        if found := self.cameras.find(camera):
            asyncio.get_running_loop().call_soon(partial(found.switch, on=on))

    @property
    def armed(self) -> bool:
        return self.outputs.arming.is_armed

    def set_armed(self, armed: bool) -> None:
        self.outputs.arming.switch(armed)

    def explaining(self, camera: str) -> contextlib.AbstractContextManager[None]:
        return found.explaining() if (found := self.cameras.find(camera)) else contextlib.nullcontext()

    def mark(self, event: str) -> Message:
        return self.cameras.mark(event)

    def unmark(self, event: str) -> Message:
        return self.cameras.unmark(event)

    def marks(self) -> list[Message]:
        return self.cameras.marks()

    def camera_rules(self, name: str) -> CameraRules | None:
        return camera.config.rules if (camera := self.cameras.find(name)) else None

    def stats(self) -> Stats:
        engine, cameras = self.engine(), self.cameras.running
        shares = self.requests.share, *(camera.share for camera in cameras)
        round_seconds = sum(share.duration.seconds for share in shares)
        return Stats(
            engine_problem=engine.problem(round_seconds),
            engine_restarts=engine.restarts,
            overloaded=self.status.is_overloaded,
            cameras={camera.name: _camera_stats(camera, round_seconds) for camera in cameras},
            requests=self.requests.outcomes,
            request_latency=self.requests.latency,
            outputs=self.outputs.stats(),
            state_problem=self.outputs.store.problem,
            reload_problem=self.status.reload_problem,
        )

    def options_of(self, output: str) -> Any | None:
        configured = self.engine().resolved.config.outputs
        return next((plugin.options for plugin in configured if plugin.name == output), None)


def _camera_stats(camera: CameraRuntime, round_seconds: float) -> CameraStats:
    """`round_seconds` is how long the engine takes for one frame of each camera."""
    counts, progress = camera.counts, camera.counts.progress
    return CameraStats(
        state=camera.state,
        detecting=camera.detecting,
        problem=_camera_problem(camera, round_seconds),
        fps=counts.meter.fps,
        analysed=counts.analysed,
        skipped=counts.skipped,
        crops=counts.crops,
        dropped={
            "overtaken": progress.overtaken,
            "too_old": counts.too_old + progress.late,
            "damaged": progress.damaged,
        },
        restarts=counts.restarts + progress.reconnects,
        inference=camera.share.histogram,
        latency=counts.latency,
    )


def _camera_problem(camera: CameraRuntime, round_seconds: float) -> str | None:
    if camera.state in ("connecting", "offline"):
        return camera.reason or "it has not given a frame yet"
    settings, counts = camera.config.settings, camera.counts
    silence = time.monotonic() - max(counts.quiet_since, counts.progress.waiting_time)
    turn = (1 / settings.fps if settings.fps else 0.0) + round_seconds / min(1.0, settings.priority)
    if camera.state == "online" and camera.detecting and silence > settings.timeout + _TURNS_OF_SLACK * turn:
        return f"no result for {silence:.0f} s"
    return None
