"""Hands frames from the thread that reads a camera to the thread that analyses them. The newest frame wins."""

import threading
from collections.abc import Iterator
from dataclasses import replace

from sightd.core.records import TimedFrame
from sightd.daemon.cameras.messages import Progress
from sightd.daemon.ipc.shared_memory import copy_planes, frame_bytes, frame_in


class FrameBuffer:
    """A source's frame is valid only until its next one, so each is copied. At most two copies exist."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._changed = threading.Condition()
        self._newest: tuple[TimedFrame, memoryview] | None = None
        self._spare: memoryview | None = None
        self._is_busy = self._is_closed = False

    @property
    def has_frame(self) -> bool:
        return self._newest is not None

    def put(self, timed: TimedFrame) -> None:
        length = frame_bytes(timed.frame.format)
        with self._changed:
            if self._newest:
                self._progress.overtaken += 1
                memory: memoryview | None = self._newest[1]
            else:
                memory, self._spare = self._spare, None
            if memory is None or len(memory) != length:
                memory = memoryview(bytearray(length))
            copy = replace(timed, frame=copy_planes(timed.frame, frame_in(memory, timed.frame.format)))
            self._newest = copy, memory
            self._changed.notify_all()

    def count_overtaken(self) -> None:
        with self._changed:
            self._progress.overtaken += 1

    def wait_until_idle(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._newest and not self._is_busy)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def frames(self, idle_seconds: float) -> Iterator[TimedFrame | None]:
        """Yields None after so long without a frame, and ends once the buffer is closed and empty.

        Each frame is valid until the next is asked for.
        """
        while True:
            with self._changed:
                self._is_busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._newest or self._is_closed, idle_seconds)
                if self._is_closed and not self._newest:
                    return
                taken, self._newest, self._is_busy = self._newest, None, True
            yield taken[0] if taken else None
            if taken:
                self._spare = taken[1]
