"""The outputs that are open, and how they change at a reload."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass

from sightd.config.schema import Plugin
from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.daemon.outputs.pictures import PictureChooser, PictureRequest
from sightd.daemon.outputs.runner import Backlog, MakeOutput, OutputRunner, make_output
from sightd.plugins.context import DaemonApi, OutputStats

log = logging.getLogger(__name__)

CLOSE_SECONDS = 5.0
HURRIED_CLOSE_SECONDS = 0.8


class OutputManager:
    daemon: DaemonApi

    def __init__(self, hello: Callable[[], Message], make: MakeOutput = make_output) -> None:
        self.seq = 0
        self._hello, self._make = hello, make
        self._serving: list[OutputRunner] = []
        self._unclosed: list[OutputRunner] = []
        self._pictures = PictureChooser(lambda: self._serving)
        self._change: asyncio.Task[None] | None = None

    def __str__(self) -> str:
        return ", ".join(map(str, self._serving))

    def stats(self) -> dict[str, OutputStats]:
        return {runner.context.name: runner.context.stats() for runner in self._serving}

    def next_seq(self) -> int:
        self.seq += 1
        return self.seq

    def open(self, plugins: Sequence[Plugin]) -> None:
        for plugin in plugins:
            self._open(OutputRunner(plugin, self.daemon, self._make))
        _number(self._unclosed)

    async def start(self) -> None:
        for runner in self._unclosed:
            await runner.start(self._hello)
        self._serving = list(self._unclosed)

    def publish(self, *messages: Message) -> None:
        for message in messages:
            for runner in self._serving:
                if message["type"] != "status" or runner.wants_status:
                    runner.call("publish", message)
            if message["type"] == "event":
                self._pictures.note(message)

    def request_pictures(self, detections: Message) -> PictureRequest:
        return self._pictures.request(detections)

    async def close(self, seconds: float) -> None:
        if self._change and not self._change.done():
            seconds /= 2
            with contextlib.suppress(SightdError, TimeoutError):
                await asyncio.wait_for(self._change, seconds)
        await asyncio.gather(*(self._stop(runner, seconds) for runner in list(self._unclosed)))

    async def change_to(self, plugins: Sequence[Plugin]) -> None:
        """Each output that differs stops and hands its context to its successor, which then starts.

        After a `SightdError`, the outputs are as they were before.
        """
        self._change = asyncio.create_task(self._change_to(plugins))
        # It goes on when the daemon stops, or what waits for a successor would be lost.
        await asyncio.shield(self._change)

    async def _change_to(self, plugins: Sequence[Plugin]) -> None:
        running = [runner.plugin for runner in self._serving]
        leaving = [runner for runner in self._serving if runner.plugin not in plugins]
        added = [OutputRunner(plugin, self.daemon, self._make) for plugin in plugins if plugin not in running]
        predecessors, changes = self._predecessors(added, leaving), dict[OutputRunner, OutputRunner | None]()
        try:
            # Whatever can be claimed is claimed first, so that its failure costs no running output its clients.
            for new in added:
                old = predecessors.get(new)
                changes[await self._open_beside(new, old)] = old
            for new, old in changes.items():
                await self._replace(old, new)
        except SightdError:
            for new, old in reversed(changes.items()):
                await self._undo(old, new)
            raise
        await asyncio.gather(*(self._stop(runner) for runner in leaving if runner not in predecessors.values()))
        self._serving.sort(key=lambda runner: plugins.index(runner.plugin))
        _number(self._serving)

    def _predecessors(self, added: list[OutputRunner], leaving: list[OutputRunner]) -> dict[OutputRunner, OutputRunner]:
        """An output succeeds the one of its kind in the same place, or the only one of its kind that there was."""
        found: dict[OutputRunner, OutputRunner] = {}
        pairs = [(new, old) for new in added for old in leaving if old.plugin.name == new.plugin.name]
        # Webhooks to one server share a place, and each must get its own queue: the most alike are paired first.
        for new, old in sorted(pairs, key=lambda pair: _count_differences(*pair)):
            kind = new.plugin.name
            is_only = all(sum(runner.plugin.name == kind for runner in side) == 1 for side in (added, self._serving))
            if new not in found and old not in found.values() and (is_only or old.place == new.place):
                found[new] = old
        return found

    def _open(self, runner: OutputRunner) -> None:
        self._unclosed.append(runner)
        runner.open()

    async def _open_beside(self, new: OutputRunner, old: OutputRunner | None) -> OutputRunner:
        """Returns an output that is not yet open if its predecessor may hold its path or its port."""
        if old:
            new.context = old.context
        try:
            self._open(new)
        except SightdError:
            await self._discard(new)
            if old is None or old.place != new.place:
                raise
            return OutputRunner(new.plugin, self.daemon, self._make)
        return new

    async def _replace(self, old: OutputRunner | None, new: OutputRunner) -> None:
        new.backlog = (old and old.backlog) or Backlog(self._hello())
        self._serving.append(new)
        if old:
            new.context = old.context
            await self._stop(old, hand_over=True)
        if not new.is_open:
            self._open(new)
        await new.start(self._hello)

    async def _undo(self, old: OutputRunner | None, new: OutputRunner) -> None:
        if new not in self._serving:
            await self._discard(new)
        elif old is None:
            await self._stop(new)
        else:
            restored = OutputRunner(old.plugin, self.daemon, self._make)
            try:
                await self._replace(new, restored)
            except SightdError as error:
                log.error('the output "%s" stays closed until the next reload: %s', old.context.name, error)
                await self._stop(restored)

    async def _stop(self, runner: OutputRunner, seconds: float = CLOSE_SECONDS, *, hand_over: bool = False) -> None:
        if runner in self._serving:
            self._pictures.flush(runner)
            self._serving.remove(runner)
        if runner in self._unclosed:
            await runner.stop(seconds, hand_over=hand_over)
            self._unclosed.remove(runner)

    async def _discard(self, runner: OutputRunner) -> None:
        """Closes one that never started, and leaves its queue alone, since that may be its predecessor's."""
        if runner in self._unclosed:
            self._unclosed.remove(runner)
            await runner.close(CLOSE_SECONDS)


def _number(runners: list[OutputRunner]) -> None:
    counts = Counter[str]()
    for runner in runners:
        counts[kind := runner.plugin.name] += 1
        runner.context.queue.name = kind if counts[kind] == 1 else f"{kind}-{counts[kind]}"


def _count_differences(new: OutputRunner, old: OutputRunner) -> int:
    options = new.plugin.options
    names = [field.name for field in fields(options)] if is_dataclass(options) else []
    return sum(getattr(options, name) != getattr(old.plugin.options, name) for name in names)
