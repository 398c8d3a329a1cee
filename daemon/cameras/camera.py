"""One camera, as the scheduler and the outputs see it."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from sightd.config.schema import Camera, CameraSettings
from sightd.core.histogram import Histogram
from sightd.core.messages import Message
from sightd.daemon.cameras.analysis import Analysis
from sightd.daemon.cameras.capture import CameraFeed
from sightd.daemon.cameras.messages import Captured
from sightd.daemon.metrics.rates import RateMeter, RollingMedian
from sightd.models.cards.card import ModelCard
from sightd.plugins.pipeline.runner import Continuity, Outcome
from sightd.plugins.registry import SOURCES

log = logging.getLogger(__name__)


class Lane:
    def __init__(
        self,
        camera: Camera,
        card: ModelCard,
        first_frame: int,
        continuity: Continuity,
        on_state: Callable[["Lane"], None],
        on_frame: Callable[[], None],
    ) -> None:
        self.name, self.card = camera.name, card
        self._on_state, self._on_frame = on_state, on_frame
        self.feed = CameraFeed(camera, lambda _: self._note_state(), self._note_frame)
        self.detecting = True
        self.continuity, self.analysis = continuity, Analysis(camera, continuity)
        self.is_stills = SOURCES.load(camera.source.name).pace == "stills"
        self.meter = RateMeter(camera.settings.fps)
        self.analysed = 0
        self.skipped = 0
        """Those of `analysed` that needed no inference."""
        self.crops = 0
        self.too_old = 0
        self.inference, self.latency = Histogram(), Histogram()
        self.quiet_since = time.monotonic()
        """Its last result, or when it came to owe one."""
        self.engine_time = 0.0
        """What it has had of the engine, divided by its priority."""
        self.next_frame = self._first_frame = first_frame
        self._late = 0
        self._duration = RollingMedian()

    @property
    def settings(self) -> CameraSettings:
        return self.feed.camera.settings

    @property
    def is_waiting(self) -> bool:
        """For the engine."""
        return self.detecting and self.feed.newest is not None

    @property
    def cost(self) -> float:
        """The seconds that an inference usually takes."""
        return self._duration.seconds

    @property
    def dropped(self) -> int:
        return self.feed.overtaken + self.too_old

    @property
    def state(self) -> Message:
        return {**self.feed.status, **({} if self.detecting else {"detecting": False})}

    @property
    def status(self) -> Message:
        return {
            **self.state,
            "fps": self.meter.fps,
            "wanted_fps": self.settings.fps,
            "analysed": self.analysed,
            "skipped": self.skipped,
            "dropped": self.dropped,
            "damaged": self.feed.damaged,
        }

    def note_duration(self, seconds: float) -> None:
        self._duration.add(seconds)
        self.inference.add(seconds)

    def number_of(self, frame: Captured) -> int:
        """It goes on from those of the lane that this one replaced."""
        return self._first_frame + frame.index

    def count_analysed(self, frame: Captured, outcome: Outcome) -> float:
        """The frame's age."""
        self.analysed += 1
        self.skipped += outcome.scene.skipped
        self.crops += len(outcome.crops)
        self.next_frame, self.quiet_since = self.number_of(frame) + 1, time.monotonic()
        self.latency.add(age := self.quiet_since - frame.monotonic_time)
        self._late += age * (self.settings.fps or 0) > 1
        return age

    def switch(self, *, on: bool) -> None:
        """Between two frames only."""
        if on != self.detecting:
            self.detecting = on
            log.info("%s: detection is switched %s", self.name, "on" if on else "off")
            self._note_state()
            self._note_frame()

    def measure(self, now: float) -> None:
        if self.feed.state == "online":
            self.meter.sample(now, self.analysed, self._losses())
        else:
            self.meter.reset()

    def can_become(self, camera: Camera) -> bool:
        """Whether the camera worker has no use for any setting that differs."""
        return _as_captured(camera) == _as_captured(self.feed.camera)

    def become(self, camera: Camera, card: ModelCard, *, is_new_engine: bool) -> list[Message]:
        """The ends of the events that the change cuts short. What one model found must not stand for another."""
        ends = []
        if card != self.card:
            self._duration = RollingMedian()
        if is_new_engine or card != self.card or not self.analysis.suits(camera):
            ends, self.analysis = self.analysis.interrupt("reloaded"), Analysis(camera, self.continuity)
        self.feed.camera, self.card = camera, card
        return ends

    def _note_state(self) -> None:
        self.quiet_since = time.monotonic()
        self._on_state(self)

    def _note_frame(self) -> None:
        if self.detecting:
            self._on_frame()
        elif self.feed.newest and not self.is_stills:
            self.feed.release(self.feed.take())

    def _losses(self) -> int:
        """Stills are never dropped, but each that is late holds up the next."""
        if self.is_stills:
            return self._late
        # Without `fps` a camera asks for what the engine can do, so only a frame that grew old is a loss.
        return self.dropped if self.settings.fps else self.too_old


def _as_captured(camera: Camera) -> Camera:
    settings = replace(camera.settings, threshold=0, labels=None, priority=1, model=None, max_age=None)
    return replace(camera.for_capture(), settings=settings)
