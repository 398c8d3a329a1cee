"""Keeps the inference worker running, and feeds it the frames that the scheduler picks."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import replace

from sightd.backends.registry import GPU_BACKEND
from sightd.core.errors import BackendError, DeviceError, SightdError
from sightd.core.records import Findings, Size
from sightd.daemon.capture_protocol import Captured
from sightd.daemon.gpu_watch import GpuWatch
from sightd.daemon.lane import Lane
from sightd.daemon.notify import Watchdog, ask_for_time
from sightd.daemon.process import Worker, WorkerCrashedError, WorkerLostError, spawn
from sightd.daemon.protocol import Analyse, Failed, Fetched, FileStamp, InferenceJob, Loaded, Ping
from sightd.daemon.scheduler import Scheduler
from sightd.daemon.setup import Setup
from sightd.daemon.slot_pipe import SlotSender
from sightd.daemon.tasks import Tasks
from sightd.models.card import ModelCard

log = logging.getLogger(__name__)

# Nobody knows yet how slow this board is, and a new input size must be compiled.
_FIRST_FRAME_SECONDS = 120.0
_LEAST_PATIENCE_SECONDS = 10.0
_SLOWEST_FACTOR = 10
_MOST_FAILURES_IN_A_ROW = 5

Publish = Callable[[Lane, Captured, Findings], None]


class Engine:
    """Loads its models after `start`, and analyses frames after `serve`."""

    def __init__(self, setup: Setup, scheduler: Scheduler, publish: Publish, on_change: Callable[[], None]) -> None:
        self.cards = setup.cards
        self.loaded = asyncio.Event()
        """Clear while there is no worker with the models."""
        self._setup, self._scheduler, self._publish, self._on_change = setup, scheduler, publish, on_change
        self._serving = asyncio.Event()
        self._gpu, self._watchdog = GpuWatch(setup.config.engine), Watchdog()
        self._backends: dict[int, str] = {}
        self._stamps: dict[int, tuple[FileStamp, ...]] = {}
        self._slowest_load = 0.0
        self._slowest_frames: dict[tuple[int, Size], float] = {}
        self._failures = 0
        self._owes_a_frame = False

    def backend_of(self, card: ModelCard) -> str:
        return self._backends[self.cards.index(card)]

    def start(self, tasks: Tasks) -> None:
        self._tasks, self._task = tasks, tasks.start(self._run(), vital=False)

    async def wait_until_loaded(self) -> None:
        """Raises the `SightdError` that says why it never will be."""
        loading = asyncio.create_task(self.loaded.wait())
        try:
            await asyncio.wait((loading, self._task), return_when=asyncio.FIRST_COMPLETED)
        finally:
            loading.cancel()
        if self._task.done():
            self._task.result()

    def serve(self) -> None:
        """From now on, the daemon ends if this gives up."""
        self._tasks.depend_on(self._task)
        self._serving.set()

    def stop(self) -> None:
        self._task.cancel()

    def can_run(self, setup: Setup) -> bool:
        """Whether it has the same models, from files that have not changed, and the same settings."""
        return (
            replace(setup.config.engine, model="") == replace(self._setup.config.engine, model="")
            and len(setup.cards) == len(self.cards)
            and all(card in self.cards for card in setup.cards)
            and all(stamp == FileStamp.of(stamp.path) for stamps in self._stamps.values() for stamp in stamps)
        )

    def adopt(self, setup: Setup) -> None:
        """Between two frames only. The cameras may be others now, whose slots take the old ones' numbers."""
        self._setup = setup
        self._slots.forget()

    async def _run(self) -> None:
        """Ends only by raising `SightdError`."""
        while True:
            try:
                await self._use_worker()
            except WorkerCrashedError as cause:
                if not self._slowest_load:
                    backend = self._setup.config.engine.backend
                    raise SightdError(f"the model did not load on the backend {backend}: {cause}") from None
                problem, advice = f"the inference worker stopped ({cause})", ""
            except WorkerLostError as cause:
                problem, advice = f"the inference worker stopped ({cause})", "; is there enough memory for the model?"
            self._failures += 1
            if self._failures >= _MOST_FAILURES_IN_A_ROW:
                raise SightdError(f"{problem}, {self._failures} times in a row{advice}")
            log.error("%s; starting another", problem)
            self._gpu.note_loss()
            self._tell_of_change()

    async def _use_worker(self) -> None:
        with contextlib.closing(SlotSender()) as self._slots:
            threads = self._setup.config.engine.threads
            async with spawn("sightd.daemon.inference_worker", [self._slots.far_end], threads) as worker:
                try:
                    await self._load(worker)
                    await self._serving.wait()
                    await self._analyse(worker)
                finally:
                    self.loaded.clear()

    async def _load(self, worker: Worker) -> None:
        started = time.monotonic()
        worker.send(InferenceJob(self.cards, self._gpu.settings, self._slots.far_end))
        # The first has no deadline, as it may be downloading. Under systemd, the start timeout applies.
        deadline = self._patience(self._slowest_load) if self._slowest_load else None
        for model, card in enumerate(self.cards):
            report = await _answer(worker, deadline)
            if isinstance(report, Fetched):
                self._stamps[model] = report.stamps
                report = await self._await_compiling(worker, deadline)
            match report:
                case Loaded(backend):
                    self._set_backend(model, backend)
                # It loaded before, so the configuration is not at fault. A GPU can vanish while it resets.
                case Failed(BackendError() as error) if self._backends.get(model) == GPU_BACKEND:
                    raise WorkerCrashedError(str(error))
                case Failed(error):
                    raise self._setup.blame_model(error, card)
        self._slowest_load = max(self._slowest_load, time.monotonic() - started)
        self.loaded.set()
        self._tell_of_change()

    async def _await_compiling(self, worker: Worker, deadline: float | None) -> object:
        self._gpu.note_compiling()
        if not (seconds := self._gpu.compiling_seconds):
            return await _answer(worker, deadline)
        # Twice as long, so that there is time to start a worker on the CPU.
        ask_for_time(2 * seconds)
        try:
            return await worker.receive(seconds if self._gpu.may_leave else None)
        except TimeoutError:
            self._gpu.leave("loading took too long with it")
            raise WorkerLostError(f"the model did not load in {seconds:.0f} s") from None

    async def _analyse(self, worker: Worker) -> None:
        compiled: set[tuple[int, Size]] = set()
        while True:
            await self._scheduler.wait(self._watchdog.interval)
            async with self._scheduler.turn:
                if taken := self._scheduler.take():
                    await self._analyse_frame(worker, *taken, compiled)
                else:
                    # An engine that answers is sound, even when every camera is dead.
                    worker.send(Ping())
                    await _answer(worker, self._patience(0))
                    # An answer says nothing of whether the next frame will bring it down as the last did.
                    if not self._owes_a_frame:
                        self._failures = 0
            self._watchdog.note_progress()

    async def _analyse_frame(
        self, worker: Worker, lane: Lane, frame: Captured, compiled: set[tuple[int, Size]]
    ) -> None:
        model, error = self.cards.index(lane.card), None
        job = (model, frame.format.upright_size)
        deadline = self._frame_deadline(job, must_compile=self._gpu.settings.size == "fit" and job not in compiled)
        started, self._owes_a_frame = time.monotonic(), True
        try:
            self._slots.share(frame.slot)
            worker.send(Analyse(model, frame.slot, frame.format, lane.settings.threshold, lane.settings.labels))
            while isinstance(report := await _answer(worker, deadline), Loaded):
                self._set_backend(model, report.backend)
                self._tell_of_change()
            seconds = time.monotonic() - started
            self._note_backends()
            match report:
                case Findings() as findings if self._scheduler.settle(lane, frame, seconds):
                    self._publish(lane, frame, findings)
                # Not the camera's fault, and a context can stay dead for as long as its process lives.
                case Failed(DeviceError() as fault):
                    raise WorkerCrashedError(str(fault))
                case Failed() as failed:
                    error = failed.error
        finally:
            lane.feed.release(frame, error)
        compiled.add(job)
        self._slowest_frames[job] = max(self._slowest_frames.get(job, 0.0), seconds)
        self._failures, self._owes_a_frame = 0, False

    def _frame_deadline(self, job: tuple[int, Size], *, must_compile: bool) -> float:
        unknown = 0.0 if job in self._slowest_frames else _FIRST_FRAME_SECONDS
        if must_compile:
            self._gpu.note_compiling()
            unknown = max(unknown, self._gpu.compiling_seconds)
        if unknown:
            ask_for_time(unknown)
        return max(unknown, self._patience(self._slowest_frames.get(job, 0.0)))

    def _patience(self, slowest: float) -> float:
        """More after each failure, in case it is the board that has become slow."""
        return max(_LEAST_PATIENCE_SECONDS, _SLOWEST_FACTOR * slowest) * (1 + self._failures)

    def _set_backend(self, model: int, backend: str) -> None:
        if self._backends.get(model, backend) != backend:
            log.info("%s now runs on %s", self.cards[model].name, backend)
            self._slowest_frames.clear()
        self._backends[model] = backend
        self._note_backends()

    def _note_backends(self) -> None:
        self._gpu.note_backend(GPU_BACKEND if GPU_BACKEND in self._backends.values() else None)

    def _tell_of_change(self) -> None:
        if self._serving.is_set():
            self._on_change()


async def _answer(worker: Worker, deadline: float | None) -> object:
    try:
        return await worker.receive(deadline)
    except TimeoutError:
        raise WorkerLostError(f"no result for {deadline:.0f} s") from None
