"""A wall clock and a monotonic one that a test moves."""

import time


class FakeClock:
    def __init__(self):
        self._wall, self._running = float(round(time.time())), 1000.0

    def time(self):
        return self._wall

    def monotonic(self):
        return self._running

    def run(self, seconds):
        self._wall += seconds
        self._running += seconds

    def jump(self, seconds):
        self._wall += seconds


def fake_clock(monkeypatch, *modules):
    clock = FakeClock()
    for module in modules:
        monkeypatch.setattr(module, "time", clock)
    return clock
