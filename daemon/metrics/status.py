"""Says how the daemon is doing: to subscribers, to systemd and in the log."""

import asyncio
import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict

from sightd.core.errors import printable
from sightd.core.messages import Message, describe_problems, message
from sightd.core.throttle import Throttle
from sightd.daemon.cameras.camera import CameraRuntime
from sightd.daemon.cameras.manager import CameraManager
from sightd.daemon.inference.client import InferenceClient
from sightd.daemon.metrics import rates
from sightd.daemon.outputs.manager import OutputManager
from sightd.daemon.systemd import notify
from sightd.models.cards.card import ModelCard
from sightd.plugins.pipeline.serialize import place_fields

log = logging.getLogger(__name__)

_SAMPLES_PER_NOTIFICATION = 3
_CAMERAS_IN_LINE = 8
# systemd ignores a notification of more than 4096 bytes, and with it the READY=1 that it may hold.
_MAX_LINE = 1000


class Status:
    def __init__(self, cameras: CameraManager, outputs: OutputManager, engine: Callable[[], InferenceClient]) -> None:
        self.reload_problem: str | None = None
        self._cameras, self._outputs, self._engine = cameras, outputs, engine
        self._warnings = Throttle(every=3600)
        self._has_warned = False

    @property
    def is_overloaded(self) -> bool:
        return any(camera.counts.meter.is_behind for camera in self._cameras.running)

    def hello_fields(self, main: ModelCard) -> Message:
        """A camera's model, labels and backend are given where they are not those of `main`."""
        shared = self._describe(main)
        cameras = {
            camera.name: _status_fields(camera)
            | {key: value for key, value in self._describe(camera.card).items() if value != shared[key]}
            | place_fields(camera.config.rules)
            | ({"events": events} if (events := camera.events.still_open()) else {})
            for camera in self._cameras.running
        }
        return {**shared, **self._flags(), "cameras": cameras}

    def health_fields(self) -> Message:
        outputs = {name: asdict(stats) for name, stats in self._outputs.stats().items()}
        return {"outputs": outputs, "state_problem": self._outputs.store.problem}

    def notify(self, *before: str) -> None:
        cameras, engine = self._cameras.running, self._engine()
        models = (f"{card.name} on {engine.backend_of(card)}" for card in engine.resolved.cards)
        states = Counter(camera.state for camera in cameras)
        parts = (
            self.reload_problem and f"the reload failed, so the old configuration runs: {self.reload_problem[:400]}",
            *(problem[:200] for problem in describe_problems(self.health_fields())[:3]),
            not self._outputs.arming.is_armed and "disarmed",
            self.is_overloaded and "the board cannot keep up",
            ", ".join(models) if engine.loaded.is_set() else "the inference worker is being replaced",
            f"cameras: {', '.join(f'{count} {state}' for state, count in states.items()) or 'none'}",
            _rates(cameras, _CAMERAS_IN_LINE),
        )
        line = " ".join(printable("; ".join(part for part in parts if part), " ").split())
        notify(*before, f"STATUS={line[:_MAX_LINE]}")

    async def keep_reporting(self, publish: Callable[[Message], None]) -> None:
        for count in itertools.count(1):
            await asyncio.sleep(rates.SAMPLE_SECONDS)
            was_overloaded, cameras = self.is_overloaded, self._cameras.running
            for camera in cameras:
                camera.counts.sample(is_online=camera.state == "online", is_stills=camera.is_stills)
            statuses = {camera.name: _status_fields(camera) for camera in cameras}
            fields = {**self._flags(), "cameras": statuses, **self.health_fields()}
            publish(message("status", time=round(time.time(), 3), **fields))
            self._log_load()
            if self.is_overloaded != was_overloaded or count % _SAMPLES_PER_NOTIFICATION == 0:
                self.notify()

    def _flags(self) -> Message:
        return {"overloaded": self.is_overloaded, "armed": self._outputs.arming.is_armed}

    def _describe(self, card: ModelCard) -> Message:
        return {"model": card.name, "backend": self._engine().backend_of(card), "labels": card.labels}

    def _log_load(self) -> None:
        cameras = self._cameras.running
        if self._has_warned and not self.is_overloaded:
            self._has_warned = False
            log.info("the board keeps up again")
        elif self.is_overloaded and not self._has_warned and self._warnings.allow():
            self._has_warned = True
            advice = "lower fps, choose a smaller model or size, or give a camera a higher priority"
            log.warning("the board cannot keep up: %s; %s", _rates(cameras, len(cameras)), advice)


def _status_fields(camera: CameraRuntime) -> Message:
    counts = camera.counts
    return camera.state_fields | {
        "fps": counts.meter.fps,
        "wanted_fps": camera.config.settings.fps,
        "analysed": counts.analysed,
        "skipped": counts.skipped,
        "dropped": counts.dropped,
        "damaged": counts.progress.damaged,
    }


def _rates(cameras: Sequence[CameraRuntime], limit: int) -> str:
    """Cameras that fall behind come first."""
    online = sorted(
        (camera for camera in cameras if camera.state == "online"), key=lambda camera: not camera.counts.meter.is_behind
    )
    shown = ", ".join(map(_rate, online[:limit]))
    return shown + (f" and {len(online) - limit} more" if len(online) > limit else "")


def _rate(camera: CameraRuntime) -> str:
    meter = camera.counts.meter
    return f"{camera.name} {meter.fps:g}{f' of {meter.wanted_fps:g}' if meter.wanted_fps else ''} fps"
