"""Says how the daemon is doing: to subscribers, to systemd and in the log."""

import asyncio
import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence

from sightd.core.errors import printable
from sightd.core.messages import Message, message
from sightd.daemon.cameras.camera import Lane
from sightd.daemon.inference.client import InferenceClient
from sightd.daemon.inference.scheduler import Scheduler
from sightd.daemon.metrics import rates
from sightd.daemon.systemd import notify
from sightd.models.cards.card import ModelCard

log = logging.getLogger(__name__)

_SAMPLES_PER_NOTIFICATION = 3
_SECONDS_BETWEEN_WARNINGS = 3600.0
_CAMERAS_IN_LINE = 8
# systemd ignores a notification of more than 4096 bytes, and with it the READY=1 that it may hold.
_MAX_LINE = 1000


class Status:
    def __init__(self, scheduler: Scheduler, engine: Callable[[], InferenceClient]) -> None:
        self.reload_problem: str | None = None
        self._scheduler, self._engine = scheduler, engine
        self._last_warning = -math.inf
        self._has_warned = False

    @property
    def is_overloaded(self) -> bool:
        return any(lane.meter.is_behind for lane in self._scheduler.lanes)

    def hello_fields(self, main: ModelCard) -> Message:
        """A camera's model, labels and backend are given where they are not those of `main`."""
        shared = self._describe(main)
        cameras = {
            lane.name: lane.status
            | {key: it for key, it in self._describe(lane.card).items() if it != shared[key]}
            | lane.analysis.hello_fields
            for lane in self._scheduler.lanes
        }
        return {**shared, "overloaded": self.is_overloaded, "cameras": cameras}

    def models(self) -> str:
        engine = self._engine()
        return ", ".join(f"{card.name} on {engine.backend_of(card)}" for card in engine.cards)

    def notify(self, *before: str) -> None:
        lanes = self._scheduler.lanes
        states = Counter(lane.feed.state for lane in lanes)
        parts = (
            self.reload_problem and f"the reload failed, so the old configuration runs: {self.reload_problem[:400]}",
            self.is_overloaded and "the board cannot keep up",
            self.models() if self._engine().loaded.is_set() else "the inference worker is being replaced",
            f"cameras: {', '.join(f'{count} {state}' for state, count in states.items()) or 'none'}",
            _rates(lanes, _CAMERAS_IN_LINE),
        )
        line = " ".join(printable("; ".join(part for part in parts if part), " ").split())
        notify(*before, f"STATUS={line[:_MAX_LINE]}")

    async def keep_reporting(self, publish: Callable[[Message], None]) -> None:
        for count in itertools.count(1):
            await asyncio.sleep(rates.SAMPLE_SECONDS)
            was_overloaded, lanes = self.is_overloaded, self._scheduler.lanes
            for lane in lanes:
                lane.measure(time.monotonic())
            cameras = {lane.name: lane.status for lane in lanes}
            publish(message("status", time=round(time.time(), 3), overloaded=self.is_overloaded, cameras=cameras))
            self._log_load()
            if self.is_overloaded != was_overloaded or count % _SAMPLES_PER_NOTIFICATION == 0:
                self.notify()

    def _describe(self, card: ModelCard) -> Message:
        return {"model": card.name, "backend": self._engine().backend_of(card), "labels": card.labels}

    def _log_load(self) -> None:
        lanes, now = self._scheduler.lanes, time.monotonic()
        if self._has_warned and not self.is_overloaded:
            self._has_warned = False
            log.info("the board keeps up again")
        elif self.is_overloaded and not self._has_warned and now - self._last_warning > _SECONDS_BETWEEN_WARNINGS:
            self._has_warned, self._last_warning = True, now
            advice = "lower fps, choose a smaller model or size, or give a camera a higher priority"
            log.warning("the board cannot keep up: %s; %s", _rates(lanes, len(lanes)), advice)


def _rates(lanes: Sequence[Lane], most: int) -> str:
    """Those that fall behind come first."""
    online = sorted((it for it in lanes if it.feed.state == "online"), key=lambda it: not it.meter.is_behind)
    rates = [
        f"{lane.name} {lane.meter.fps:g}{f' of {lane.settings.fps:g}' if lane.settings.fps else ''} fps"
        for lane in online[:most]
    ]
    return ", ".join(rates) + (f" and {len(online) - most} more" if len(online) > most else "")
