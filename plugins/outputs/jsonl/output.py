"""Appends the socket's messages to a file. The event loop only queues them."""

import asyncio
import errno
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le

from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.plugins.outputs.common.filter import Filter
from sightd.plugins.outputs.common.name_lists import as_set, check_lists
from sightd.plugins.outputs.common.paths import claim_folder, daemon_state
from sightd.plugins.outputs.common.retention import MEGABYTE, Megabytes
from sightd.plugins.outputs.jsonl.rotating_file import RotatingFile
from sightd.plugins.outputs.jsonl.stream import is_stream
from sightd.plugins.outputs.jsonl.writer import Destination, JsonlWriter

log = logging.getLogger(__name__)

CLAIM_SECONDS = 3.0
_NAME = "events.jsonl"


@dataclass(frozen=True)
class JsonlOptions:
    name_lists: ClassVar = ("cameras", "labels")

    path: Path | None = None
    types: tuple[Literal["hello", "detections", "event", "camera", "status"], ...] = ("event", "camera")
    cameras: tuple[str, ...] | None = None
    labels: tuple[str, ...] | None = None
    min_score: Annotated[float, Ge(0), Le(1)] | None = None
    max_megabytes: Megabytes = 10
    old_files: Annotated[int, Ge(0), Le(100)] = 4

    def __post_init__(self) -> None:
        check_lists(types=self.types, cameras=self.cameras, labels=self.labels)

    @property
    def writes_to(self) -> Path:
        return self.path or daemon_state() / _NAME

    def written_folders(self) -> list[Path]:
        """A file is rotated where it is, not beside a link to it."""
        return [] if self.path is None or is_stream(self.path) else [self.path.resolve().parent, self.path.parent]


class JsonlOutput:
    Options: ClassVar[type] = JsonlOptions
    wants_status: ClassVar[bool] = True

    def __init__(self, options: JsonlOptions) -> None:
        self.path = options.writes_to
        file = RotatingFile(self.path, round(options.max_megabytes * MEGABYTE), options.old_files)
        self._destination, self._types = Destination(self.path, file), frozenset(options.types)
        self._filter = Filter(self._types, as_set(options.cameras), as_set(options.labels), options.min_score)
        self._scribe: JsonlWriter | None = None

    def __str__(self) -> str:
        return str(self.path)

    @property
    def lost(self) -> int:
        return self._scribe.losses.count if self._scribe else 0

    def open(self) -> None:
        """The path is tried in `start`, which can wait for a dead mount without holding up the cameras."""

    async def start(self, hello: Callable[[], Message]) -> None:
        outcome: Future[str] = Future()
        outcome.set_running_or_notify_cancel()
        # Not the loop's executor, whose threads the process waits for as it exits.
        threading.Thread(target=self._try_path, args=(outcome,), name="jsonl", daemon=True).start()
        try:
            place = await asyncio.wait_for(asyncio.wrap_future(outcome), CLAIM_SECONDS)
        except TimeoutError:
            log.warning('the output "jsonl" gets no answer from the disk of %s, and keeps what it can', self.path)
            place = os.path.abspath(self.path)
        self._scribe = JsonlWriter.join(place, self._destination)
        if "hello" in self._types:
            self.publish(hello())

    def publish(self, message: Message) -> None:
        wanted = self._filter.apply(message) if message["type"] in self._types else None
        if wanted and self._scribe and not self._scribe.is_repeat(message):
            self._scribe.add(wanted)

    async def close(self) -> None:
        if self._scribe:
            await self._scribe.leave(self._destination)

    def _try_path(self, outcome: Future[str]) -> None:
        try:
            self._claim()
            outcome.set_result(os.path.realpath(self.path))
        except Exception as cause:
            outcome.set_exception(cause)

    def _claim(self) -> None:
        """Refuses what the user has to mend. A full disk or a pipe with no reader may be better later."""
        try:
            if not is_stream(self.path):
                claim_folder(self.path.parent, "jsonl")
                os.close(self._destination.file.open())
            elif self.path.is_block_device() or not os.access(self.path, os.W_OK):
                raise SightdError(
                    f"{self.path} is no pipe or terminal that this user may write; set outputs.jsonl.path"
                )
        except OSError as cause:
            # A folder is missing only if the disk had no room for it.
            if cause.errno not in (errno.ENOSPC, errno.EDQUOT) and os.path.isdir(self.path.parent):
                problem = f"cannot write {self.path}: {cause.strerror}"
                raise SightdError(f"{problem}; set outputs.jsonl.path to a file that this user may write") from None
