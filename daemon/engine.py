"""Keeps the inference worker running, and feeds it the frames that the scheduler picks."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence

from sightd.backends.registry import GPU_BACKEND
from sightd.core.errors import BackendError, DeviceError, SightdError
from sightd.core.records import Findings
from sightd.daemon.camera import CameraFeed
from sightd.daemon.capture_protocol import Captured
from sightd.daemon.gpu_watch import GpuWatch
from sightd.daemon.notify import notify
from sightd.daemon.process import Worker, WorkerCrashedError, WorkerLostError, spawn
from sightd.daemon.protocol import Analyse, Failed, Fetched, InferenceJob, Loaded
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
    def __init__(
        self, setup: Setup, slots: Sequence[int], scheduler: Scheduler, publish: Publish, on_backend: Callable[[], None]
    ) -> None:
        self.backend: str | None = None
        self.loaded = asyncio.Event()
        """Clear while there is no worker with a model."""
        self._setup, self._slots, self._scheduler, self._publish = setup, slots, scheduler, publish
        self._on_backend = on_backend
        self._gpu = GpuWatch(setup.config.engine)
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
            self._gpu.note_loss()

    async def _load(self, worker: Worker) -> None:
        worker.send(InferenceJob(self._setup.card, self._gpu.settings))
        # No deadline here, as it may be downloading. Under systemd, the start timeout and the watchdog apply.
        report = await worker.receive(None)
        if isinstance(report, Fetched):
            report = await self._await_compiling(worker)
        match report:
            case Loaded(backend):
                self._set_backend(backend)
                self.loaded.set()
            # It loaded before, so the configuration is not at fault. A GPU can vanish while it resets.
            case Failed(BackendError() as error) if self.backend == GPU_BACKEND:
                raise WorkerCrashedError(str(error))
            case Failed(error):
                raise self._setup.blame_model(error)

    async def _await_compiling(self, worker: Worker) -> object:
        self._gpu.note_compiling()
        if seconds := self._gpu.compiling_seconds:
            # This holds off the watchdog too. Twice as long, so that there is time to start a worker on the CPU.
            notify(f"EXTEND_TIMEOUT_USEC={round(2 * seconds * 1e6)}")
        try:
            return await worker.receive(seconds if self._gpu.may_leave else None)
        except TimeoutError:
            self._gpu.leave("loading took too long with it")
            raise WorkerLostError(f"the model did not load in {seconds:.0f} s") from None

    def _set_backend(self, backend: str) -> None:
        has_changed = self.backend not in (None, backend)
        self.backend = backend
        self._gpu.note_backend(backend)
        if has_changed:
            log.info("%s now runs on %s", self._setup.card.name, backend)
            self._on_backend()

    async def _analyse(self, worker: Worker) -> None:
        slowest: dict[tuple[int, int], float] = {}
        while True:
            feed, frame = await self._scheduler.next_frame()
            size, settings, error = frame.format.upright_size, feed.camera.settings, None
            deadline = _FIRST_FRAME_SECONDS
            if size in slowest:
                deadline = max(_LEAST_FRAME_SECONDS, _SLOWEST_FACTOR * slowest[size])
            elif self._gpu.settings.size == "fit":
                self._gpu.note_compiling()
                deadline = max(deadline, self._gpu.compiling_seconds)
            started = time.monotonic()
            try:
                worker.send(Analyse(frame.slot, frame.format, settings.threshold, settings.labels))
                while isinstance(report := await worker.receive(deadline), Loaded):
                    self._set_backend(report.backend)
                self._gpu.note_backend(self.backend)
                match report:
                    case Findings() as findings:
                        self._publish(feed, frame, findings)
                    # Not the camera's fault, and a context can stay dead for as long as its process lives.
                    case Failed(DeviceError() as fault):
                        raise WorkerCrashedError(str(fault))
                    case Failed() as failed:
                        error = failed.error
            except TimeoutError:
                raise WorkerLostError(f"no result for {deadline:.0f} s") from None
            finally:
                feed.release(frame, error)
            slowest[size] = max(slowest.get(size, 0.0), time.monotonic() - started)
            self._failures = 0
