"""Keeps one camera's worker running: starts it, answers it, and replaces it when it fails or is stuck."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable
from functools import partial

from sightd.core.backoff import Backoff
from sightd.core.clips import Clip
from sightd.core.errors import SightdError, SourceError
from sightd.daemon.cameras.camera import CameraRuntime
from sightd.daemon.cameras.clips.messages import ClipProblem, Still
from sightd.daemon.cameras.detection import detect
from sightd.daemon.cameras.messages import Analysed, CameraJob, Detect, Ended, Online, Pictures, Progress, Silent
from sightd.daemon.ipc.messages import WorkerLostError
from sightd.daemon.ipc.process import Worker, spawn
from sightd.daemon.ipc.shared_memory import Slot
from sightd.daemon.tasks import first_of
from sightd.plugins.registry import SOURCES

WORKER_MODULE = "sightd.daemon.cameras.worker"
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.5, 10.0
# A worker that lasted this long was not failing in a loop.
_STEADY_SECONDS = 5.0
_START_SECONDS = 60.0
_CHECKS_PER_TIMEOUT = 5
_LOUD_ATTEMPTS = 3
# How a worker ends when somebody kills it, which says nothing about its camera.
_KILLED = (signal.strsignal(signal.SIGKILL), signal.strsignal(signal.SIGTERM), "exit status 0")


async def keep_running(camera: CameraRuntime, may_open: asyncio.Event) -> None:
    """Returns when the source has ended, or has failed and was to play only once.

    The first worker starts at once, to load its code while the model loads, but opens nothing until `may_open`.
    """
    memory, source = camera.services.memory, camera.config.source
    is_endless = getattr(source.options, "loop", False) or getattr(source.options, "watch", False)
    plays_once = SOURCES.load(source.name).pace != "camera" and not is_endless
    backoff, failures = Backoff(_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS), 0
    with memory.slot() as progress_slot, memory.slot() as picture_slot, camera.counts.shared(memory, progress_slot):
        while True:
            started, was_killed = time.monotonic(), False
            try:
                await _run_worker(camera, may_open, progress_slot, picture_slot, quiet=failures >= _LOUD_ATTEMPTS)
                camera.set_state("ended")
                return
            except SightdError as error:
                reason = str(error)
            except WorkerLostError as cause:
                reason, was_killed = describe_loss(cause), str(cause) in _KILLED
            was_online = camera.state == "online"
            camera.set_state("offline", reason)
            if plays_once:
                return
            failures = 1 if was_online else failures + 1
            camera.counts.restarts += 1
            if was_killed or (was_online and time.monotonic() - started > _STEADY_SECONDS):
                backoff.reset()
            await asyncio.sleep(backoff.next_pause())


def describe_loss(cause: WorkerLostError) -> str:
    return f"the camera worker stopped ({cause})"


async def _run_worker(
    camera: CameraRuntime, may_open: asyncio.Event, progress_slot: Slot, picture_slot: Slot, *, quiet: bool
) -> None:
    descriptor = camera.services.memory.descriptor
    async with spawn(WORKER_MODULE, [descriptor], blas_threads=1) as worker:
        await may_open.wait()
        job = CameraJob(camera.worker_settings(), descriptor, progress_slot, picture_slot, camera.next_track_id, quiet)
        camera.worker = worker
        try:
            await supervise(worker, job, camera.counts.progress, partial(_answer, camera, worker, picture_slot))
        finally:
            camera.worker = None
            camera.clips.publish(ClipProblem(None))


async def _answer(camera: CameraRuntime, worker: Worker, picture_slot: Slot, message: object) -> None:
    match message:
        case Online():
            camera.set_state("online")
        case Detect():
            worker.send(await detect(camera, message, picture_slot))
        case Analysed():
            worker.send(camera.publish(message))
        case Pictures():
            camera.publish_pictures(message)
        case Silent():
            camera.end_unseen_events()
        case Clip() | Still() | ClipProblem():
            camera.clips.publish(message)


async def supervise(
    worker: Worker, job: CameraJob, progress: Progress, handle: Callable[[object], Awaitable[None]]
) -> None:
    """Returns when the source has ended. Raises `SightdError` or `WorkerLostError` when it fails."""

    async def receive() -> None:
        while not isinstance(message := await worker.receive(None), Ended):
            await handle(message)

    progress.source_timeout, progress.source_deadline = _START_SECONDS, time.monotonic() + _START_SECONDS
    progress.stage_deadline = 0
    worker.send(job)
    await first_of(receive(), _enforce_deadlines(worker, progress, job.settings.camera.settings.timeout))


async def _enforce_deadlines(worker: Worker, progress: Progress, timeout: float) -> None:
    running_at = time.monotonic()
    while True:
        now, source_deadline = time.monotonic(), progress.source_deadline
        if 0 < progress.stage_deadline < now:
            stage = progress.stage.decode(errors="replace")
            raise SourceError(f'the stage "{stage}" was stuck for {progress.stage_timeout:g} s')
        if 0 < source_deadline < now:
            raise SourceError(f"no frame for {progress.source_timeout:g} s")
        # This also covers a worker that is still starting, and a file, which has no frame deadline.
        if not worker.is_suspended:
            running_at = now
        elif now - running_at > timeout:
            raise WorkerLostError(f"suspended for {timeout:g} s")
        pause = min(timeout / _CHECKS_PER_TIMEOUT, 1.0)
        await asyncio.sleep(min(pause, source_deadline - now) if source_deadline else pause)
