"""Decides which writes are forced to the disk."""

import math
import time

_QUIET_SECONDS = 60.0


class FlushPolicy:
    """The first write after a quiet minute is flushed, since whoever has just come may cut the power.

    The rest are left to the kernel, which writes them together within about 40 seconds. A flush costs tens of kilobytes
    of journal, and a picture that is replaced before the kernel gets to it never reaches the card.
    """

    def __init__(self) -> None:
        self._last_write = -math.inf

    def should_flush(self) -> bool:
        before, self._last_write = self._last_write, time.monotonic()
        return self._last_write - before >= _QUIET_SECONDS
