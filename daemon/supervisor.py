"""The daemon's main process. It schedules and publishes, and never opens a camera or runs a model."""

import asyncio
import contextlib
import logging
import os
import signal
import time
from collections import Counter
from collections.abc import Callable
from importlib.metadata import version
from typing import Self

from sightd.core.errors import SourceError
from sightd.core.messages import Message, detections_message, message
from sightd.core.records import Findings, Frame
from sightd.daemon.camera import CameraFeed
from sightd.daemon.capture_protocol import Captured
from sightd.daemon.engine import Engine
from sightd.daemon.notify import notify, watchdog_period
from sightd.daemon.outlet import Outlet
from sightd.daemon.scheduler import Scheduler
from sightd.daemon.setup import Setup
from sightd.daemon.slots import SlotMaps

log = logging.getLogger(__name__)

_PINGS_PER_PERIOD = 4


def run_daemon(setup: Setup) -> None:
    async def run() -> None:
        async with Supervisor(setup) as supervisor:
            await supervisor.serve()

    asyncio.run(run())


class Supervisor:
    """Inside `async with`, its outputs are open. `observer` sees each analysed frame, valid only during the call."""

    def __init__(self, setup: Setup, observer: Callable[[Frame, Findings], None] | None = None) -> None:
        self._observer, self._slot_maps = observer, SlotMaps()
        self._ready, self._stopping = asyncio.Event(), asyncio.Event()
        self._card = setup.card
        self._version = version("sightd")
        self._seq = 0
        self._outputs = [Outlet(output) for output in setup.config.outputs]
        scheduler = Scheduler()
        self._feeds = [CameraFeed(camera, self._publish_state, scheduler.wake) for camera in setup.config.cameras]
        for feed in self._feeds:
            scheduler.add(feed)
        self._slots = [slot for feed in self._feeds for slot in feed.slots]
        self._engine = Engine(setup, self._slots, scheduler, self._publish_findings, self._notify_status)

    async def __aenter__(self) -> Self:
        # Under nohup, a hang-up stays ignored.
        hang_up = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
        for number in (signal.SIGTERM, signal.SIGINT, *hang_up):
            asyncio.get_running_loop().add_signal_handler(number, self.stop)
        async with contextlib.AsyncExitStack() as stack:
            for slot in self._slots:
                stack.callback(os.close, slot)
            for output in self._outputs:
                stack.push_async_callback(output.close)
                output.open()
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cleanup.aclose()

    def stop(self) -> None:
        self._stopping.set()

    async def serve(self) -> None:
        """Returns when every source has ended, on `stop`, and on SIGTERM, SIGINT or SIGHUP."""
        jobs = (self._stopping.wait(), self._engine.run(), self._watch_cameras(), self._keep_ready())
        tasks = [asyncio.create_task(job) for job in jobs]
        finished, unfinished = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        notify("STOPPING=1")
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        for task in finished:
            task.result()

    async def _keep_ready(self) -> None:
        await self._engine.loaded.wait()
        for output in self._outputs:
            await output.start(self._hello)
        outputs = ", ".join(map(str, self._outputs))
        log.info("%s runs on %s; publishing on %s", self._card.name, self._engine.backend, outputs)
        notify("READY=1", self._status())
        self._ready.set()
        await self._feed_watchdog()

    async def _watch_cameras(self) -> None:
        async with asyncio.TaskGroup() as group:
            for feed in self._feeds:
                group.create_task(feed.run(self._ready))
        if failed := [feed.camera.name for feed in self._feeds if feed.state != "ended"]:
            raise SourceError(f"every source has stopped, and {', '.join(failed)} did so with an error")

    async def _feed_watchdog(self) -> None:
        """Pings stop when this loop hangs, or when the engine has missed its deadline and is not back."""
        period = watchdog_period()
        while period:
            await self._engine.loaded.wait()
            notify("WATCHDOG=1")
            await asyncio.sleep(period / _PINGS_PER_PERIOD)
        await asyncio.Event().wait()

    def _status(self) -> str:
        states = ", ".join(f"{count} {state}" for state, count in Counter(feed.state for feed in self._feeds).items())
        return f"STATUS={' '.join(self._card.name.split())} on {self._engine.backend}; cameras: {states}"

    def _notify_status(self) -> None:
        notify(self._status())

    def _hello(self) -> Message:
        return message(
            "hello",
            seq=self._seq,
            time=round(time.time(), 3),
            version=self._version,
            model=self._card.name,
            backend=self._engine.backend,
            labels=self._card.labels,
            cameras={feed.camera.name: feed.status for feed in self._feeds},
        )

    def _publish_state(self, feed: CameraFeed) -> None:
        self._seq += 1
        self._publish(
            message("camera", camera=feed.camera.name, seq=self._seq, time=round(time.time(), 3), **feed.status)
        )
        self._notify_status()

    def _publish_findings(self, feed: CameraFeed, frame: Captured, findings: Findings) -> None:
        self._seq += 1
        self._publish(
            detections_message(
                camera=feed.camera.name,
                seq=self._seq,
                frame=frame.index,
                time=frame.wall_time,
                age=time.monotonic() - frame.monotonic_time,
                size=frame.format.upright_size,
                findings=findings,
            )
        )
        if self._observer:
            self._observer(self._slot_maps.frame(frame.slot, frame.format), findings)

    def _publish(self, content: Message) -> None:
        for output in self._outputs:
            output.publish(content)
