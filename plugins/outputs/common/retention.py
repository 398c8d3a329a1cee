"""Says what is too old to keep, on a board whose clock may jump."""

import logging
import time
from collections.abc import Callable
from typing import Annotated

from annotated_types import Ge, Gt, Le

log = logging.getLogger(__name__)

Days = Annotated[float, Gt(0), Le(36_500)]
Megabytes = Annotated[float, Ge(1), Le(1_000_000)]
MEGABYTE = 1_000_000
DAY = 86_400
_SUSPICIOUS_SECONDS = 300 * DAY
_CHECK_SECONDS = 50.0


class Expiry:
    """Things are deleted as they expire, so if the newest expired one is long overdue, the clock has jumped.

    Those are then kept for one more full term, or until something from after the jump expires.
    """

    def __init__(self, output: str, days: float) -> None:
        self._output, self._days = output, days
        self._doubted_since: float | None = None
        self._next_check = 0.0

    def cutoff(self, newest_before: Callable[[float], float | None]) -> float | None:
        """The time before which things are to go, or None if nothing is. After None, it does not look for a while."""
        if time.monotonic() < self._next_check:
            return None
        if (cutoff := self._find_cutoff(newest_before)) is None:
            self._next_check = time.monotonic() + _CHECK_SECONDS
        return cutoff

    def _find_cutoff(self, newest_before: Callable[[float], float | None]) -> float | None:
        cutoff = time.time() - self._days * DAY
        newest = newest_before(cutoff)
        if newest is None or cutoff - newest < _SUSPICIOUS_SECONDS:
            self._doubted_since = None
            return None if newest is None else cutoff
        if self._doubted_since is None:
            self._doubted_since = time.monotonic()
            log.warning(
                'the output "%s" keeps what seems %d days old for up to %g days more, in case the clock has jumped',
                *(self._output, self._days + (cutoff - newest) / DAY, self._days),
            )
        return cutoff if time.monotonic() - self._doubted_since > self._days * DAY else None
