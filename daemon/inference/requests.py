"""Other programs' pictures, which wait in a short queue and share the engine's time like one more camera."""

import time
from dataclasses import replace
from typing import get_args

from sightd.core import limits
from sightd.core.histogram import Histogram
from sightd.core.records import DetectionResult, Frame
from sightd.daemon.inference.scheduler import Job, Scheduler, Share
from sightd.imaging.network_input import InputSpec
from sightd.models.cards.card import ModelCard
from sightd.plugins.context import BusyError, RequestOutcome


class Requests:
    def __init__(self, scheduler: Scheduler) -> None:
        self.share = Share()
        self.latency = Histogram()
        self.outcomes: dict[str, int] = dict.fromkeys(get_args(RequestOutcome), 0)
        self._scheduler = scheduler

    async def detect(
        self, frame: Frame, threshold: float, max_wait: float, card: ModelCard, spec: InputSpec
    ) -> DetectionResult:
        started, waiting = time.monotonic(), self._scheduler.waiting
        ahead = sum(job.share is self.share for job in waiting)
        slowdown = 1 + sum(job.share.priority for job in waiting if job.share is not self.share)
        if ahead >= limits.MAX_REQUESTS or ahead * self.share.duration.seconds * slowdown > max_wait:
            raise BusyError(f"the detector is busy: {ahead} pictures are waiting already")
        # These pictures come in any shape, and under `size: fit` each shape would be compiled.
        frame, region = replace(spec, fit_step=None).select(frame)
        job = Job(self.share, card, frame, frame.format, region, threshold)
        if (result := await self._scheduler.run(job, max_wait)) is None:
            if job.has_expired:
                raise BusyError(f"the detector is busy: no turn came in {max_wait:g} s")
            raise BusyError("the detector is stopping, or is being replaced")
        self.latency.add(time.monotonic() - started)
        return result
