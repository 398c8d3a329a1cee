"""Gives a stream's packets times that go on evenly, whatever the camera's own clock does."""

from collections import deque

_MAX_JUMP = 5.0
_MIN_STEP = 1 / 120
# B-frames come after at most this many frames that are shown later than they are.
_MAX_REORDER = 6
_SAME = 1e-4


class Timeline:
    """Follows the timestamps. Where one is missing, repeats, jumps or wraps, the time of arrival bridges the break."""

    def __init__(self) -> None:
        self.reorder = 0
        """The most frames that have overtaken one."""
        self._recent = deque[float](maxlen=16)
        self._offset: float | None = None
        self._arrival = 0.0

    @property
    def interval(self) -> float:
        """The mean seconds between the latest frames."""
        recent = tuple(self._recent)
        return (max(recent) - min(recent)) / (len(recent) - 1) if len(recent) > 1 else 0.04

    def restart(self) -> None:
        """For a new connection, whose timestamps have nothing to do with the old one's."""
        self._offset = None

    def place_video(self, stamp: float | None, arrival: float, *, is_key: bool) -> float:
        latest, waited = max(self._recent, default=0.0), arrival - self._arrival if self._recent else 0.0
        time = self._shifted(stamp)
        if time is not None and latest - _MAX_JUMP < time < latest + waited + _MAX_JUMP:
            ahead = [other - time for other in self._recent if other > time - _SAME]
            if len(ahead) > (0 if is_key else _MAX_REORDER) or min(ahead, default=1) < _SAME:
                time = None
            else:
                self.reorder = max(self.reorder, len(ahead))
        else:
            time = None
        if time is None:
            time = latest + max(waited, _MIN_STEP)
            self._offset = None if stamp is None else time - stamp
        self._recent.append(time)
        self._arrival = arrival
        return time

    def place_sound(self, stamp: float | None) -> float:
        """By the video's clock if it has the same one, and otherwise beside the latest frame."""
        latest, time = max(self._recent, default=0.0), self._shifted(stamp)
        return time if time is not None and abs(time - latest) < _MAX_JUMP / 2 else latest

    def _shifted(self, stamp: float | None) -> float | None:
        return None if stamp is None or self._offset is None else stamp + self._offset
