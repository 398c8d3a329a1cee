"""Gives a clip's frames times that go on evenly from 0, whatever the camera's own clock does."""

import math
from typing import NamedTuple

from sightd.imaging.clips.ring import Packet

_MAX_JUMP = 5.0
_MIN_STEP = 1 / 120
_MAX_B_FRAMES = 16
_SAME = 1e-4


class PlacedFrame(NamedTuple):
    packet: Packet
    shown: float
    decoded: float
    """RTSP gives no times of decoding, so they are made up: in order, and never after the frame is shown."""


class Timeline:
    """Follows the timestamps. Where one is missing, repeats, jumps or wraps, the time of arrival bridges the break.

    It places a group at a time: one frame, and the B-frames that come after it and are shown before it. Only the whole
    group tells how much room it needs after a break.
    """

    def __init__(self) -> None:
        self.latest = 0.0
        """When the last of the placed frames is shown."""
        self._group: list[Packet] = []
        self._offset: float | None = None
        self._arrival: float | None = None
        self._decoded = 0.0

    def add_video(self, packet: Packet) -> list[PlacedFrame]:
        """Returns the group before it, if the packet begins a new one."""
        placed = [] if self._is_b_frame(packet) else self.flush()
        self._group.append(packet)
        return placed

    def flush(self) -> list[PlacedFrame]:
        group, self._group = self._group, []
        if not group:
            return []
        if self._arrival is None or group[0].is_first:
            # What is shown before a first key frame refers to pictures that the clip lacks.
            del group[1:]
        stamps = [packet.stamp or 0.0 for packet in group]
        earliest, offset = min(stamps), self._offset_for(group[0])
        if offset is None:
            waited = 0.0 if self._arrival is None else max(group[0].arrival - self._arrival, _MIN_STEP)
            offset = self.latest + waited - earliest
        start, step = self._decoded, (earliest + offset - self._decoded) / len(group)
        self._offset = None if group[0].stamp is None else offset
        self.latest, self._decoded, self._arrival = stamps[0] + offset, earliest + offset, group[-1].arrival
        return [
            PlacedFrame(packet, stamp + offset, start + count * step)
            for count, (packet, stamp) in enumerate(zip(group, stamps, strict=True), 1)
        ]

    def place_sound(self, stamp: float | None) -> float:
        """By the video's clock if it has the same one, and otherwise beside the latest frame."""
        time = math.inf if stamp is None or self._offset is None else stamp + self._offset
        return time if abs(time - self.latest) < _MAX_JUMP / 2 else self.latest

    def _offset_for(self, head: Packet) -> float | None:
        """The one in use, unless there is a break before that packet."""
        if head.is_first or head.stamp is None or self._offset is None or self._arrival is None:
            return None
        step = head.stamp + self._offset - self.latest
        return self._offset if _SAME < step < head.arrival - self._arrival + _MAX_JUMP else None

    def _is_b_frame(self, packet: Packet) -> bool:
        if packet.is_key or packet.stamp is None or not 0 < len(self._group) <= _MAX_B_FRAMES:
            return False
        if (head := self._group[0]).stamp is None:
            return False
        offset = self._offset_for(head)
        earliest = head.stamp - _MAX_JUMP if offset is None else self.latest - offset
        return earliest + _SAME < packet.stamp < head.stamp - _SAME
