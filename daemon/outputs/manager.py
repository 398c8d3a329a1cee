"""The outputs that are open, and how they change at a reload."""

import asyncio
import contextlib
import logging
import os
import re
from collections.abc import AsyncIterator, Callable, Iterable

from sightd.config.schema import Plugin
from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.core.records import Frame
from sightd.daemon.outputs.runner import OutputRunner
from sightd.plugins.context import DaemonApi

log = logging.getLogger(__name__)

_CLOSE_SECONDS = 5.0
_HURRIED_CLOSE_SECONDS = 0.8


class OutputManager:
    def __init__(self, hello: Callable[[], Message], host: DaemonApi) -> None:
        self._hello, self._host = hello, host
        self._serving: list[OutputRunner] = []
        self._unclosed: list[OutputRunner] = []

    def __str__(self) -> str:
        return ", ".join(map(str, self._serving))

    def losses(self) -> dict[str, int]:
        return {outlet.plugin.name: outlet.lost for outlet in self._serving}

    def open(self, plugins: Iterable[Plugin]) -> None:
        for plugin in plugins:
            self._unclosed.append(outlet := OutputRunner(plugin, self._host))
            outlet.open()

    async def start(self) -> None:
        for outlet in self._unclosed:
            await outlet.start(self._hello)
        self._serving = list(self._unclosed)

    def publish(self, *messages: Message) -> None:
        for content in messages:
            for outlet in self._serving:
                if content["type"] != "status" or outlet.wants_status:
                    outlet.publish(content)

    def publish_frame(self, content: Message, frame: Frame) -> None:
        for outlet in self._serving:
            if outlet.wants_frames:
                outlet.publish_frame(content, frame)

    async def close(self, *, in_a_hurry: bool) -> None:
        await self._close(self._unclosed, _HURRIED_CLOSE_SECONDS if in_a_hurry else _CLOSE_SECONDS)

    @contextlib.asynccontextmanager
    async def changing_to(self, plugins: tuple[Plugin, ...]) -> AsyncIterator[None]:
        """Adds the new outputs, and after the block closes the old ones. A `SightdError` undoes it all."""
        before = [outlet.plugin for outlet in self._serving]
        try:
            # Last come those that cost a running output its place, so that another's failure spares it.
            for blocked in [it for it in plugins if it not in before and not await self._add_beside(it)]:
                await self._close(it for it in self._serving if it.plugin.name == blocked.name)
                await self._add(OutputRunner(blocked, self._host))
            yield
        except SightdError:
            await self._restore(before)
            raise
        await self._close(outlet for outlet in self._serving if outlet.plugin not in plugins)

    async def _add_beside(self, plugin: Plugin) -> bool:
        """False if its predecessor is in the way."""
        outlet = OutputRunner(plugin, self._host)
        try:
            await self._add(outlet)
        except SightdError:
            # Its predecessor may hold the path or the port. One that is elsewhere keeps its subscribers.
            if _place_of(outlet) not in map(_place_of, self._serving):
                raise
            return False
        return True

    async def _add(self, outlet: OutputRunner) -> None:
        self._unclosed.append(outlet)
        try:
            outlet.open()
            await outlet.start(self._hello)
        except SightdError:
            await self._close([outlet])
            raise
        self._serving.append(outlet)

    async def _restore(self, plugins: list[Plugin]) -> None:
        await self._close(outlet for outlet in self._serving if outlet.plugin not in plugins)
        for plugin in plugins:
            if all(outlet.plugin != plugin for outlet in self._serving):
                try:
                    await self._add(OutputRunner(plugin, self._host))
                except SightdError as error:
                    log.error('the output "%s" stays closed until the next reload: %s', plugin.name, error)

    async def _close(self, outlets: Iterable[OutputRunner], seconds: float = _CLOSE_SECONDS) -> None:
        closing = list(outlets)
        self._serving = [outlet for outlet in self._serving if outlet not in closing]
        self._unclosed = [outlet for outlet in self._unclosed if outlet not in closing]
        await asyncio.gather(*(outlet.close(seconds) for outlet in closing))


def _place_of(outlet: OutputRunner) -> tuple[str, str]:
    """The same however a path is spelt, and for a port on any address."""
    port = re.fullmatch(r"\w+://.*:(\d+)/?", place := str(outlet))
    return outlet.plugin.name, port[1] if port else os.path.realpath(place)
