"""Other programs' pictures, which wait for the engine in a short queue and share its time like one more camera."""

import asyncio
import contextlib
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sightd.core import limits
from sightd.core.histogram import Histogram
from sightd.core.records import DetectionResult, Frame
from sightd.daemon.ipc.shared_memory import SlotMaps, create_slot
from sightd.daemon.metrics.rates import RollingMedian
from sightd.plugins.context import BusyError


@dataclass(frozen=True, eq=False)
class Request:
    frame: Frame
    threshold: float
    answer: asyncio.Future[DetectionResult]


class Requests:
    def __init__(self, on_request: Callable[[], None]) -> None:
        self.waiting: deque[Request] = deque()
        self.engine_time = 0.0
        self.duration = RollingMedian()
        self.latency = Histogram()
        self._on_request = on_request
        self._slot: int | None = None
        self._slot_maps = SlotMaps()

    async def ask(self, frame: Frame, threshold: float, max_wait: float, *, share: float) -> DetectionResult:
        """`share` is how much of the engine's time the cameras leave."""
        loop, started = asyncio.get_running_loop(), time.monotonic()
        if (ahead := len(self.waiting)) >= limits.MAX_REQUESTS or ahead * self.duration.seconds / share > max_wait:
            raise BusyError(f"the detector is busy: {ahead} pictures are waiting already")
        request = Request(frame, threshold, loop.create_future())
        self.waiting.append(request)
        self._on_request()
        timer = loop.call_later(max_wait, self._give_up, request, max_wait)
        try:
            findings = await request.answer
        finally:
            timer.cancel()
            # Asked first, since the error for a missing one spends most of a millisecond on the picture's repr.
            if request in self.waiting:
                self.waiting.remove(request)
        self.latency.add(time.monotonic() - started)
        return findings

    @contextlib.contextmanager
    def serving(self, request: Request) -> Iterator[int]:
        """Yields the slot that holds its picture. However the block ends, the caller does not wait on."""
        started = time.monotonic()
        try:
            if self._slot is None:
                self._slot = create_slot()
            self._slot_maps.write(self._slot, request.frame)
            yield self._slot
            self.duration.add(time.monotonic() - started)
        finally:
            self.engine_time += self.duration.seconds
            self.settle(request, BusyError("the detector stopped, and is being replaced"))

    def settle(self, request: Request, result: DetectionResult | Exception) -> None:
        if request.answer.done():
            return
        if isinstance(result, DetectionResult):
            request.answer.set_result(result)
        else:
            request.answer.set_exception(result)

    def close(self) -> None:
        while self.waiting:
            self.settle(self.waiting.popleft(), BusyError("the detector is stopping"))
        if self._slot is not None:
            os.close(self._slot)
        self._slot, self._slot_maps = None, SlotMaps()

    def _give_up(self, request: Request, max_wait: float) -> None:
        if request in self.waiting and not request.answer.done():
            self.waiting.remove(request)
            request.answer.set_exception(BusyError(f"the detector is busy: no turn came in {max_wait:g} s"))
