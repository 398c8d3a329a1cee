"""The cameras that are running, and how they change at a reload."""

import asyncio
import contextlib
import os
from collections.abc import Callable

from sightd.core.errors import SightdError, SourceError
from sightd.daemon.lane import Lane
from sightd.daemon.scheduler import Scheduler
from sightd.daemon.setup import Setup
from sightd.daemon.tasks import Task, Tasks


class Roster:
    def __init__(self, scheduler: Scheduler, tasks: Tasks, on_state: Callable[[Lane], None]) -> None:
        self._scheduler, self._tasks, self._on_state = scheduler, tasks, on_state
        self._running: dict[Lane, Task] = {}
        self._leaving: dict[Lane, Task] = {}
        self._next_frames: dict[str, int] = {}
        self._may_open = asyncio.Event()

    def change_to(self, setup: Setup) -> None:
        """Between two frames only. A new camera's worker starts at once, but opens nothing until `open_cameras`."""
        self._next_frames |= {lane.name: lane.next_frame for lane in self._running}
        lanes = self._lanes_for(setup)
        self._may_open = asyncio.Event()
        for lane in set(self._running) - set(lanes):
            self._leaving[lane] = self._running.pop(lane)
            self._leaving[lane].cancel()
        for lane, camera in zip(lanes, setup.config.cameras, strict=True):
            lane.become(camera, setup.card_of(camera))
            if lane not in self._running:
                self._running[lane] = self._tasks.start(lane.feed.run(self._may_open))
                self._running[lane].add_done_callback(lambda _: self._end_if_all_stopped())
        self._scheduler.lanes = lanes
        self._end_if_all_stopped()

    async def open_cameras(self) -> None:
        """After those that were replaced have let go of their devices."""
        if self._leaving:
            await asyncio.wait(self._leaving.values())
        while self._leaving:
            _close_slots(self._leaving.popitem()[0])
        self._may_open.set()

    def close(self) -> None:
        for lane in (*self._running, *self._leaving):
            _close_slots(lane)

    def _lanes_for(self, setup: Setup) -> list[Lane]:
        present, lanes = {lane.name: lane for lane in self._running}, []
        with contextlib.ExitStack() as undo:
            for camera in setup.config.cameras:
                lane = present.get(camera.name)
                if lane is None or not lane.can_become(camera) or self._has_failed(lane):
                    first_frame = self._next_frames.get(camera.name, 0)
                    try:
                        lane = Lane(camera, setup.card_of(camera), first_frame, self._on_state, self._scheduler.wake)
                    except OSError as cause:
                        raise SightdError(f"there is no room for {camera.name}'s frames: {cause.strerror}") from None
                    undo.callback(_close_slots, lane)
                lanes.append(lane)
            undo.pop_all()
        return lanes

    def _has_failed(self, lane: Lane) -> bool:
        return self._running[lane].done() and lane.feed.state != "ended"

    def _end_if_all_stopped(self) -> None:
        if self._tasks.ending.is_set() or not all(task.done() for task in self._running.values()):
            return
        if failed := ", ".join(lane.name for lane in self._running if self._has_failed(lane)):
            self._tasks.fail(SourceError(f"every source has stopped, and {failed} did so with an error"))
        self._tasks.ending.set()


def _close_slots(lane: Lane) -> None:
    for slot in lane.feed.slots:
        os.close(slot)
