"""Takes a camera's pictures to the engine, unless they are too old."""

import asyncio
import math
import time

from sightd.core.records import DetectionResult
from sightd.daemon.cameras.camera import CameraRuntime
from sightd.daemon.cameras.messages import Declined, Detect
from sightd.daemon.inference.scheduler import Job
from sightd.daemon.ipc.shared_memory import Slot

COSTS_OF_SLACK = 2
_MIN_REFRESH_SECONDS = 0.25


async def detect(camera: CameraRuntime, ask: Detect, slot: Slot) -> DetectionResult | Declined:
    if ask.generation != camera.generation:
        return Declined.ASK_AGAIN
    is_closer_look = ask.purpose == "closer look"
    card = (is_closer_look and camera.closer_card) or camera.card
    job = Job(camera.share, card, slot, ask.format, ask.region, ask.threshold, ask.labels, returns=True)
    job.is_closer_look, job.is_whole = is_closer_look, not (is_closer_look or ask.region.windows)
    max_age = camera.config.settings.max_age or camera.services.default_max_age()
    deadline = math.inf if camera.is_stills else ask.captured_at + max_age
    if camera.explainers and not is_closer_look:
        job.explain_at = camera.config.rules.threshold
    if ask.purpose == "frame":
        return await _detect_in_frame(camera, job, deadline)
    # A second look gets spare time only, while a closer look takes its turn.
    if ask.purpose == "crop" and camera.services.scheduler.waiting:
        return Declined.TOO_LATE
    return await _detect_in_crop(camera, job, deadline)


async def _detect_in_frame(camera: CameraRuntime, job: Job, deadline: float) -> DetectionResult | Declined:
    scheduler, usual = camera.services.scheduler, job.share.duration.seconds
    if (time_left := deadline - time.monotonic()) > 0:
        # The wait is cut short now and then, so that the worker can offer a newer frame.
        max_wait = None if camera.is_stills else min(time_left, max(_MIN_REFRESH_SECONDS, usual / 2))
        if (result := await scheduler.run(job, max_wait)) is None:
            scheduler.expect(job.share, is_coming=True)
            return Declined.ASK_AGAIN
        # A result that the engine stalled on is no news.
        if time.monotonic() <= deadline + COSTS_OF_SLACK * (usual or job.share.duration.seconds):
            return result
    camera.counts.too_old += 1
    return Declined.TOO_LATE


async def _detect_in_crop(camera: CameraRuntime, job: Job, deadline: float) -> DetectionResult | Declined:
    """When its time is up, the frame is published without it."""
    scheduler, time_left = camera.services.scheduler, deadline - time.monotonic()
    if time_left <= 0:
        return Declined.TOO_LATE
    if camera.is_stills:
        return await scheduler.run(job, None) or Declined.TOO_LATE
    # A large model's look may take longer than `max_age`. Giving it up would not free the engine any sooner.
    usual = max(job.share.duration.seconds, job.is_closer_look * job.share.closer_duration.seconds)
    try:
        async with asyncio.timeout(time_left + COSTS_OF_SLACK * usual):
            return await scheduler.run(job, time_left) or Declined.TOO_LATE
    except TimeoutError:
        return Declined.TOO_LATE
