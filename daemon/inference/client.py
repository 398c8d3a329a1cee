"""Keeps the inference worker running, and feeds it the frames that the scheduler picks."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sightd.backends.registry import GPU_BACKEND
from sightd.core.errors import BackendError, DeviceError, SightdError
from sightd.core.records import DetectionResult, FrameFormat
from sightd.daemon.cameras.analysis import network_size
from sightd.daemon.cameras.camera import Lane
from sightd.daemon.cameras.frame_work import Infer, analyse
from sightd.daemon.cameras.messages import Captured
from sightd.daemon.configuration import ResolvedConfig
from sightd.daemon.inference.gpu_policy import GpuPolicy
from sightd.daemon.inference.requests import Request
from sightd.daemon.inference.scheduler import Scheduler
from sightd.daemon.inference.timeouts import AdaptiveTimeout, Job
from sightd.daemon.ipc.descriptors import SlotSender
from sightd.daemon.ipc.messages import Analyse, Failed, Fetched, FileStamp, InferenceJob, Loaded, Ping
from sightd.daemon.ipc.process import Worker, WorkerCrashedError, WorkerLostError, spawn
from sightd.daemon.systemd import Watchdog, ask_for_time
from sightd.daemon.tasks import Tasks
from sightd.models.cards.card import ModelCard
from sightd.plugins.pipeline.runner import Look, Outcome

log = logging.getLogger(__name__)

_MAX_FAILURES_IN_A_ROW = 5
_QUIET_SECONDS = 4.0

Publish = Callable[[Lane, Captured, Outcome], None]


class InferenceClient:
    """Loads its models after `start`, and analyses frames after `serve`."""

    def __init__(
        self, setup: ResolvedConfig, scheduler: Scheduler, publish: Publish, on_change: Callable[[], None]
    ) -> None:
        self.cards = setup.cards
        self.loaded = asyncio.Event()
        """Clear while there is no worker with the models."""
        self.setup, self._scheduler, self._publish, self._on_change = setup, scheduler, publish, on_change
        self.restarts = 0
        self._serving = asyncio.Event()
        self._gpu, self._watchdog = GpuPolicy(setup.config.engine), Watchdog()
        self._backends: dict[int, str] = {}
        self._stamps: dict[int, tuple[FileStamp, ...]] = {}
        self._patience = AdaptiveTimeout()
        self._last_answer = 0.0
        self._owes_a_frame = False

    def backend_of(self, card: ModelCard) -> str:
        return self._backends[self.cards.index(card)]

    def problem(self, round_seconds: float) -> str | None:
        if not self.loaded.is_set():
            return "the model is loading"
        silence = time.monotonic() - self._last_answer
        return f"no answer for {silence:.0f} s" if silence > _QUIET_SECONDS * max(1, round_seconds) else None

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

    def can_run(self, setup: ResolvedConfig) -> bool:
        """Whether it has the same models, from files that have not changed, and the same settings."""
        return (
            replace(setup.config.engine, model="") == replace(self.setup.config.engine, model="")
            and len(setup.cards) == len(self.cards)
            and all(card in self.cards for card in setup.cards)
            and all(stamp == FileStamp.of(stamp.path) for stamps in self._stamps.values() for stamp in stamps)
        )

    def adopt(self, setup: ResolvedConfig) -> None:
        """Between two frames only. The cameras may be others now, whose slots take the old ones' numbers."""
        self.setup = setup
        self._slots.forget()

    async def _run(self) -> None:
        """Ends only by raising `SightdError`."""
        while True:
            try:
                await self._use_worker()
            except WorkerCrashedError as cause:
                if not self._patience.slowest_load:
                    backend = self.setup.config.engine.backend
                    raise SightdError(f"the model did not load on the backend {backend}: {cause}") from None
                problem, advice = f"the inference worker stopped ({cause})", ""
            except WorkerLostError as cause:
                problem, advice = f"the inference worker stopped ({cause})", "; is there enough memory for the model?"
            self._patience.failures += 1
            if (failures := self._patience.failures) >= _MAX_FAILURES_IN_A_ROW:
                raise SightdError(f"{problem}, {failures} times in a row{advice}")
            log.error("%s; starting another", problem)
            self.restarts += 1
            self._gpu.note_loss()
            self._tell_of_change()

    async def _use_worker(self) -> None:
        with contextlib.closing(SlotSender()) as self._slots:
            threads = self.setup.config.engine.threads
            async with spawn("sightd.daemon.inference.worker", [self._slots.far_end], threads) as worker:
                try:
                    await self._load(worker)
                    await self._serving.wait()
                    await self._analyse(worker)
                finally:
                    self.loaded.clear()

    async def _load(self, worker: Worker) -> None:
        started = time.monotonic()
        worker.send(InferenceJob(self.cards, self._gpu.settings, self._slots.far_end))
        deadline = self._patience.for_loading()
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
                    raise self.setup.blame_model(error, card)
        self._patience.slowest_load = max(self._patience.slowest_load, time.monotonic() - started)
        self._last_answer = time.monotonic()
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
        infer = partial(self._infer, worker, set())
        while True:
            await self._scheduler.wait(self._watchdog.interval)
            async with self._scheduler.turn:
                taken = None
                if request := self._scheduler.take_request():
                    await self._answer_request(request, partial(infer, may_fit=False))
                elif taken := self._scheduler.take():
                    await self._analyse_frame(*taken, infer)
                # An engine that answers is sound, even when every camera is dead or still.
                if not (request or taken) or time.monotonic() - self._last_answer > self._watchdog.interval:
                    worker.send(Ping())
                    await _answer(worker, self._patience.for_ping())
                    self._note_answer()

    async def _analyse_frame(self, lane: Lane, frame: Captured, infer: Infer) -> None:
        network, error = network_size(lane.card, self.setup.config.engine, frame.format.upright_size), None
        try:
            if outcome := await analyse(lane, frame, network, infer, self._scheduler):
                self._publish(lane, frame, outcome)
        except SightdError as cause:
            error = cause
        finally:
            lane.feed.release(frame, error)

    async def _answer_request(self, request: Request, infer: Infer) -> None:
        requests, look = self._scheduler.requests, Look(request.threshold, None)
        with requests.serving(request) as slot:
            try:
                # A reload may have taken the model away while the picture waited.
                if self.setup.card in self.cards:
                    requests.settle(request, await infer(self.setup.card, slot, request.frame.format, look))
            except SightdError as error:
                requests.settle(request, error)

    async def _infer(
        self,
        worker: Worker,
        compiled: set[Job],
        card: ModelCard,
        slot: int,
        layout: FrameFormat,
        look: Look,
        *,
        may_fit: bool = True,
    ) -> DetectionResult:
        """Raises `SightdError` for a frame that cannot be analysed."""
        model = self.cards.index(card)
        job = (model, layout.upright_size if may_fit else None)
        deadline = self._frame_deadline(job, must_compile=self._gpu.settings.size == "fit" and job not in compiled)
        started, self._owes_a_frame = time.monotonic(), True
        self._slots.share(slot)
        worker.send(Analyse(model, slot, layout, look.threshold, look.labels, look.crop, may_fit))
        while isinstance(report := await _answer(worker, deadline), Loaded):
            self._set_backend(model, report.backend)
            self._tell_of_change()
        self._note_backends()
        # Not the camera's fault, and a context can stay dead for as long as its process lives.
        if isinstance(report, Failed) and isinstance(report.error, DeviceError):
            raise WorkerCrashedError(str(report.error))
        compiled.add(job)
        self._patience.note_frame(job, time.monotonic() - started)
        self._owes_a_frame = False
        self._note_answer()
        if isinstance(report, Failed):
            raise report.error
        assert isinstance(report, DetectionResult)
        return report

    def _note_answer(self) -> None:
        self._last_answer = time.monotonic()
        self._watchdog.note_progress()
        # A ping's answer says nothing of whether the next frame will bring it down as the last did.
        if not self._owes_a_frame:
            self._patience.failures = 0

    def _frame_deadline(self, job: Job, *, must_compile: bool) -> float:
        unknown = self._patience.for_the_unknown(job)
        if must_compile:
            self._gpu.note_compiling()
            unknown = max(unknown, self._gpu.compiling_seconds)
        if unknown:
            ask_for_time(unknown)
        return max(unknown, self._patience.for_frame(job))

    def _set_backend(self, model: int, backend: str) -> None:
        if self._backends.get(model, backend) != backend:
            log.info("%s now runs on %s", self.cards[model].name, backend)
            self._patience.forget_frames()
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
