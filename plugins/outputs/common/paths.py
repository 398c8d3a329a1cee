"""The default places for the outputs' files, and the check of a folder that they are to write in."""

import errno
import os
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.core.state import SERVICE_STATE, daemon_state, make_folder

HISTORY, SNAPSHOTS, CLIPS = "history.db", "snapshots", "clips"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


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
