"""One camera, as the scheduler and the outputs see it."""

import statistics
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from sightd.config.schema import Camera, CameraSettings
from sightd.core.messages import Message
from sightd.daemon.camera import CameraFeed
from sightd.daemon.capture_protocol import Captured
from sightd.daemon.rates import RateMeter
from sightd.models.card import ModelCard
from sightd.plugins.registry import SOURCES

_DURATIONS_KEPT = 5


class Lane:
    def __init__(
        self,
        camera: Camera,
        card: ModelCard,
        first_frame: int,
        on_state: Callable[["Lane"], None],
        on_frame: Callable[[], None],
    ) -> None:
        self.name, self.card = camera.name, card
        self.feed = CameraFeed(camera, lambda _: on_state(self), on_frame)
        self.is_stills = SOURCES.load(camera.source.name).pace == "stills"
        self.meter = RateMeter(camera.settings.fps)
        self.analysed = 0
        self.too_old = 0
        self.engine_time = 0.0
        """What it has had of the engine, divided by its priority."""
        self.next_frame = self._first_frame = first_frame
        self._late = 0
        self._durations: deque[float] = deque(maxlen=_DURATIONS_KEPT)

    @property
    def settings(self) -> CameraSettings:
        return self.feed.camera.settings

    @property
    def cost(self) -> float:
        """The seconds that a frame usually takes: a median, so that one stall or one compilation does not count."""
        return statistics.median_low(self._durations) if self._durations else 0.0

    @property
    def dropped(self) -> int:
        return self.feed.overtaken + self.too_old

    @property
    def status(self) -> Message:
        return {
            **self.feed.status,
            "fps": self.meter.fps,
            "wanted_fps": self.settings.fps,
            "analysed": self.analysed,
            "dropped": self.dropped,
            "damaged": self.feed.damaged,
        }

    def note_duration(self, seconds: float) -> None:
        self._durations.append(seconds)

    def count_analysed(self, frame: Captured) -> int:
        """The frame's number, which goes on from those of the lane that this one replaced."""
        self.analysed += 1
        self._late += (time.monotonic() - frame.monotonic_time) * (self.settings.fps or 0) > 1
        self.next_frame = self._first_frame + frame.index + 1
        return self.next_frame - 1

    def measure(self, now: float) -> None:
        if self.feed.state == "online":
            self.meter.sample(now, self.analysed, self._losses())
        else:
            self.meter.reset()

    def can_become(self, camera: Camera) -> bool:
        """Whether the capture worker has no use for any setting that differs."""
        return _as_captured(camera) == _as_captured(self.feed.camera)

    def become(self, camera: Camera, card: ModelCard) -> None:
        if card != self.card:
            self._durations.clear()
        self.feed.camera, self.card = camera, card

    def _losses(self) -> int:
        """Stills are never dropped, but each that is late holds up the next."""
        if self.is_stills:
            return self._late
        # Without `fps` a camera asks for what the engine can do, so only a frame that grew old is a loss.
        return self.dropped if self.settings.fps else self.too_old


def _as_captured(camera: Camera) -> Camera:
    settings = replace(camera.settings, threshold=0, labels=None, priority=1, model=None, max_age=None)
    return replace(camera, settings=settings)
