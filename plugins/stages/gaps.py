"""Tells a gap in a stream from a low frame rate, so that time without frames does not count against an object."""

from collections import deque

MAX_GAP_SECONDS = 30.0  # After a longer pause, the old tracks say nothing about what is in view.
_MIN_SECONDS = 0.5
_MIN_RATIO = 2.5  # A limit on `fps` makes some intervals twice as long as others.
_INTERVALS = 8


class GapDetector:
    def __init__(self) -> None:
        self._time: float | None = None
        self._intervals: deque[float] = deque(maxlen=_INTERVALS)

    def gap_before(self, time: float) -> float:
        """Takes each frame's time. Returns how many seconds late it is if the stream had a gap, and otherwise 0."""
        previous, self._time = self._time, time
        if previous is None:
            return 0.0
        interval = time - previous
        usual = sum(self._intervals) / len(self._intervals) if self._intervals else interval
        self._intervals.append(interval)
        return interval - usual if max(_MIN_SECONDS, _MIN_RATIO * usual) <= interval <= MAX_GAP_SECONDS else 0.0
