"""Keeps a fault that repeats for months from filling the log."""

import time
from collections.abc import Hashable

_MAX_KEYS = 64


class Throttle:
    """A token bucket for each key: `burst` times at once, and then once in `every` seconds."""

    def __init__(self, burst: int = 1, every: float = 600.0) -> None:
        self._burst, self._every = burst, every
        self._buckets: dict[Hashable, tuple[float, float]] = {}

    def allow(self, key: Hashable = None) -> bool:
        # A key may be text from outside. Once there are many, the rest share one bucket.
        if key not in self._buckets and len(self._buckets) >= _MAX_KEYS:
            key = None
        now = time.monotonic()
        tokens, updated = self._buckets.get(key, (self._burst, now))
        tokens = min(self._burst, tokens + (now - updated) / self._every)
        self._buckets[key] = (tokens - 1 if tokens >= 1 else tokens), now
        return tokens >= 1

    def reset(self) -> None:
        self._buckets.clear()
