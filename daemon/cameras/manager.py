"""The cameras that are running, and how they change at a reload."""

import asyncio
import logging

from sightd.core.errors import SightdError, SourceError, excerpt, suggest
from sightd.core.messages import Message
from sightd.daemon.cameras.camera import CameraRuntime, Services
from sightd.daemon.cameras.detection import COSTS_OF_SLACK
from sightd.daemon.cameras.marks import MAX_RECENT_EVENTS
from sightd.daemon.cameras.process import keep_running
from sightd.daemon.configuration import ResolvedConfig
from sightd.daemon.tasks import Task, Tasks

log = logging.getLogger(__name__)

_MIN_MAX_AGE = 2.0


class CameraManager:
    def __init__(self, tasks: Tasks, services: Services) -> None:
        self.running: list[CameraRuntime] = []
        self.may_open = asyncio.Event()
        self._tasks, self._services = tasks, services
        self._known: dict[str, CameraRuntime] = {}
        """Those that a reload has removed stay here, so that their numbers go on if they come back."""
        self._camera_tasks: dict[CameraRuntime, Task] = {}
        self._must_stay_up = False

    def find(self, name: str) -> CameraRuntime | None:
        return next((camera for camera in self.running if camera.name == name), None)

    def switch(self, camera: str | None, on: bool | None) -> dict[str, bool]:
        """Switches the detection of that camera or of all, unless `on` is None, and returns each one's."""
        for found in () if on is None else self._named(camera):
            found.switch(on=bool(on))
        return {found.name: found.detecting for found in self._named(camera)}

    def mark(self, event: str | None, camera: str | None = None) -> Message:
        """Marks that event as false, or else the latest one."""
        if event is None:
            latest = max(filter(None, (found.marks.latest() for found in self._named(camera))), default=None)
            if latest is None:
                raise SightdError("there has been no event to mark")
            event = latest[1]
        owner = self._owner_of(event)
        described = owner.marks.add(event)
        log.info("%s: the event %s is marked as false", owner.name, event)
        owner.send_settings()
        return described

    def unmark(self, event: str) -> Message:
        owner = self._owner_of(event)
        described = owner.marks.remove(event)
        log.info("%s: the event %s is no longer marked as false", owner.name, event)
        owner.send_settings()
        return described

    def marks(self, camera: str | None = None) -> list[Message]:
        return [mark for found in self._named(camera) for mark in found.marks.described()]

    def _named(self, name: str | None) -> list[CameraRuntime]:
        names = [camera.name for camera in self.running]
        if name is not None and name not in names:
            raise SightdError(f"there is no camera {excerpt(name)}; {suggest(name, names)}")
        return [camera for camera in self.running if name in (None, camera.name)]

    def _owner_of(self, event: str) -> CameraRuntime:
        if owner := next((camera for camera in self.running if camera.marks.knows(event)), None):
            return owner
        raise SightdError(f"{excerpt(event)} is not the id of one of a camera's last {MAX_RECENT_EVENTS:,} events")

    def default_max_age(self) -> float:
        """A camera that lost a frame is first in line, so its next one waits for one inference, which this outlasts."""
        return max([_MIN_MAX_AGE, *(COSTS_OF_SLACK * camera.share.duration.seconds for camera in self.running)])

    async def close_obsolete(self, resolved: ResolvedConfig) -> None:
        """Ends the workers that cannot go on under a new configuration, so that their devices are free."""
        self._must_stay_up = True
        configs, closing = {config.name: config for config in resolved.config.cameras}, []
        for camera in self.running:
            if camera.name not in configs or camera.needs_reopening(configs[camera.name]) or self._has_failed(camera):
                camera.end_events("reloaded")
                closing.append(self._camera_tasks.pop(camera))
                closing[-1].cancel()
        await asyncio.gather(*closing, return_exceptions=True)

    def change_to(self, resolved: ResolvedConfig) -> None:
        self.running = []
        for config in resolved.config.cameras:
            card = resolved.card_of(config)
            if config.name not in self._known:
                self._known[config.name] = CameraRuntime(config, card, self._services)
            self.running.append(camera := self._known[config.name])
            if camera in self._camera_tasks:
                camera.reconfigure(config, card)
                continue
            camera.reset(config, card)
            self._camera_tasks[camera] = self._tasks.start(keep_running(camera, self.may_open))
            self._camera_tasks[camera].add_done_callback(lambda _: self._end_if_all_stopped())
        self._must_stay_up = resolved.config.serves_detector
        self._end_if_all_stopped()

    def _has_failed(self, camera: CameraRuntime) -> bool:
        return self._camera_tasks[camera].done() and camera.state != "ended"

    def _end_if_all_stopped(self) -> None:
        have_stopped = all(task.done() for task in self._camera_tasks.values())
        if not have_stopped or self._must_stay_up or self._tasks.ending.is_set():
            return
        if failed := ", ".join(camera.name for camera in self.running if self._has_failed(camera)):
            self._tasks.fail(SourceError(f"every source has stopped, and {failed} did so with an error"))
        self._tasks.ending.set()
