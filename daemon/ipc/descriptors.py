"""Hands frame slots to the inference worker while it runs, so that a reload can add a camera and keep the worker."""

import contextlib
import os
import socket

from sightd.core.records import Frame, FrameFormat
from sightd.daemon.ipc.shared_memory import SlotMaps

_FORGET = b"forget"
_MAX_NOTE = 16


class SlotSender:
    def __init__(self) -> None:
        self._near, self._far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._near.setblocking(False)
        self.far_end = self._far.fileno()
        self._shared: set[int] = set()

    def share(self, slot: int) -> None:
        """Before the request that names it, at which the worker empties the pipe."""
        if slot not in self._shared:
            socket.send_fds(self._near, [b"%d" % slot], [slot])
            self._shared.add(slot)

    def forget(self) -> None:
        if self._shared:
            self._shared.clear()
            self._near.send(_FORGET)

    def close(self) -> None:
        self._shared.clear()
        self._near.close()
        self._far.close()


class SlotReceiver:
    """Knows a slot by the supervisor's number for it."""

    def __init__(self, far_end: int) -> None:
        self._pipe = socket.socket(fileno=far_end)
        self._pipe.setblocking(False)
        self._descriptors: dict[int, int] = {}
        self._maps = SlotMaps()

    def catch_up(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while (received := socket.recv_fds(self._pipe, _MAX_NOTE, 1))[0]:
                note, descriptors, *_ = received
                if note == _FORGET:
                    self._maps = SlotMaps()
                    while self._descriptors:
                        os.close(self._descriptors.popitem()[1])
                else:
                    self._descriptors[int(note)] = descriptors[0]

    def frame(self, slot: int, layout: FrameFormat) -> Frame:
        return self._maps.frame(self._descriptors[slot], layout)
