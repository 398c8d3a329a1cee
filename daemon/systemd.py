"""Tells systemd how the daemon is doing. Without systemd it does nothing."""

import contextlib
import math
import os
import socket
import time

_PINGS_PER_PERIOD = 4
_MAX_INTERVAL = 1.0


def notify(*lines: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    # A notification that is lost must not stop detection; systemd's own timeouts tell of it.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(OSError):
        sender.setblocking(False)
        sender.sendto("\n".join(lines).encode(), "\0" + address[1:] if address[0] == "@" else address)


def ask_for_time(seconds: float) -> None:
    """Holds off the start timeout, and the watchdog until its next ping."""
    notify(f"EXTEND_TIMEOUT_USEC={round(seconds * 1e6)}")


class Watchdog:
    """No timer feeds it, so the pings stop when either the engine or the supervisor does."""

    def __init__(self) -> None:
        self._period = _watchdog_period()
        self.interval = min((self._period or math.inf) / _PINGS_PER_PERIOD, _MAX_INTERVAL)
        """How often an engine with no frames must show that it still answers."""
        self._last_ping = -math.inf

    def note_progress(self) -> None:
        if self._period and time.monotonic() - self._last_ping >= self.interval:
            self._last_ping = time.monotonic()
            notify("WATCHDOG=1")


def _watchdog_period() -> float | None:
    """The seconds of silence after which systemd ends this process."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    is_ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(microseconds) / 1e6 if is_ours and microseconds.isdecimal() and int(microseconds) else None
