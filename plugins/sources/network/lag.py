"""Measures how long a stream's packets have waited in buffers, which the time of reading does not show."""

import math


class LagMeter:
    """Follows the camera's timestamps, but only since the last wait for data, as many cameras' clocks are wrong."""

    def __init__(self) -> None:
        self._offset = -math.inf
        """This machine's clock minus the camera's, for a packet that is on time."""

    def lag(self, stamp: float, *, asked: float, got: float, had_to_wait: bool) -> float:
        if self._offset == -math.inf:
            self._offset = got - stamp
        if had_to_wait:
            # The buffers were empty when the packet was asked for, so it is no older than that.
            self._offset = max(self._offset, asked - stamp)
        self._offset = min(self._offset, got - stamp)
        return got - stamp - self._offset
