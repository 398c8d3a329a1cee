"""Keeps a fault that lasts for months from filling the log."""

import time


class Allowance:
    """`burst` times at once, and then once in `every` seconds."""

    def __init__(self, burst: int, every: float) -> None:
        self._burst, self._every = burst, every
        self.refill()

    def refill(self) -> None:
        self._left, self._counted = float(self._burst), time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._left, self._counted = min(self._burst, self._left + (now - self._counted) / self._every), now
        if self._left < 1:
            return False
        self._left -= 1
        return True
