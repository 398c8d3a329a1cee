"""Appends the socket's messages to a file, and marks where some were lost."""

import asyncio
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le, MinLen

from sightd.core.errors import SightdError
from sightd.core.messages import Message, message, to_json
from sightd.core.state import daemon_state
from sightd.plugins.context import OutputContext
from sightd.plugins.delivery import QueuePolicy
from sightd.plugins.outputs.common.filter import Filter, Names
from sightd.plugins.outputs.common.paths import NO_ROOM, claim_folder
from sightd.plugins.outputs.common.retention import MEGABYTE, Megabytes
from sightd.plugins.outputs.jsonl.files import RotatingFile, Stream, is_stream
from sightd.plugins.outputs.jsonl.selection import Selection

log = logging.getLogger(__name__)

POLICY = QueuePolicy(capacity=4 * MEGABYTE, batch=200, max_pause=2, rest=0.2)
CHECK_SECONDS = 3.0

_Type = Literal["hello", "detections", "event", "camera", "status"]


@dataclass(frozen=True)
class JsonlOptions:
    name_lists: ClassVar = ("cameras", "labels")

    path: Path | None = None
    types: Annotated[tuple[_Type, ...], MinLen(1)] = ("event", "camera")
    cameras: Names | None = None
    labels: Names | None = None
    min_score: Annotated[float, Ge(0), Le(1)] | None = None
    max_megabytes: Megabytes = 10
    old_files: Annotated[int, Ge(0), Le(100)] = 4

    @property
    def writes_to(self) -> Path:
        return self.path or daemon_state() / "events.jsonl"

    def written_folders(self) -> list[Path]:
        """A file is rotated where it is, not beside a link to it."""
        return [] if self.path is None or is_stream(self.path) else [self.path.resolve().parent, self.path.parent]


@dataclass
class _State:
    """What outlives a reload."""

    selection: Selection = field(default_factory=Selection)
    stream: Stream = field(default_factory=Stream)
    missed: int = 0


class JsonlOutput:
    Options: ClassVar[type] = JsonlOptions
    wants_status = wants_context = True
    context: OutputContext

    def __init__(self, options: JsonlOptions) -> None:
        self._path = options.writes_to
        self._file = RotatingFile(self._path, options.max_megabytes * MEGABYTE, options.old_files)
        self._filter = Filter(options.types, options.cameras, options.labels, options.min_score)
        self._state = _State()

    def __str__(self) -> str:
        return str(self._path)

    def open(self) -> None:
        """The path is checked in `start`, which can wait for a dead mount without holding up the cameras."""

    async def start(self, hello: Callable[[], Message]) -> None:
        self._state = self.context.state.setdefault("jsonl", self._state)
        try:
            await asyncio.wait_for(self.context.run_blocking(self._check_path), CHECK_SECONDS)
        except TimeoutError:
            log.warning('the output "%s" gets no answer from the disk of %s', self.context.name, self._path)
        self._state.selection.filter, self._state.selection.started = self._filter, self.context.queue.begun
        self.context.queue.start(self._send, POLICY)
        self.publish(hello())

    def publish(self, message: Message) -> None:
        started = self.context.queue.begun
        for content in self._state.selection.select(message):
            phase = content.get("phase")
            is_queued = self._put(content, force=phase == "end" and content["id"] in started)
            if is_queued and phase in ("start", "update"):
                started[content["id"]] = True

    async def close(self) -> None:
        if not self.context.has_successor:
            await self.context.run_blocking(self._state.stream.close)

    def _put(self, content: Message, *, force: bool) -> bool:
        """An item of the queue is a list of lines: a message, after the `gap` that stands for those lost before it."""
        gap = [message("gap", missed=self._state.missed)] if self._state.missed else []
        lines = [f"{to_json(part)}\n" for part in (*gap, content)]
        # Half of the room is kept for events, which a flood of detections would otherwise shut out in a minute.
        share = 0.5 if content["type"] in ("detections", "status") else 1
        is_queued = self.context.queue.put(
            lines, size=len(lines[-1]), force=force, share=share, durable=content["type"] == "event"
        )
        self._state.missed = 0 if is_queued else self._state.missed + 1
        return is_queued

    async def _send(self, items: list[list[str]]) -> None:
        await self.context.run_blocking(self._write, items)
        if self._state.missed and len(self.context.queue) == len(items):
            # No message may follow for hours, so the gap does not wait for one.
            missed, self._state.missed = self._state.missed, 0
            self._put(message("gap", missed=missed), force=True)

    def _write(self, items: list[list[str]]) -> None:
        """Takes each line out of its item once it is written, so that another try does not repeat it."""
        try:
            for lines in items:
                while lines:
                    if is_stream(self._path):
                        self._state.stream.append(self._path, lines[0].encode())
                    else:
                        self._state.stream.close()
                        self._file.append(lines[0].encode())
                    del lines[0]
        except OSError as cause:
            raise SightdError(f"cannot write {self._path}: {cause.strerror}") from None

    def _check_path(self) -> None:
        """Refuses what the user has to mend. A full disk or a pipe with no reader may be better later."""
        advice = "set outputs.jsonl.path to a file, pipe or terminal that this user may write"
        try:
            if not is_stream(self._path):
                claim_folder(self._path.parent, "jsonl")
                self._file.open().close()
            elif self._path.is_block_device() or not os.access(self._path, os.W_OK):
                raise SightdError(f"cannot write {self._path}; {advice}")
        except OSError as cause:
            if cause.errno not in NO_ROOM:
                raise SightdError(f"cannot write {self._path}: {cause.strerror}; {advice}") from None
