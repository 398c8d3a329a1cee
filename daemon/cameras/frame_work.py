"""Takes one frame through its camera's pipeline, with the engine for its detector."""

import contextlib
import time
from collections.abc import Awaitable, Callable

from sightd.core.records import DetectionResult, FrameFormat, Size
from sightd.daemon.cameras.camera import Lane
from sightd.daemon.cameras.messages import Captured
from sightd.daemon.inference.scheduler import Scheduler
from sightd.models.cards.card import ModelCard
from sightd.plugins.pipeline.runner import Look, Outcome

Infer = Callable[[ModelCard, int, FrameFormat, Look], Awaitable[DetectionResult]]


async def analyse(
    lane: Lane, frame: Captured, network: Size | None, infer: Infer, scheduler: Scheduler
) -> Outcome | None:
    """None if the engine stalled on it for so long that it is no news."""
    findings = None
    with contextlib.closing(lane.analysis.steps(frame, lane.number_of(frame), network)) as steps:
        while True:
            try:
                look = steps.send(findings)
            except StopIteration as stop:
                outcome: Outcome = stop.value
                return outcome
            if look.crop and not scheduler.has_time_to_spare:
                findings = None
                continue
            started = time.monotonic()
            findings = await infer(lane.card, frame.slot, frame.format, look)
            if not scheduler.settle(lane, frame, time.monotonic() - started):
                return None
