"""Queues one file's lines, writes them from a thread, and marks where some were lost."""

import itertools
import threading
from collections import deque
from pathlib import Path
from typing import NamedTuple

from sightd.core.errors import SightdError
from sightd.core.messages import Message, message
from sightd.plugins.outputs.common.background import Background, Losses
from sightd.plugins.outputs.common.shared_worker import SharedWorker
from sightd.plugins.outputs.jsonl.rotating_file import RotatingFile
from sightd.plugins.outputs.jsonl.stream import Stream, is_stream
from sightd.plugins.outputs.socket.client import as_line

MAX_QUEUED_BYTES = 4_000_000
_MAX_AT_ONCE = 200
_ROUTINE = ("detections", "status")


class Destination(NamedTuple):
    path: Path
    file: RotatingFile


class _Line(NamedTuple):
    text: bytes
    is_gap: bool = False


class JsonlWriter(SharedWorker[Destination]):
    def __init__(self, place: str) -> None:
        super().__init__(place)
        self.losses = Losses("jsonl", "message(s)")
        self._background = Background("jsonl", self._work, self._close_stream)
        self._stream: Stream | None = None
        self._lock = threading.Lock()
        self._queue: deque[_Line] = deque()
        self._queued_bytes = self._missed = 0

    def add(self, content: Message) -> None:
        line = _Line(as_line(content))
        # Half of the room is kept for events, which a flood of detections would otherwise shut out in a minute.
        room = MAX_QUEUED_BYTES // 2 if content["type"] in _ROUTINE else MAX_QUEUED_BYTES
        with self._lock:
            if self._queued_bytes + len(line.text) > room:
                self._missed += 1
                self.losses.add()
            else:
                self._mark_gap()
                self._enqueue(line)
        self._background.wake()

    def _adopt(self, *, is_first: bool) -> None:
        if is_first:
            self._background.start()

    async def _finish(self) -> None:
        try:
            await self._background.stop()
        finally:
            with self._lock:
                self.losses.sum_up(sum(not line.is_gap for line in self._queue))
                self._queue.clear()
                self._missed = 0

    def _enqueue(self, line: _Line) -> None:
        self._queue.append(line)
        self._queued_bytes += len(line.text)

    def _mark_gap(self) -> None:
        if self._missed:
            self._enqueue(_Line(as_line(message("gap", missed=self._missed)), is_gap=True))
            self._missed = 0

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._mark_gap()
                lines = [line.text for line in itertools.islice(self._queue, _MAX_AT_ONCE)]
            if not lines:
                return
            count = self._write(lines)
            with self._lock:
                # It is empty if the daemon has stopped waiting for a disk that hung.
                for _ in range(min(count, len(self._queue))):
                    self._queued_bytes -= len(self._queue.popleft().text)

    def _write(self, lines: list[bytes]) -> int:
        path, file = self.settings
        try:
            if is_stream(path):
                self._stream = self._stream or Stream(path)
                return self._stream.append(lines)
            self._close_stream()
            return file.append(lines)
        except OSError as cause:
            raise SightdError(f"cannot write {path}: {cause.strerror}") from None

    def _close_stream(self) -> None:
        if self._stream:
            self._stream.close()
