"""Keeps the inference worker running, and feeds it the frames that the scheduler picks."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from sightd.core.errors import SightdError
from sightd.core.records import Findings
from sightd.daemon.camera import CameraFeed
from sightd.daemon.process import Worker, WorkerCrashedError, WorkerLostError, spawn
from sightd.daemon.protocol import Analyse, Captured, Failed, InferenceJob, Loaded
from sightd.daemon.scheduler import Scheduler
from sightd.daemon.setup import Setup

log = logging.getLogger(__name__)

# Nobody knows yet how slow this board is, and a new input size must be compiled.
_FIRST_FRAME_SECONDS = 120.0
_LEAST_FRAME_SECONDS = 10.0
_SLOWEST_FACTOR = 10
_MOST_FAILURES_IN_A_ROW = 5

Publish = Callable[[CameraFeed, Captured, Findings], None]


class Engine:
    def __init__(self, setup: Setup, slots: Sequence[int], scheduler: Scheduler, publish: Publish) -> None:
        self.backend: str | None = None
        self.loaded = asyncio.Event()
        """Clear while there is no worker with a model."""
        self._setup, self._slots, self._scheduler, self._publish = setup, slots, scheduler, publish
        self._failures = 0

    async def run(self) -> None:
        """Ends only by raising `SightdError`."""
        settings = self._setup.config.engine
        while True:
            try:
                async with spawn("sightd.daemon.inference_worker", self._slots, settings.threads) as worker:
                    try:
                        await self._load(worker)
                        await self._analyse(worker)
                    finally:
                        self.loaded.clear()
            except WorkerCrashedError as cause:
                if self.backend is None:
                    raise SightdError(f"the model did not load on the backend {settings.backend}: {cause}") from None
                problem, advice = f"the inference worker stopped ({cause})", ""
            except WorkerLostError as cause:
                problem, advice = f"the inference worker stopped ({cause})", "; is there enough memory for the model?"
            self._failures += 1
            if self._failures >= _MOST_FAILURES_IN_A_ROW:
                raise SightdError(f"{problem}, {self._failures} times in a row{advice}")
            log.error("%s; starting another", problem)

    async def _load(self, worker: Worker) -> None:
        worker.send(InferenceJob(self._setup.card, self._setup.config.engine))
        # No deadline here, as it may be downloading. Under systemd, the start timeout and the watchdog apply.
        match await worker.receive(None):
            case Loaded(backend):
                self.backend = backend
                self.loaded.set()
            case Failed(error):
                raise self._setup.blame_model(error)

    async def _analyse(self, worker: Worker) -> None:
        slowest: dict[tuple[int, int], float] = {}
        while True:
            feed, frame = await self._scheduler.next_frame()
            size, settings, error = frame.format.upright_size, feed.camera.settings, None
            known = size in slowest
            deadline = max(_LEAST_FRAME_SECONDS, _SLOWEST_FACTOR * slowest[size]) if known else _FIRST_FRAME_SECONDS
            started = time.monotonic()
            try:
                worker.send(Analyse(frame.slot, frame.format, settings.threshold, settings.labels))
                match await worker.receive(deadline):
                    case Findings() as findings:
                        self._publish(feed, frame, findings)
                    case Failed() as failed:
                        error = failed.error
            except TimeoutError:
                raise WorkerLostError(f"no result for {deadline:.0f} s") from None
            finally:
                feed.release(frame, error)
            slowest[size] = max(slowest.get(size, 0.0), time.monotonic() - started)
            self._failures = 0
