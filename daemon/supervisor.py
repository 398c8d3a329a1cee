"""The daemon's main process. It schedules and publishes, and never opens a camera or runs a model."""

import asyncio
import logging
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Self

from sightd.core.errors import SightdError
from sightd.core.messages import Message, message
from sightd.core.records import Frame
from sightd.daemon.cameras.camera import Lane
from sightd.daemon.cameras.manager import CameraManager
from sightd.daemon.cameras.messages import Captured
from sightd.daemon.configuration import ResolvedConfig, resolve_config
from sightd.daemon.inference.client import InferenceClient
from sightd.daemon.inference.scheduler import Scheduler
from sightd.daemon.metrics.status import Status
from sightd.daemon.outputs.api import SupervisorApi
from sightd.daemon.outputs.manager import OutputManager
from sightd.daemon.reload import Reloads, try_new_recordings
from sightd.daemon.signals import SighupHandler, stop_on_signals_in_time
from sightd.daemon.systemd import notify
from sightd.daemon.tasks import Tasks
from sightd.plugins.pipeline.runner import Outcome
from sightd.plugins.pipeline.serialize import outcome_message

log = logging.getLogger(__name__)


def run_daemon(path: Path, sighup: SighupHandler) -> None:
    async def run(setup: ResolvedConfig) -> None:
        supervisor = Supervisor(setup)
        stop_on_signals_in_time(supervisor.stop)
        sighup.connect(lambda: supervisor.reload(path), supervisor.stop)
        async with supervisor:
            await supervisor.serve()

    asyncio.run(run(resolve_config(path)))


class Supervisor:
    """Inside `async with`, its outputs are open. `observer` sees each analysed frame, valid only during the call."""

    def __init__(self, setup: ResolvedConfig, observer: Callable[[Message, Frame], None] | None = None) -> None:
        self._observer = observer
        self._setup = setup
        self._version = version("sightd")
        self._seq = 0
        self._was_stopped = False
        self._tasks, self._scheduler = Tasks(), Scheduler()
        self._roster = CameraManager(self._scheduler, self._tasks, self._publish_state)
        self._status = Status(self._scheduler, lambda: self._engine)
        host = SupervisorApi(
            self._scheduler,
            self._roster,
            self._status,
            lambda: self._engine,
            lambda: self._outlets.losses(),
            self._tasks.ending.is_set,
        )
        self._outlets: OutputManager = OutputManager(self._hello, host)
        self._reloads = Reloads(self._status, self._prepare, self._change_to)
        self._engine = self._make_engine(setup)

    async def __aenter__(self) -> Self:
        try:
            self._outlets.open(self._setup.config.outputs)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._outlets.publish(*self._roster.close())
        self._scheduler.requests.close()
        await self._outlets.close(in_a_hurry=self._was_stopped)

    def stop(self) -> None:
        self._was_stopped = True
        self._tasks.ending.set()

    def reload(self, path: Path) -> None:
        self._reloads.ask(path)

    async def serve(self) -> None:
        """Returns when every source has ended, and on `stop`."""
        self._tasks.start(self._operate())
        try:
            await self._tasks.ending.wait()
        finally:
            notify("STOPPING=1")
            await self._tasks.finish()

    async def _operate(self) -> None:
        self._engine.start(self._tasks)
        self._roster.change_to(self._setup)
        await self._engine.wait_until_loaded()
        await self._outlets.start()
        self._log_arrangement()
        self._status.notify("READY=1")
        self._engine.serve()
        await self._roster.open_cameras()
        self._tasks.start(self._status.keep_reporting(self._outlets.publish))
        await self._reloads.run()

    def _make_engine(self, setup: ResolvedConfig) -> InferenceClient:
        return InferenceClient(setup, self._scheduler, self._publish_outcome, self._status.notify)

    async def _prepare(self, setup: ResolvedConfig) -> InferenceClient:
        """The running engine if it will do, or else a new one, which loads while the other goes on."""
        await try_new_recordings(self._setup.config, setup.config)
        if self._engine.can_run(setup):
            return self._engine
        engine = self._make_engine(setup)
        engine.start(self._tasks)
        try:
            await engine.wait_until_loaded()
        except asyncio.CancelledError:
            engine.stop()
            raise
        return engine

    async def _change_to(self, setup: ResolvedConfig, engine: InferenceClient) -> None:
        old_setup, old_engine = self._setup, self._engine
        try:
            async with self._outlets.changing_to(setup.config.outputs):
                async with self._scheduler.turn:
                    self._outlets.publish(*self._roster.change_to(setup, is_new_engine=engine is not old_engine))
                    self._setup, self._engine = setup, engine
                    engine.adopt(setup)
                    engine.restarts = old_engine.restarts
                    if engine is not old_engine:
                        old_engine.stop()
                        engine.serve()
                    if engine is not old_engine or setup.config.cameras != old_setup.config.cameras:
                        self._outlets.publish(self._hello())
                await self._roster.open_cameras()
        except SightdError:
            if engine is not old_engine:
                engine.stop()
            raise
        self._log_arrangement("reloaded: ")

    def _log_arrangement(self, prefix: str = "") -> None:
        models = ", ".join(f"{card.name} runs on {self._engine.backend_of(card)}" for card in self._engine.cards)
        log.info("%s%s; publishing on %s", prefix, models, self._outlets)

    def _hello(self) -> Message:
        fields = self._status.hello_fields(self._setup.cards[0])
        return message("hello", seq=self._seq, time=round(time.time(), 3), version=self._version, **fields)

    def _publish_state(self, lane: Lane) -> None:
        if lane.feed.state != "online" or not lane.detecting:
            self._outlets.publish(*lane.analysis.interrupt(lane.feed.state if lane.detecting else "paused"))
        self._seq += 1
        self._outlets.publish(
            message("camera", camera=lane.name, seq=self._seq, time=round(time.time(), 3), **lane.state)
        )
        self._status.notify()

    def _publish_outcome(self, lane: Lane, frame: Captured, outcome: Outcome) -> None:
        self._seq += 1
        content = outcome_message(
            outcome,
            lane.feed.camera.rules,
            seq=self._seq,
            frame=lane.number_of(frame),
            time=frame.wall_time,
            age=lane.count_analysed(frame, outcome),
        )
        self._outlets.publish(content, *outcome.events)
        self._outlets.publish_frame(content, outcome.scene.frame)
        if self._observer:
            self._observer(content, outcome.scene.frame)
