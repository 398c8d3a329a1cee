"""The outputs that are open, and how they change at a reload."""

import asyncio
import contextlib
import logging
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from sightd.config.schema import Plugin
from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.core.store import StateStore
from sightd.daemon.outputs.arming import Arming
from sightd.daemon.outputs.open_events import OpenEvents
from sightd.daemon.outputs.pictures import PictureChooser, PictureRequest
from sightd.daemon.outputs.runner import Backlog, MakeOutput, OutputRunner, make_output
from sightd.daemon.outputs.succession import Identity, find_predecessors
from sightd.plugins.context import DaemonApi, OutputContext, OutputStats

log = logging.getLogger(__name__)

CLOSE_SECONDS = 5.0
HURRIED_CLOSE_SECONDS = 0.8


class OutputManager:
    daemon: DaemonApi

    def __init__(
        self, hello: Callable[[], Message], make: MakeOutput = make_output, store: StateStore | None = None
    ) -> None:
        self.seq, self.store = 0, store or StateStore()
        self._slots, self._open_events = self.store.table("outputs"), OpenEvents(self.store)
        self.arming = Arming(self.store)
        self._hello, self._make = hello, make
        self._serving: list[OutputRunner] = []
        self._unclosed: list[OutputRunner] = []
        self._pictures = PictureChooser(lambda: self._serving)
        self._change: asyncio.Task[None] | None = None

    def __str__(self) -> str:
        return ", ".join(map(str, self._serving))

    def stats(self) -> dict[str, OutputStats]:
        return {runner.context.name: runner.context.stats() for runner in self._serving or self._unclosed}

    def next_seq(self) -> int:
        self.seq += 1
        return self.seq

    def open(self, plugins: Sequence[Plugin]) -> None:
        """Each output takes over what its predecessor in the last run has left."""
        added = _identities([self._new_runner(plugin) for plugin in plugins])
        saved = {slot: Identity(**fields) for slot, fields in self._slots.items()}
        for runner, slot in find_predecessors(added, saved, [identity.kind for identity in saved.values()]).items():
            runner.context = OutputContext(runner.plugin.name, self.daemon, self.store, slot)
        for runner in added:
            self._open(runner)
        _number(self._unclosed)

    async def start(self) -> None:
        for runner in self._unclosed:
            await runner.start(self._hello)
        self._serving = list(self._unclosed)
        self._save_slots()
        self.publish(*self._open_events.ends())

    def publish(self, *messages: Message) -> None:
        for message in messages:
            self._open_events.note(message)
            if message["type"] == "event":
                message = message | self._event_fields(message)
            for runner in self._serving:
                if message["type"] != "status" or runner.wants_status:
                    runner.call("publish", message)
            if message["type"] == "event":
                self._pictures.note(message)

    def sign_in_links(self) -> list[str]:
        return [link for runner in self._serving if (link := runner.call("sign_in_link"))]

    def call(self, method: str, *arguments: object) -> list[Any]:
        """Calls a hook of each output that has it, and returns the answers other than None."""
        return [answer for runner in self._serving if (answer := runner.call(method, *arguments)) is not None]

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
        added = [self._new_runner(plugin) for plugin in plugins if plugin not in running]
        predecessors = find_predecessors(_identities(added), _identities(leaving), [plugin.name for plugin in running])
        changes: dict[OutputRunner, OutputRunner | None] = {}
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
            self._save_slots()
            raise
        await asyncio.gather(*(self._stop(runner) for runner in leaving if runner not in predecessors.values()))
        self._serving.sort(key=lambda runner: plugins.index(runner.plugin))
        _number(self._serving)
        self._save_slots()

    def _event_fields(self, event: Message) -> Message:
        """Where two outputs give the same field, the first one's holds."""
        fields: Message = {} if self.arming.is_armed else {"disarmed": True}
        for runner in self._serving:
            if not runner.backlog:
                fields = (runner.call("event_fields", event) or {}) | fields
        return fields

    def _new_runner(self, plugin: Plugin) -> OutputRunner:
        return OutputRunner(plugin, self.daemon, self._make, self.store)

    def _save_slots(self) -> None:
        """Notes whose each slot of the state is, and empties those of outputs that are gone."""
        in_use = {runner.context.slot: asdict(runner.identity) for runner in self._serving}
        self._slots.update(in_use)
        for slot in self._slots.keys() - in_use.keys():
            kind = self._slots.pop(slot)["kind"]
            if count := len(self.store.table(f"{slot}/queue")):
                log.error('an output "%s" was removed, and with it %d item(s) that waited for it', kind, count)
            if self.store.folder:
                asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, self.store.folder / slot, True)
        for name in self.store.table_names():
            if name.startswith("@") and name.partition("/")[0] not in in_use:
                self.store.remove_table(name)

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
            return self._new_runner(new.plugin)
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
            restored = self._new_runner(old.plugin)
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
        for queue in runner.context.queues:
            queue.name = kind if counts[kind] == 1 else f"{kind}-{counts[kind]}"


def _identities(runners: list[OutputRunner]) -> dict[OutputRunner, Identity]:
    return {runner: runner.identity for runner in runners}
