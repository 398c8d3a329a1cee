"""The daemon's main process. It schedules and publishes, and never opens a camera or runs a stage or a model."""

import asyncio
import logging
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Self

from sightd.core.errors import SightdError
from sightd.core.messages import Message, message
from sightd.core.state import state_file
from sightd.core.store import StateStore
from sightd.daemon.cameras.camera import Services
from sightd.daemon.cameras.manager import CameraManager
from sightd.daemon.configuration import ResolvedConfig, resolve_config
from sightd.daemon.control import Command, control_socket
from sightd.daemon.heap import keep_supervisor_heap_small
from sightd.daemon.inference.client import InferenceClient
from sightd.daemon.inference.requests import Requests
from sightd.daemon.inference.scheduler import Scheduler
from sightd.daemon.ipc.fork import call_in_fork
from sightd.daemon.ipc.shared_memory import SharedMemory
from sightd.daemon.metrics.status import Status
from sightd.daemon.outputs.api import SupervisorApi
from sightd.daemon.outputs.manager import CLOSE_SECONDS, HURRIED_CLOSE_SECONDS, OutputManager
from sightd.daemon.outputs.runner import MakeOutput, make_output
from sightd.daemon.reload import Reloader
from sightd.daemon.settings import SettingsEditor
from sightd.daemon.signals import SighupHandler, exiting_in_time, stop_on_signals_in_time
from sightd.daemon.systemd import notify
from sightd.daemon.tasks import Tasks
from sightd.daemon.video_check import check_new_videos

log = logging.getLogger(__name__)


def run_daemon(path: Path, sighup: SighupHandler) -> None:
    async def run(resolved: ResolvedConfig) -> None:
        async with StateStore().saving(state_file(path)) as store:
            supervisor = Supervisor(resolved, store=store)
            reload = partial(supervisor.reloader.ask, path)
            stop_on_signals_in_time(supervisor.stop)
            sighup.connect(reload, supervisor.stop)
            with exiting_in_time():
                async with supervisor, control_socket(path, supervisor.commands(path), supervisor.health):
                    await supervisor.serve()

    def read() -> ResolvedConfig:
        resolved = resolve_config(path, needs_files=False)
        # Choosing these may read a card.
        _ = resolved.closer_cards
        return resolved

    # pydantic and the readers of models would stay in memory for good.
    first = call_in_fork(read)
    keep_supervisor_heap_small()
    asyncio.run(run(first))


class Supervisor:
    """Inside `async with`, its outputs are open."""

    def __init__(
        self, resolved: ResolvedConfig, make: MakeOutput = make_output, store: StateStore | None = None
    ) -> None:
        store = store or StateStore()
        self._version = version("sightd")
        self._was_stopped = False
        self._tasks, self._scheduler, self._memory = Tasks(), Scheduler(), SharedMemory.create()
        self._requests, self._outputs = Requests(self._scheduler), OutputManager(self._hello, make, store)
        services = Services(
            self._memory,
            self._scheduler,
            self._outputs,
            store,
            input_of=lambda card: self._engine.input_of(card),
            closer_card_of=lambda camera: self._engine.resolved.closer_cards.get(camera),
            default_max_age=lambda: self._cameras.default_max_age(),
            on_state=lambda: self._status.notify(),
        )
        self._cameras: CameraManager = CameraManager(self._tasks, services)
        self._status: Status = Status(self._cameras, self._outputs, lambda: self._engine)
        self._engine: InferenceClient = self._make_engine(resolved)
        self.reloader = Reloader(self._status, self._prepare, self._reload_to)
        self._settings = SettingsEditor(store, lambda: self._engine.resolved, self._edit_to, self.reloader.in_turn)
        self._outputs.daemon = SupervisorApi(
            self._cameras,
            self._outputs,
            self._requests,
            self._status,
            lambda: self._engine,
            self._tasks.ending.is_set,
            self._settings,
        )

    async def __aenter__(self) -> Self:
        try:
            self._outputs.open(self._engine.resolved.config.outputs)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        for camera in self._cameras.running:
            camera.end_events("stopped")
        self._scheduler.withdraw_all(self._requests.share)
        await self._outputs.close(HURRIED_CLOSE_SECONDS if self._was_stopped else CLOSE_SECONDS)
        self._memory.close()

    def commands(self, path: Path) -> dict[str, Command]:
        """What `sightd reload` and other commands can ask for."""
        cameras = self._cameras
        return {
            "reload": partial(self.reloader.ask, path),
            "arm": self._outputs.arming.switch,
            "detection": cameras.switch,
            "links": self._outputs.sign_in_links,
            "mark": cameras.mark,
            "unmark": cameras.unmark,
            "marks": cameras.marks,
        }

    def health(self) -> Message:
        return self._status.health_fields()

    def stop(self) -> None:
        self._was_stopped = True
        self._tasks.ending.set()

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
        self._cameras.change_to(self._engine.resolved)
        await self._engine.wait_until_loaded()
        await self._outputs.start()
        self._log_setup()
        self._status.notify("READY=1")
        self._engine.serve()
        self._cameras.may_open.set()
        self._tasks.start(self._status.keep_reporting(self._outputs.publish))
        await self._settings.forget_lapsed()
        await self.reloader.run()

    def _make_engine(self, resolved: ResolvedConfig) -> InferenceClient:
        return InferenceClient(resolved, self._scheduler, self._memory, self._status.notify)

    async def _prepare(self, resolved: ResolvedConfig) -> InferenceClient:
        """Returns the running engine if it will do, or else a new one, which loads while the other goes on."""
        await check_new_videos(self._engine.resolved.config, resolved.config)
        if await asyncio.to_thread(self._engine.can_run, resolved):
            return self._engine
        engine = self._make_engine(resolved)
        self._engine.start_successor(engine)
        try:
            await engine.wait_until_loaded()
        except asyncio.CancelledError:
            engine.stop()
            raise
        return engine

    async def _reload_to(self, resolved: ResolvedConfig, engine: InferenceClient) -> None:
        await self._change_to(resolved, engine)
        await self._settings.forget_lapsed()
        self._log_setup("reloaded: ")

    async def _edit_to(self, resolved: ResolvedConfig) -> None:
        await self._change_to(resolved, await self._prepare(resolved))

    async def _change_to(self, resolved: ResolvedConfig, engine: InferenceClient) -> None:
        old_engine, old_cameras = self._engine, self._engine.resolved.config.cameras
        try:
            await self._outputs.change_to(resolved.config.outputs)
        except SightdError:
            if engine is not old_engine:
                engine.stop()
            raise
        await self._cameras.close_obsolete(resolved)
        self._engine, engine.resolved, engine.restarts = engine, resolved, old_engine.restarts
        if engine is not old_engine:
            old_engine.retire()
            engine.serve()
        self._cameras.change_to(resolved)
        if engine is not old_engine or resolved.config.cameras != old_cameras:
            self._outputs.publish(self._hello())

    def _log_setup(self, prefix: str = "") -> None:
        resolved = self._engine.resolved
        models = ", ".join(f"{card.name} runs on {self._engine.backend_of(card)}" for card in resolved.cards)
        if closer := sorted({card.name for card in resolved.closer_cards.values()}):
            models += f"; {' and '.join(closer)} for the closer look"
        log.info("%s%s; publishing on %s", prefix, models, self._outputs)

    def _hello(self) -> Message:
        fields = self._status.hello_fields(self._engine.resolved.cards[0])
        return message("hello", seq=self._outputs.seq, time=round(time.time(), 3), version=self._version, **fields)
