"""Runs a function in a short-lived copy of this process, so that what it imports takes no memory afterwards."""

import contextlib
import os
import pickle
import signal
from collections.abc import Callable
from typing import TypeVar, cast

from sightd.core.errors import SightdError

T = TypeVar("T")


def call_in_fork(function: Callable[[], T]) -> T:
    """Only for a process that has started no threads yet, and a function that may run twice.

    If the copy gives no answer, as when a plugin raises or cannot be pickled, the function runs here.
    """
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            os.close(reading)
            with open(writing, "wb") as pipe:
                pipe.write(pickle.dumps(_outcome(function)))
        finally:
            os._exit(0)
    try:
        os.close(writing)
        with open(reading, "rb") as pipe:
            outcome = pickle.load(pipe)
    except Exception:
        outcome = None
    finally:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    if isinstance(outcome, SightdError):
        raise outcome
    return function() if outcome is None else cast(T, outcome)


def _outcome(function: Callable[[], T]) -> T | SightdError:
    try:
        return function()
    except SightdError as error:
        return error
