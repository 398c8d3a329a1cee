"""Shares the engine's time between cameras, by start-time fair queueing."""

import asyncio
import contextlib
import math
import time
from collections.abc import Sequence

from sightd.daemon.cameras.camera import Lane
from sightd.daemon.cameras.messages import Captured
from sightd.daemon.inference.requests import Request, Requests

_MIN_MAX_AGE = 2.0
_COSTS_OF_SLACK = 2


class Scheduler:
    """Of the cameras with a frame waiting, the one that has had least of the engine for its priority goes next."""

    def __init__(self) -> None:
        self.lanes: Sequence[Lane] = ()
        self.requests = Requests(self.wake)
        self.turn = asyncio.Lock()
        """Held from `take` until the frame is released, so that a reload can come between two frames."""
        self._frame_came = asyncio.Event()
        self._clock = 0.0

    @property
    def has_time_to_spare(self) -> bool:
        return not self.requests.waiting and not any(lane.is_waiting for lane in self.lanes)

    @property
    def share_for_requests(self) -> float:
        return 1 / (1 + sum(lane.settings.priority for lane in self.lanes if lane.is_waiting))

    def wake(self) -> None:
        self._frame_came.set()

    async def wait(self, seconds: float) -> None:
        """Until a frame may be waiting, or the time is up."""
        if self.has_time_to_spare:
            self._frame_came.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._frame_came.wait()

    def take_request(self) -> Request | None:
        """If it is the requests' turn."""
        requests = self.requests
        # A caller that gave up leaves the queue only at the loop's next turn.
        while requests.waiting and requests.waiting[0].answer.done():
            requests.waiting.popleft()
        if not requests.waiting or any(it.is_waiting and it.engine_time < requests.engine_time for it in self.lanes):
            return None
        self._clock = requests.engine_time = max(requests.engine_time, self._clock)
        return requests.waiting.popleft()

    def take(self) -> tuple[Lane, Captured] | None:
        for lane in sorted((it for it in self.lanes if it.is_waiting), key=lambda it: it.engine_time):
            frame = lane.feed.take()
            if _age(frame) <= self._max_age(lane):
                # A camera saves nothing up while it is idle, or it would hold the engine when it returns.
                self._clock = lane.engine_time = max(lane.engine_time, self._clock)
                return lane, frame
            lane.too_old += 1
            lane.feed.release(frame)
        return None

    def settle(self, lane: Lane, frame: Captured, seconds: float) -> bool:
        """Charges for an inference. False if the engine stalled on it for so long that it is no news."""
        usual = lane.cost or seconds
        lane.engine_time += lane.cost / lane.settings.priority
        lane.note_duration(seconds)
        is_fresh = _age(frame) <= self._max_age(lane) + _COSTS_OF_SLACK * usual
        lane.too_old += not is_fresh
        return is_fresh

    def _max_age(self, lane: Lane) -> float:
        if lane.is_stills:
            return math.inf
        # A camera that lost a frame is first in line, so its next one waits for one inference, which this outlasts.
        return lane.settings.max_age or max(_MIN_MAX_AGE, *(_COSTS_OF_SLACK * it.cost for it in self.lanes))


def _age(frame: Captured) -> float:
    return time.monotonic() - frame.monotonic_time
