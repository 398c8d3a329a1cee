"""The cameras that are running, and how they change at a reload."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import Callable

from sightd.config.schema import Camera
from sightd.core.errors import SightdError, SourceError
from sightd.core.messages import Message
from sightd.daemon.cameras.camera import Lane
from sightd.daemon.configuration import ResolvedConfig
from sightd.daemon.inference.scheduler import Scheduler
from sightd.daemon.tasks import Task, Tasks
from sightd.models.cards.card import ModelCard
from sightd.plugins.pipeline.runner import Continuity


class CameraManager:
    def __init__(self, scheduler: Scheduler, tasks: Tasks, on_state: Callable[[Lane], None]) -> None:
        self._scheduler, self._tasks, self._on_state = scheduler, tasks, on_state
        self._running: dict[Lane, Task] = {}
        self._leaving: dict[Lane, Task] = {}
        self._next_frames: dict[str, int] = {}
        self._continuities: dict[str, Continuity] = {}
        self._switches: dict[str, bool] = {}
        self._is_needed_without_cameras = False
        self._may_open = asyncio.Event()

    def switch(self, camera: str, *, on: bool) -> None:
        """It holds through reloads, for as long as the camera stays."""
        if self._switches.get(camera, on) != on:
            self._switches[camera] = on
            self._tasks.start(self._apply_switches())

    def change_to(self, setup: ResolvedConfig, *, is_new_engine: bool = False) -> list[Message]:
        """Between two frames only. A new camera's worker starts at once, but opens nothing until `open_cameras`.

        Returns the ends of the events that the change cuts short.
        """
        self._next_frames |= {lane.name: lane.next_frame for lane in self._running}
        lanes, ends = self._lanes_for(setup), []
        self._may_open, self._is_needed_without_cameras = asyncio.Event(), setup.config.serves_detector
        for lane in [it for it in self._running if it not in lanes]:
            ends += lane.analysis.interrupt("reloaded")
            self._leaving[lane] = self._running.pop(lane)
            self._leaving[lane].cancel()
        for lane, camera in zip(lanes, setup.config.cameras, strict=True):
            ends += lane.become(camera, setup.card_of(camera), is_new_engine=is_new_engine)
            if lane not in self._running:
                lane.detecting = self._switches.get(lane.name, True)
                self._running[lane] = self._tasks.start(lane.feed.run(self._may_open))
                self._running[lane].add_done_callback(lambda _: self._end_if_all_stopped())
        self._scheduler.lanes = lanes
        self._switches = {lane.name: self._switches.get(lane.name, True) for lane in lanes}
        self._end_if_all_stopped()
        return ends

    async def open_cameras(self) -> None:
        """After those that were replaced have let go of their devices."""
        if self._leaving:
            await asyncio.wait(self._leaving.values())
        while self._leaving:
            _close_slots(self._leaving.popitem()[0])
        self._may_open.set()

    def close(self) -> list[Message]:
        """The ends of the events that were still open."""
        for lane in (*self._running, *self._leaving):
            _close_slots(lane)
        return [end for lane in self._running for end in lane.analysis.interrupt("stopped")]

    async def _apply_switches(self) -> None:
        async with self._scheduler.turn:
            for lane in self._running:
                lane.switch(on=self._switches[lane.name])

    def _lanes_for(self, setup: ResolvedConfig) -> list[Lane]:
        present, lanes = {lane.name: lane for lane in self._running}, []
        with contextlib.ExitStack() as undo:
            for camera in setup.config.cameras:
                lane = present.get(camera.name)
                if lane is None or not lane.can_become(camera) or self._has_failed(lane):
                    lane = self._new_lane(camera, setup.card_of(camera))
                    undo.callback(_close_slots, lane)
                lanes.append(lane)
            undo.pop_all()
        return lanes

    def _new_lane(self, camera: Camera, card: ModelCard) -> Lane:
        first_frame = self._next_frames.get(camera.name, 0)
        continuity = self._continuities.setdefault(camera.name, Continuity(camera.name, run=secrets.token_hex()))
        try:
            return Lane(camera, card, first_frame, continuity, self._on_state, self._scheduler.wake)
        except OSError as cause:
            raise SightdError(f"there is no room for {camera.name}'s frames: {cause.strerror}") from None

    def _has_failed(self, lane: Lane) -> bool:
        return self._running[lane].done() and lane.feed.state != "ended"

    def _end_if_all_stopped(self) -> None:
        goes_on = self._is_needed_without_cameras or not all(task.done() for task in self._running.values())
        if goes_on or self._tasks.ending.is_set():
            return
        if failed := ", ".join(lane.name for lane in self._running if self._has_failed(lane)):
            self._tasks.fail(SourceError(f"every source has stopped, and {failed} did so with an error"))
        self._tasks.ending.set()


def _close_slots(lane: Lane) -> None:
    for slot in lane.feed.slots:
        os.close(slot)
