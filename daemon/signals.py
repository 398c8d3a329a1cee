"""What signals mean to the daemon. This imports little, so that it can be in place before the rest has loaded."""

import asyncio
import atexit
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator

from sightd.core.errors import ConfigError

log = logging.getLogger(__name__)

_STOP_SECONDS, _LOGGING_SECONDS = 1.7, 0.1
# A terminal emulator may send the signal before it closes the terminal.
_RECHECK_SECONDS = 1.0


class SighupHandler:
    """SIGHUP asks for a reload, unless it comes because the terminal has gone. From now on, none is missed."""

    def __init__(self) -> None:
        self._came_early = False
        # Under nohup, the daemon is meant to outlive its terminal.
        self._needs_terminal = signal.getsignal(signal.SIGHUP) != signal.SIG_IGN and _has_terminal()
        signal.signal(signal.SIGHUP, self._note)

    def connect(self, reload: Callable[[], object], stop: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()

        def stop_if_abandoned() -> None:
            if self._is_abandoned():
                stop()

        def respond() -> None:
            (stop if self._is_abandoned() else reload)()
            loop.call_later(_RECHECK_SECONDS, stop_if_abandoned)

        loop.add_signal_handler(signal.SIGHUP, respond)
        if self._came_early:
            respond()

    def _note(self, *_: object) -> None:
        if self._is_abandoned():
            sys.exit(0)
        self._came_early = True

    def _is_abandoned(self) -> bool:
        return self._needs_terminal and not _has_terminal()


def stop_on_signals(stop: Callable[[], None]) -> None:
    """For a daemon with nothing to reload, a hang-up is an end too."""
    hang_up = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    for number in (signal.SIGTERM, signal.SIGINT, *hang_up):
        asyncio.get_running_loop().add_signal_handler(number, stop)


def stop_on_signals_in_time(stop: Callable[[], None]) -> None:
    """Ends the process even if an output blocks the event loop or keeps a thread. The kernel then kills the workers."""
    signal.signal(signal.SIGALRM, lambda *_: _give_up(None))
    atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
        # The loop still hears of the signal, through its wake-up descriptor.
        signal.signal(number, _start_countdown)


@contextlib.contextmanager
def exiting_in_time() -> Iterator[None]:
    """However the block ends, the process ends soon after, even if a thread is stuck on a dead disk."""
    try:
        yield
    except Exception as error:
        failure = error
        signal.signal(signal.SIGALRM, lambda *_: _give_up(failure))
        raise
    finally:
        _start_countdown()


def _start_countdown(*_: object) -> None:
    if not signal.getitimer(signal.ITIMER_REAL)[0]:
        signal.setitimer(signal.ITIMER_REAL, _STOP_SECONDS)


def _give_up(failure: Exception | None) -> None:
    """Exits as the command would have, since systemd decides by the status whether to start it again."""
    status = 0 if failure is None else os.EX_CONFIG if isinstance(failure, ConfigError) else 1
    # The log may be what is stuck.
    signal.signal(signal.SIGALRM, lambda *_: os._exit(status))
    signal.setitimer(signal.ITIMER_REAL, _LOGGING_SECONDS)
    try:
        cause = f"; it stopped because {failure}" if failure else ""
        log.error("stopping took more than %g s, so the rest is skipped%s", _STOP_SECONDS, cause)
    finally:
        os._exit(status)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
