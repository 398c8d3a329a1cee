"""Starts an engine's process and calls into it."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self, TypeVar

from benchmarks.harness.job import CannotRunError, Job

T = TypeVar("T")


class EngineProcess:
    def __init__(self, engine: str, job: Job) -> None:
        self._connection, theirs = Pipe()
        # Not multiprocessing, whose children import the main module, and with it sightd.
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.harness.worker", str(theirs.fileno())],
                cwd=Path(__file__).parents[2],
                # Loading may use NumPy, which must have no more threads than the engine.
                env=os.environ | {"OPENBLAS_NUM_THREADS": str(job.threads)},
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self._connection.send((engine, job))

    def call(self, method: str, *arguments: object) -> Any:
        """Runs a method of `worker.Worker`, and returns once the engine's threads are at rest."""
        try:
            self._connection.send((method, arguments))
            result = self._connection.recv()
        except (EOFError, OSError):
            raise CannotRunError(f"its process ended with status {self._process.wait()}") from None
        if isinstance(result, CannotRunError):
            raise result
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def interleaved(contenders: Sequence[T], rounds: int) -> Iterator[tuple[int, T]]:
    """Each order is followed by its reverse and then rotated, so that drift and neighbours fall on all alike."""
    for number in range(rounds):
        first = number // 2 % len(contenders)
        order = [*contenders[first:], *contenders[:first]]
        yield from ((number, index) for index in (reversed(order) if number % 2 else order))
