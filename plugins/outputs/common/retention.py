"""Says what is too old to keep, on a board whose clock may jump."""

import logging
import time
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt, Le

log = logging.getLogger(__name__)

Days = Annotated[float, Gt(0), Le(36_500)]
Megabytes = Annotated[float, Ge(1), Le(1_000_000)]
MEGABYTE = 1_000_000
DAY = 86_400
_HARMLESS_JUMP = 3600.0
_PASS_SECONDS = 3600.0
_SAVE_SECONDS = 600.0


@dataclass
class ClockState:
    """It is stored with the data, so that a restart neither hides a jump nor begins the wait again."""

    believed: float
    """The time, going by the clock as it was before any jump that is still in doubt."""
    jump: float = 0.0
    """How far the clock has been from that, at the least, throughout `held_for` seconds of running."""
    held_for: float = 0.0


class Retention:
    """A jump of the clock counts only once the daemon has run with it for a day. Time spent off looks like a jump."""

    def __init__(self, name: str, days: float, clock: ClockState) -> None:
        self._name, self._term, self._clock = name, days * DAY, clock
        self._ticked = self._next_pass = self._next_save = time.monotonic()
        self._last_ahead = 0.0

    def due_cutoff(self) -> float | None:
        """If it is time for a pass, the time before which things are to go."""
        if time.monotonic() < self._next_pass:
            return None
        self._next_pass = time.monotonic() + min(_PASS_SECONDS, self._term / 100)
        return min(self.clock().believed, time.time()) - self._term

    def is_save_due(self) -> bool:
        if is_due := time.monotonic() >= self._next_save:
            self._next_save = time.monotonic() + _SAVE_SECONDS
        return is_due

    def clock_lag(self) -> float:
        """Add it to the time of what is written now, or that would look old once the clock is put right."""
        return max(0, round(self.clock().believed - time.time()))

    def clock(self) -> ClockState:
        clock, before, self._ticked = self._clock, self._ticked, time.monotonic()
        clock.believed += self._ticked - before
        ahead = time.time() - clock.believed
        if ahead > max(0.0, self._last_ahead) + DAY:
            warning = "the clock is %.0f days ahead of when %s was last kept; that counts after a day of running"
            log.warning(warning, ahead / DAY, self._name)
        self._last_ahead = ahead
        if abs(ahead) <= _HARMLESS_JUMP:
            clock.believed, clock.jump, clock.held_for = clock.believed + ahead, 0.0, 0.0
        elif ahead * clock.jump <= 0:
            clock.jump, clock.held_for = ahead, 0.0
        else:
            clock.jump, clock.held_for = min(clock.jump, ahead, key=abs), clock.held_for + self._ticked - before
            if clock.held_for >= DAY:
                clock.believed, clock.jump, clock.held_for = clock.believed + clock.jump, 0.0, 0.0
        return clock


def first_clock(newest: float | None) -> ClockState:
    """For data with no stored clock, the newest item is the last time that is known."""
    return ClockState(time.time() if newest is None else min(newest, time.time()))
