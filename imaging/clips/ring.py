"""A camera's latest packets, so that a clip can begin before its event did."""

import itertools
import math
import threading
from collections import deque
from typing import NamedTuple

# What Python needs for a packet besides its data.
_OVERHEAD_BYTES = 250


class VideoFormat(NamedTuple):
    codec: str
    parameter_sets: tuple[bytes, ...]
    """The NAL units that a decoder needs before a key frame."""


class SoundFormat(NamedTuple):
    codec: str
    rate: int
    layout: str
    extradata: bytes | None


class Packet(NamedTuple):
    format: VideoFormat | SoundFormat
    data: bytes
    """Video has start codes, as in Annex B of its standard."""
    arrival: float
    """On the monotonic clock, as the times of frames and events are."""
    stamp: float | None
    """When it is to be shown, in seconds by the camera's clock."""
    is_key: bool = False
    is_first: bool = False
    """Whether it begins a new stream, whose timestamps have nothing to do with the old one's."""


class PacketRing:
    """Reaches back to the key frame before the last `seconds`, unless that takes more than `max_bytes`.

    Packets are numbered. One thread adds them and never waits for the other, which reads them or loses them.
    """

    def __init__(self, seconds: float, max_bytes: float) -> None:
        self.size, self.last_arrival = 0, -math.inf
        self._seconds, self._max_bytes = seconds, max_bytes
        self._packets = deque[Packet]()
        self._keys = deque[tuple[int, float]]()
        self._first, self._lock = 0, threading.Lock()

    def add(self, packet: Packet) -> None:
        with self._lock:
            if packet.is_key:
                self._keys.append((self._first + len(self._packets), packet.arrival))
            self._packets.append(packet)
            self.size, self.last_arrival = self.size + len(packet.data) + _OVERHEAD_BYTES, packet.arrival
            while len(self._keys) > 1 and self._keys[1][1] <= packet.arrival - self._seconds:
                self._drop_oldest()
            while self.size > self._max_bytes:
                self._drop_oldest()

    def clear(self) -> None:
        with self._lock:
            while self._packets:
                self._drop_oldest()

    def key_before(self, moment: float) -> int | None:
        """The number of the last key frame up to then, or else of the first one."""
        with self._lock:
            earlier = (number for number, arrival in reversed(self._keys) if arrival <= moment)
            return next(earlier, self._keys[0][0] if self._keys else None)

    def read(self, number: int, limit: int) -> list[Packet] | None:
        """The packets from that one on. None if it is gone."""
        with self._lock:
            start = number - self._first
            return None if start < 0 else list(itertools.islice(self._packets, start, start + limit))

    def _drop_oldest(self) -> None:
        dropped = self._packets.popleft()
        self.size, self._first = self.size - len(dropped.data) - _OVERHEAD_BYTES, self._first + 1
        if dropped.is_key:
            self._keys.popleft()
