"""One engine, in a process that holds nothing else but NumPy. It serves the calls of `process.EngineProcess`."""

import itertools
import re
import statistics
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from benchmarks.harness.job import CannotRunError, Job, Outputs
from benchmarks.harness.runners import ENGINES

TURN_SECONDS = 0.4
MIN_FRAMES = 2
IMAGES_IN_A_TURN = 3
QUIET_SECONDS = 0.02
MAX_SPIN_SECONDS = 3


class Worker:
    def __init__(self, engine: str, job: Job) -> None:
        self._engine, self._job = ENGINES[engine], job

    def convert(self) -> None:
        if self._engine.convert:
            self._engine.convert(self._job)

    def load(self, seed: int) -> tuple[float, Outputs]:
        """The seconds from before the engine's import to its first result, and that result."""
        image, started = self._job.image(seed), time.perf_counter()
        self._run = self._engine.load(self._job)
        outputs = self._run(image)
        return time.perf_counter() - started, _copied(outputs)

    def outputs(self, seed: int) -> Outputs:
        return _copied(self._run(self._job.image(seed)))

    def turn(self, number: int) -> float:
        """A frame's median seconds, after one frame that wakes the threads and refills the caches."""
        images = itertools.cycle(
            [self._job.image(number * IMAGES_IN_A_TURN + index) for index in range(IMAGES_IN_A_TURN)]
        )
        self._run(next(images))
        seconds: list[float] = []
        while len(seconds) < MIN_FRAMES or sum(seconds) < TURN_SECONDS:
            image, started = next(images), time.perf_counter()
            self._run(image)
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds)

    def idle_cpu_seconds(self, seconds: float) -> float:
        """What all threads use in this time, from the end of a frame on."""
        self._run(self._job.image(0))
        return _cpu_seconds_asleep(seconds)

    def peak_megabytes(self) -> float:
        # Not getrusage, whose peak carries over from the parent.
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kibibytes) * 1024 / 1e6


def _copied(outputs: Outputs) -> Outputs:
    return {name: np.array(values) for name, values in outputs.items()}


def _cpu_seconds_asleep(seconds: float) -> float:
    before = time.process_time()
    time.sleep(seconds)
    return time.process_time() - before


def _wait_until_quiet() -> None:
    """Threads that still spin after a frame would slow the engine whose turn is next."""
    deadline = time.monotonic() + MAX_SPIN_SECONDS
    while _cpu_seconds_asleep(QUIET_SECONDS) > QUIET_SECONDS / 20:
        if time.monotonic() > deadline:
            raise CannotRunError("its threads never rest, which would slow the other engines")


def serve(connection: Connection) -> None:
    worker = Worker(*connection.recv())
    while True:
        method, arguments = connection.recv()
        try:
            result = getattr(worker, method)(*arguments)
            _wait_until_quiet()
        except CannotRunError as error:
            result = error
        except Exception as error:
            result = CannotRunError(" ".join(f"{type(error).__name__}: {error}".split()))
        connection.send(result)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
