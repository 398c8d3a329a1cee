"""Decides when a camera that uploads pictures has stopped, since no picture will show its visitors leave."""

import math

from sightd.plugins.stages.gaps import MAX_GAP_SECONDS

# After this long the tracker checks whether each visitor is still there, so a newcomer gets a visit of their own.
MIN_SECONDS = MAX_GAP_SECONDS
MAX_SECONDS = 600.0
# A camera that uploads once a minute has not stopped in between.
_INTERVALS = 2.5


class SilenceTimer:
    def __init__(self) -> None:
        self._last_frame: float | None = None
        self._deadline = math.inf

    def note_frame(self, time: float) -> None:
        interval = 0.0 if self._last_frame is None else time - self._last_frame
        self._last_frame, self._deadline = time, time + min(max(_INTERVALS * interval, MIN_SECONDS), MAX_SECONDS)

    def expires(self, now: float) -> bool:
        """True once for each silence."""
        if is_due := now > self._deadline:
            self._deadline = math.inf
        return is_due
