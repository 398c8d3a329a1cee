"""Pauses between attempts that keep failing."""

import random


class Backoff:
    """Each pause is about twice the last, from `first` up to `maximum` seconds."""

    def __init__(self, first: float, maximum: float) -> None:
        self._first = self._pause = first
        self._maximum = maximum

    def next_pause(self) -> float:
        pause, self._pause = self._pause, min(2 * self._pause, self._maximum)
        # With jitter, many boards do not all return to a server at the same moment.
        return pause * random.uniform(0.75, 1)

    def reset(self) -> None:
        self._pause = self._first
