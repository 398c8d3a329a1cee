"""Keeps the inference worker running, and feeds it the jobs that the scheduler picks."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sightd.backends.registry import GPU_BACKEND
from sightd.core.errors import DeviceError, ModelChangedError, SightdError
from sightd.daemon.configuration import ResolvedConfig
from sightd.daemon.inference.gpu_policy import GpuPolicy
from sightd.daemon.inference.messages import Fetched, Infer, InferenceJob, Loaded, Ping
from sightd.daemon.inference.model_copy import ModelCopy, remove_unused_copies
from sightd.daemon.inference.scheduler import Job, Scheduler
from sightd.daemon.inference.timeouts import AdaptiveTimeout, Workload
from sightd.daemon.ipc.messages import WorkerCrashedError, WorkerLostError
from sightd.daemon.ipc.process import Worker, spawn
from sightd.daemon.ipc.shared_memory import SharedMemory, Slot
from sightd.daemon.systemd import Watchdog, ask_for_time
from sightd.daemon.tasks import Task, Tasks, first_of
from sightd.imaging.network_input import InputSpec
from sightd.models.cards.card import ModelCard

log = logging.getLogger(__name__)

_MAX_FAILURES_IN_A_ROW = 5
_QUIET_SECONDS = 4.0


class InferenceClient:
    """Loads its models after `start`, and runs jobs after `serve`."""

    def __init__(
        self, resolved: ResolvedConfig, scheduler: Scheduler, memory: SharedMemory, on_change: Callable[[], None]
    ) -> None:
        self.cards = resolved.engine_cards
        self.loaded = asyncio.Event()
        """Clear while there is no worker with the models."""
        self.resolved, self._scheduler, self._memory, self._on_change = resolved, scheduler, memory, on_change
        self.restarts = 0
        self._serving = asyncio.Event()
        self._gpu, self._watchdog = GpuPolicy(resolved.config.engine), Watchdog()
        self._backends: dict[int, str] = {}
        self._inputs: dict[int, InputSpec] = {}
        self._copies: dict[int, ModelCopy] = {}
        self._timeouts = AdaptiveTimeout()
        self._last_answer = 0.0
        self._has_unanswered_job = self._is_retired = False

    def backend_of(self, card: ModelCard) -> str:
        return self._backends[self.cards.index(card)]

    def input_of(self, card: ModelCard) -> InputSpec:
        return self._inputs[self.cards.index(card)]

    def problem(self, round_seconds: float) -> str | None:
        if not self.loaded.is_set():
            return "the model is loading"
        silence = time.monotonic() - self._last_answer
        return f"no answer for {silence:.0f} s" if silence > _QUIET_SECONDS * max(1, round_seconds) else None

    def start(self, tasks: Tasks, after: Sequence[Task] = ()) -> None:
        self._tasks, self._task = tasks, tasks.start(self._run(after), vital=False)
        self._task.add_done_callback(lambda task: self._copies.clear() if task is self._task else None)

    def start_successor(self, successor: "InferenceClient") -> None:
        """A runtime's device may serve only one process. If both need it, this one rests while the successor lives."""
        if self.resolved.devices.isdisjoint(successor.resolved.devices):
            successor.start(self._tasks)
            return
        ending = self._task
        self.stop()
        successor.start(self._tasks, after=[ending])
        self.start(self._tasks, after=[ending, successor._task])
        self.serve()

    async def wait_until_loaded(self) -> None:
        """Raises `SightdError` if the models cannot be loaded."""
        await first_of(self.loaded.wait(), asyncio.wait([self._task]))
        if self._task.done():
            self._task.result()

    def serve(self) -> None:
        """From now on, the daemon ends if this gives up."""
        self._tasks.depend_on(self._task)
        self._serving.set()

    def stop(self) -> None:
        self._task.cancel()

    def retire(self) -> None:
        """Stops after the job in hand, so that no caller is left without an answer."""
        self._is_retired = True
        if not (self._has_unanswered_job and self.loaded.is_set()):
            self.stop()

    def can_run(self, resolved: ResolvedConfig) -> bool:
        """Whether it has the same settings, and the same models from unchanged files. This reads the disk."""
        return (
            replace(resolved.config.engine, model="") == replace(self.resolved.config.engine, model="")
            and len(resolved.engine_cards) == len(self.cards)
            and all(card in self.cards for card in resolved.engine_cards)
            and not any(copy.changed_file() for copy in self._copies.values())
        )

    async def _run(self, after: Sequence[Task]) -> None:
        """Raises `SightdError` when it gives up."""
        if after:
            await asyncio.wait(after)
        while True:
            try:
                return await self._use_worker()
            except WorkerCrashedError as cause:
                if not self._timeouts.slowest_load:
                    backend = self.resolved.config.engine.backend
                    raise SightdError(f"the model did not load on the backend {backend}: {cause}") from None
                problem, advice = f"the inference worker stopped ({cause})", ""
            except WorkerLostError as cause:
                problem, advice = f"the inference worker stopped ({cause})", "; is there enough memory for the model?"
            if self._is_retired:
                return None
            self._timeouts.failures += 1
            if (failures := self._timeouts.failures) >= _MAX_FAILURES_IN_A_ROW:
                raise SightdError(f"{problem}, {failures} times in a row{advice}")
            log.error("%s; starting another", problem)
            self.restarts += 1
            self._gpu.note_loss()
            self._report_change()

    async def _use_worker(self) -> None:
        with self._memory.slot() as self._slot:
            threads = self.resolved.config.engine.threads
            async with spawn("sightd.daemon.inference.worker", [self._memory.descriptor], threads) as worker:
                try:
                    await self._load(worker)
                    await self._serving.wait()
                    await self._run_jobs(worker)
                finally:
                    self.loaded.clear()

    async def _load(self, worker: Worker) -> None:
        started = time.monotonic()
        cards = await asyncio.to_thread(self._cards_to_load)
        worker.send(InferenceJob(cards, self._gpu.settings, self._memory.descriptor))
        deadline = self._timeouts.for_loading()
        for model, card in enumerate(self.cards):
            with self.resolved.blame_model(card):
                await self._load_model(worker, model, deadline)
        await asyncio.to_thread(remove_unused_copies)
        self._timeouts.slowest_load = max(self._timeouts.slowest_load, time.monotonic() - started)
        self._last_answer = time.monotonic()
        self.loaded.set()
        self._report_change()

    def _cards_to_load(self) -> tuple[ModelCard, ...]:
        copies = self._copies
        return tuple(copies[model].card_to_load() if model in copies else card for model, card in enumerate(self.cards))

    async def _load_model(self, worker: Worker, model: int, deadline: float | None) -> None:
        try:
            fetched: Fetched = await _answer(worker, deadline)
            loaded: Loaded = await self._await_compiling(worker, deadline)
        except SightdError as error:
            # It loaded before, so the configuration is not at fault. Memory may be short, or a GPU be resetting.
            if model in self._copies:
                raise WorkerCrashedError(str(error)) from None
            raise
        self._note_loaded(model, loaded)
        if model not in self._copies:
            self._copies[model] = await asyncio.to_thread(ModelCopy, self.cards[model], fetched.files, loaded.stamps)

    async def _await_compiling(self, worker: Worker, deadline: float | None) -> Any:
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

    async def _run_jobs(self, worker: Worker) -> None:
        compiled: set[Workload] = set()
        while not self._is_retired:
            if job := self._scheduler.take():
                with self._scheduler.running(job):
                    await self._run_job(worker, job, compiled)
            # An engine that answers is sound, even when every camera is dead or still.
            elif time.monotonic() - self._last_answer >= self._watchdog.interval:
                worker.send(Ping())
                await _answer(worker, self._timeouts.for_ping())
                self._note_answer()
            else:
                await self._scheduler.wait(self._last_answer + self._watchdog.interval - time.monotonic())

    async def _run_job(self, worker: Worker, job: Job, compiled: set[Workload]) -> None:
        # A reload may have taken the model away while the job waited.
        if job.card not in self.cards:
            return
        model = self.cards.index(job.card)
        workload = model, job.region.placement.canvas
        must_compile = self._gpu.settings.size == "fit" and workload not in compiled
        deadline = self._frame_deadline(workload, must_compile=must_compile)
        started, self._has_unanswered_job = time.monotonic(), True
        slot = job.picture if isinstance(job.picture, Slot) else self._memory.write(self._slot, job.picture)
        worker.send(Infer(model, slot, job.format, job.region, job.threshold, job.labels, job.explain_at))
        try:
            while isinstance(outcome := await _answer(worker, deadline), Loaded):
                self._note_loaded(model, outcome)
                self._report_change()
        except SightdError as error:
            outcome = error
        self._note_backends()
        # Not the camera's fault. A new worker has a new context on the GPU, and reads the model's copy.
        if isinstance(outcome, DeviceError | ModelChangedError):
            raise WorkerCrashedError(str(outcome))
        compiled.add(workload)
        self._timeouts.note_frame(workload, seconds := time.monotonic() - started)
        self._has_unanswered_job = False
        self._note_answer()
        job.finish(outcome, seconds)

    def _note_answer(self) -> None:
        self._last_answer = time.monotonic()
        self._watchdog.note_progress()
        # A ping's answer says nothing of whether the next frame will bring it down as the last did.
        if not self._has_unanswered_job:
            self._timeouts.failures = 0

    def _frame_deadline(self, workload: Workload, *, must_compile: bool) -> float:
        extra = self._timeouts.for_first_frame(workload)
        if must_compile:
            self._gpu.note_compiling()
            extra = max(extra, self._gpu.compiling_seconds)
        if extra:
            ask_for_time(extra)
        return max(extra, self._timeouts.for_frame(workload))

    def _note_loaded(self, model: int, loaded: Loaded) -> None:
        backend, self._inputs[model] = loaded.backend, loaded.input
        if self._backends.get(model, backend) != backend:
            log.info("%s now runs on %s", self.cards[model].name, backend)
            self._timeouts.forget_frames()
        self._backends[model] = backend
        self._note_backends()

    def _note_backends(self) -> None:
        self._gpu.note_backend(GPU_BACKEND if GPU_BACKEND in self._backends.values() else None)

    def _report_change(self) -> None:
        if self._serving.is_set():
            self._on_change()


async def _answer(worker: Worker, deadline: float | None) -> Any:
    try:
        return await worker.receive(deadline)
    except TimeoutError:
        raise WorkerLostError(f"no result for {deadline:.0f} s") from None
