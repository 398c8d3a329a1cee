"""Shares the engine's time between cameras and other programs, by start-time fair queueing."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from sightd.core.errors import SightdError
from sightd.core.histogram import Histogram
from sightd.core.records import DetectionResult, Frame, FrameFormat
from sightd.daemon.ipc.shared_memory import Slot
from sightd.daemon.metrics.rates import RollingMedian
from sightd.imaging.network_input import Region
from sightd.models.cards.card import ModelCard

_RETURN_SECONDS = 0.1
"""How long a camera may take from one result to its next job, and still count as having waited all along."""
_LATENESS_REMEMBERED_SECONDS = 2.0
_MAX_FRAMES_CHARGED = 4
"""A part of a frame that takes longer than so many whole ones has stalled, which is not its camera's fault."""


class Share:
    """One camera's use of the engine, or that of all other programs together."""

    def __init__(self, priority: float = 1.0) -> None:
        self.priority = priority
        self.virtual_time = 0.0
        """The engine time that it has had, divided by its priority."""
        self.duration = RollingMedian()
        """Of a whole frame."""
        self.closer_duration = RollingMedian()
        self.histogram = Histogram()
        self.expected_until, self.late_at = 0.0, -math.inf

    @property
    def step(self) -> float:
        """What a whole frame is charged. It is the median, so that a stall costs no share."""
        return self.duration.seconds / self.priority


@dataclass(eq=False)
class Job:
    share: Share
    card: ModelCard
    picture: Slot | Frame
    format: FrameFormat
    region: Region
    threshold: float
    labels: tuple[str, ...] | None = None
    explain_at: float | None = None
    answer: asyncio.Future[DetectionResult | None] = field(default_factory=asyncio.Future)
    has_expired: bool = False
    returns: bool = False
    """Whether its share is likely to send another job as soon as this one is answered."""
    is_whole: bool = True
    """Windows and closer looks each take another time, so they are charged what they took."""
    is_closer_look: bool = False

    def finish(self, outcome: DetectionResult | SightdError, seconds: float) -> None:
        share = self.share
        if self.is_whole:
            share.virtual_time += share.step
            share.duration.add(seconds)
        else:
            share.virtual_time += min(seconds / share.priority, _MAX_FRAMES_CHARGED * share.step)
        if self.is_closer_look:
            share.closer_duration.add(seconds)
        share.histogram.add(seconds)
        if self.answer.done():
            return
        if isinstance(outcome, SightdError):
            self.answer.set_exception(outcome)
        else:
            self.answer.set_result(outcome)


class Scheduler:
    """Of the waiting jobs, the one whose share has had least of the engine for its priority goes next.

    A camera has one job at a time, so it is absent while it tracks and resizes. Were the engine always given to
    whoever waits just then, cameras would take turns whatever their priorities. So a camera that is about to return
    keeps its credit, and the engine waits for it once it is a whole job behind.
    """

    def __init__(self) -> None:
        self.waiting: list[Job] = []
        self._expected: set[Share] = set()
        self._changed = asyncio.Event()
        self._clock = 0.0

    async def run(self, job: Job, max_wait: float | None) -> DetectionResult | None:
        """Returns None if its turn did not come in `max_wait` seconds, or if the worker was lost with it."""
        share = job.share
        # An idle share saves nothing up, or it would hold the engine when it returns.
        if time.monotonic() > share.expected_until and not any(other.share is share for other in self.waiting):
            share.virtual_time = max(share.virtual_time, self._clock)
        self.expect(share, is_coming=False)
        self.waiting.append(job)
        timer = None if max_wait is None else asyncio.get_running_loop().call_later(max_wait, self._expire, job)
        try:
            return await job.answer
        finally:
            if timer:
                timer.cancel()
            self._withdraw(job)

    def expect(self, share: Share, *, is_coming: bool) -> None:
        """Says whether a share's next job is on its way."""
        now = time.monotonic()
        if 0 < share.expected_until < now:
            share.late_at = now
        share.expected_until = now + _RETURN_SECONDS if is_coming else 0.0
        self._expected.discard(share)
        # A camera with a slow stage would keep the engine waiting at every frame.
        if is_coming and now - share.late_at > _LATENESS_REMEMBERED_SECONDS:
            self._expected.add(share)
        self._changed.set()

    def withdraw_all(self, share: Share) -> None:
        for job in [job for job in self.waiting if job.share is share]:
            self._withdraw(job)

    def take(self) -> Job | None:
        now = time.monotonic()
        self._expected = {share for share in self._expected if share.expected_until > now}
        # A caller that gave up leaves the queue only at the loop's next turn.
        self.waiting = [job for job in self.waiting if not job.answer.done()]
        if (job := min(self.waiting, key=lambda job: job.share.virtual_time, default=None)) is None:
            return None
        if any(0 < share.step <= job.share.virtual_time - share.virtual_time for share in self._expected):
            return None
        self.waiting.remove(job)
        self._clock = max(self._clock, job.share.virtual_time)
        return job

    @contextlib.contextmanager
    def running(self, job: Job) -> Iterator[None]:
        """However the block ends, the job's caller does not wait on."""
        try:
            yield
        finally:
            if not job.answer.done():
                job.answer.set_result(None)
            if job.returns:
                self.expect(job.share, is_coming=True)

    async def wait(self, seconds: float) -> None:
        """Returns when `take` may have a job, or after that long."""
        if self.waiting:
            seconds = min([seconds, *(share.expected_until - time.monotonic() for share in self._expected)])
        self._changed.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()

    def _expire(self, job: Job) -> None:
        job.has_expired = job in self.waiting
        self._withdraw(job)

    def _withdraw(self, job: Job) -> None:
        if job in self.waiting:
            self.waiting.remove(job)
            if not job.answer.done():
                job.answer.set_result(None)
