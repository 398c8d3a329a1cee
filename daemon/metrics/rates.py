"""The rate that a camera has had lately, and whether it falls behind."""

import itertools
import statistics
from collections import deque
from typing import NamedTuple

SAMPLE_SECONDS = 1.0

_MIN_SAMPLES, _MAX_SAMPLES = 10, 600
_FRAMES_IN_WINDOW = 10
# Apart, so that a board at its limit does not flap.
_BEHIND_FROM, _BEHIND_UNTIL = 0.10, 0.03
# Frames are also lost while a worker is replaced, but not for so long.
_LOSSY_SAMPLES = 4
_DURATIONS_KEPT = 5


class RollingMedian:
    """The median of the latest durations, so that one stall or one compilation does not count."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._latest: deque[float] = deque(maxlen=_DURATIONS_KEPT)

    def add(self, seconds: float) -> None:
        self._latest.append(seconds)
        self.seconds = statistics.median_low(self._latest)


class _Sample(NamedTuple):
    time: float
    analysed: int
    lost: int


class RateMeter:
    def __init__(self, wanted_fps: float | None) -> None:
        self.wanted_fps, self.fps = wanted_fps, 0.0
        self.is_behind = False
        samples = round(_FRAMES_IN_WINDOW / wanted_fps) if wanted_fps else 0
        self._samples: deque[_Sample] = deque(maxlen=1 + min(max(samples, _MIN_SAMPLES), _MAX_SAMPLES))

    def sample(self, now: float, analysed: int, lost: int) -> None:
        """Takes the counts since the start, every `SAMPLE_SECONDS`."""
        self._samples.append(_Sample(now, analysed, lost))
        first = self._samples[0]
        if now == first.time:
            return
        analysed, lost = analysed - first.analysed, lost - first.lost
        self.fps = float(f"{analysed / (now - first.time):.3g}")
        if self.is_behind:
            self.is_behind = lost > _BEHIND_UNTIL * (analysed + lost)
        elif lost > _BEHIND_FROM * (analysed + lost):
            lossy = sum(later.lost > earlier.lost for earlier, later in itertools.pairwise(self._samples))
            self.is_behind = lossy >= _LOSSY_SAMPLES

    def reset(self) -> None:
        self._samples.clear()
        self.fps, self.is_behind = 0.0, False
