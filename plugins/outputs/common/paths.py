"""The default places for the outputs' files, and the check of a folder that they are to write in."""

import errno
import os
from pathlib import Path

from sightd.core.errors import SightdError

SERVICE_STATE = Path("/var/lib/sightd")
HISTORY, SNAPSHOTS = "history.db", "snapshots"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def daemon_state() -> Path:
    """The folder that systemd made for the service, and otherwise the user's own."""
    given = (Path(folder) for folder in os.environ.get("STATE_DIRECTORY", "").split(":"))
    return next((folder for folder in given if folder.name == SERVICE_STATE.name), None) or user_state()


def user_state() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")).absolute() / "sightd"


def make_folder(folder: Path) -> None:
    """The user's state folder is closed to others, since it shows who came and went."""
    if folder.is_relative_to(user_state()):
        user_state().mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)


def claim_folder(folder: Path, output: str) -> None:
    """Raises `SightdError` for a place that is wrong. A full disk is let pass, since it may have room later."""
    try:
        make_folder(folder)
    except OSError as cause:
        if cause.errno in NO_ROOM:
            return
        reason = "it is not a folder" if isinstance(cause, FileExistsError) else cause.strerror
    else:
        if os.access(folder, os.W_OK | os.X_OK):
            return
        reason = os.strerror(errno.EROFS if os.statvfs(folder).f_flag & os.ST_RDONLY else errno.EACCES)
    advice = f"set outputs.{output}.path to a place that this user may write"
    if daemon_state() == SERVICE_STATE:
        advice += ', or run "sightd service install" again'
    raise SightdError(f"cannot write in {folder}: {reason}; {advice}")
