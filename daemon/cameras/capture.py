"""Keeps one camera's worker running, and holds its newest frame."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable

from sightd.config.schema import Camera
from sightd.core.errors import SightdError, SourceError
from sightd.core.messages import CameraState
from sightd.core.records import Size
from sightd.daemon.allowance import Allowance
from sightd.daemon.cameras.messages import Blank, Captured, CaptureJob, Damaged, Ended, Frozen, Release, Skipped
from sightd.daemon.ipc.messages import Failed
from sightd.daemon.ipc.process import Worker, WorkerLostError, spawn
from sightd.daemon.ipc.shared_memory import create_slot
from sightd.daemon.ipc.suspension import lost_if_suspended
from sightd.plugins.registry import SOURCES

log = logging.getLogger(__name__)

# One being analysed, the newest, and one being written. With a single slot, stills wait for the engine.
_SLOTS = 3
_START_SECONDS = 60.0
# Opening a camera and waiting for a key frame take longer than one frame.
_CONNECT_FACTOR = 2
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.5, 10.0
# How a worker ends when somebody kills it, which says nothing about its camera.
_KILLED = (signal.strsignal(signal.SIGKILL), signal.strsignal(signal.SIGTERM), "exit status 0")
_LOUD_ATTEMPTS = 3


class CameraFeed:
    def __init__(self, camera: Camera, on_state: Callable[["CameraFeed"], None], on_frame: Callable[[], None]) -> None:
        self.camera = camera
        self.state: CameraState = "connecting"
        self.reason: str | None = None
        self.newest: Captured | None = None
        self.overtaken = 0
        """Frames that were due, but a newer one came before the engine was free."""
        self.damaged = 0
        """Frames that the source flagged."""
        self.restarts = 0
        self._pace = SOURCES.load(camera.source.name).pace
        self.slots = [create_slot() for _ in range(1 if self._pace == "stills" else _SLOTS)]
        self._on_state, self._on_frame = on_state, on_frame
        self._held: set[int] = set()
        self._released = asyncio.Event()
        self._worker: Worker | None = None
        self._next_index = 0
        self._unusable: SightdError | None = None
        self._size: Size | None = None
        self._was_frozen = False
        self._failures = 0
        """Since the last frame."""
        self._new_reasons, self._new_sizes = Allowance(3, every=300), Allowance(5, every=300)
        self._blank_warnings = Allowance(1, every=86_400)

    @property
    def status(self) -> dict[str, str]:
        return {"state": self.state, **({"reason": self.reason} if self.reason else {})}

    def take(self) -> Captured:
        """The newest frame, whose slot must be released."""
        frame, self.newest = self.newest, None
        assert frame is not None
        return frame

    def release(self, frame: Captured, error: SightdError | None = None) -> None:
        """`error` says why the frame could not be analysed, which takes the camera offline."""
        self._held.remove(frame.slot)
        self._unusable = error or self._unusable
        self._released.set()
        if self._worker:
            self._worker.send(Release(frame.slot))

    async def run(self, ready: asyncio.Event) -> None:
        """Returns when the source has ended, or has failed and was to play only once.

        The first worker starts at once, to load its code while the model loads, but opens nothing until `ready`.
        """
        permanent = self._pace != "camera" and not getattr(self.camera.source.options, "loop", False)
        delay = _FIRST_RETRY_SECONDS
        while True:
            started, first_index = time.monotonic(), self._next_index
            try:
                await self._capture(ready)
                self._set_state("ended")
                return
            except SightdError as error:
                reason = str(error)
            except WorkerLostError as cause:
                reason = f"the camera worker stopped ({cause})"
                if str(cause) in _KILLED:
                    delay = _FIRST_RETRY_SECONDS
            self._failures += 1
            if self.newest:
                self.release(self.take())
            await self._all_released()
            # A dead camera may fail in another way each time. The latest reason gets through in the end.
            if self.state != "offline" or (reason != self.reason and self._new_reasons.take()):
                self._set_state("offline", reason)
            if permanent:
                return
            self.restarts += 1
            if self._next_index > first_index and time.monotonic() - started > _LAST_RETRY_SECONDS:
                delay = _FIRST_RETRY_SECONDS
            await asyncio.sleep(delay)
            delay = min(2 * delay, _LAST_RETRY_SECONDS)

    async def _capture(self, ready: asyncio.Event) -> None:
        self._unusable = None
        async with spawn("sightd.daemon.cameras.worker", self.slots, blas_threads=1) as worker:
            await ready.wait()
            self._worker = worker
            try:
                quiet = self._failures >= _LOUD_ATTEMPTS
                camera, slots = self.camera.for_capture(), tuple(self.slots)
                worker.send(CaptureJob(camera, slots, self._next_index, self._was_frozen, quiet))
                async with lost_if_suspended(worker.pid, self.camera.settings.timeout):
                    await self._follow(worker)
            finally:
                self._worker = None
        await self._all_released()
        if self._unusable:
            raise self._unusable

    async def _follow(self, worker: Worker) -> None:
        between_frames = self.camera.settings.timeout if self._pace == "camera" else None
        deadline: float | None = _START_SECONDS
        damaged_since: float | None = None
        while not self._unusable:
            try:
                report = await worker.receive(deadline)
            except TimeoutError:
                raise SourceError(f"no frame for {deadline:g} s") from None
            deadline = between_frames
            damaged_since = (damaged_since or time.monotonic()) if isinstance(report, Damaged) else None
            match report:
                case Captured():
                    self._accept(report)
                case Skipped(index):
                    self._next_index = index + 1
                case Damaged(index):
                    self._next_index = index + 1
                    self.damaged += 1
                    self._check_damage(damaged_since)
                case Frozen(index):
                    self._next_index, self._was_frozen = index + 1, True
                    raise SourceError(f"the picture is frozen: no change for {self.camera.settings.frozen_after:g} s")
                case Blank():
                    if self._blank_warnings.take():
                        log.warning("%s shows a blank picture; is it dark, or is the lens covered?", self.camera.name)
                case Failed(error):
                    raise error
                case Ended():
                    return
                case _:
                    deadline = between_frames and between_frames * _CONNECT_FACTOR

    def _check_damage(self, since: float | None) -> None:
        """A stream may need a key frame to recover, so it gets as long as for its first frame."""
        most = self.camera.settings.timeout * _CONNECT_FACTOR
        if self._pace == "camera" and since and time.monotonic() - since > most:
            raise SourceError(f"only damaged frames for {most:g} s")

    def _accept(self, frame: Captured) -> None:
        self._failures, self._was_frozen = 0, False
        if self.state == "offline":
            self._new_reasons.refill()
        before, self._size = self._size, frame.format.upright_size
        if before and before != self._size and self._pace != "stills" and self._new_sizes.take():
            log.warning("%s changed its size from %dx%d to %dx%d", self.camera.name, *before, *self._size)
        if self.newest:
            self.overtaken += 1
            self.release(self.take())
        self._held.add(frame.slot)
        self.newest, self._next_index = frame, frame.index + 1
        self._set_state("online")
        self._on_frame()

    async def _all_released(self) -> None:
        """So that no result is published after the state that follows it."""
        while self._held:
            self._released.clear()
            await self._released.wait()

    def _set_state(self, state: CameraState, reason: str | None = None) -> None:
        if (state, reason) != (self.state, self.reason):
            self.state, self.reason = state, reason
            if reason:
                log.warning("%s is %s: %s", self.camera.name, state, reason)
            else:
                log.info("%s %s", self.camera.name, "has ended" if state == "ended" else f"is {state}")
            self._on_state(self)
