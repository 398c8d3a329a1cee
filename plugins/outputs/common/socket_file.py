"""Creates a Unix socket's file, and removes neither another program's socket nor any other file."""

import contextlib
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sightd.core.errors import SightdError

USER_AND_GROUP = 0o660
# From 3.13 on, asyncio removes the file of any server that it closes, even when the file is systemd's.
KEEP_FILE: dict[str, Any] = {"cleanup_socket": False} if sys.version_info >= (3, 13) else {}


def bind_path(bind: Callable[[str], object], path: Path, cleanup: contextlib.ExitStack, key: str) -> None:
    """`key` is the setting that names the path. `cleanup` will remove the file."""
    try:
        path.parent.mkdir(0o755, parents=True, exist_ok=True)
        _remove_stale(path, key)
        bind(str(path))
        cleanup.callback(_remove_own, path, path.stat())
        path.chmod(USER_AND_GROUP)
    except OSError as cause:
        advice = f"set {key} to a place that this user may write"
        raise SightdError(f"cannot listen on {path}: {cause.strerror}; {advice}") from None


def _remove_stale(path: Path, key: str) -> None:
    if not os.path.lexists(path):
        return
    if not path.is_socket():
        raise SightdError(f"{path} exists and is not a socket; move it, or set {key}")
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(BlockingIOError):
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
    raise SightdError(f"a daemon already listens on {path}; stop it, or set {key}")


def _remove_own(path: Path, own: os.stat_result) -> None:
    with contextlib.suppress(OSError):
        if os.path.samestat(own, path.stat()):
            path.unlink()
