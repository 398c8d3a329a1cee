"""An event's picture is found from its own fields, and the name shows that sightd made the file."""

import os
import re
import time
from pathlib import Path

from sightd.core.messages import Message
from sightd.core.names import safe_name
from sightd.core.state import FILE_MODE

_ID = r"[0-9a-f]{12}-[0-9]+"
_NAME = r"[a-z0-9][a-z0-9_+-]*"
DAY_FOLDER = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_AFTER_DAY = re.compile(rf"_[0-9]{{6}}Z_{_NAME}_{_ID}\.(jpg|mp4)")
KEEP_SUFFIX = ".keep"


def picture_path(folder: Path, event: Message) -> Path:
    """The same for each of an event's messages and for its row in the history.

    So it has no label, which is a vote and may change, and its time is UTC, whatever the reader's zone.
    """
    if not re.fullmatch(_ID, event["id"]):
        raise ValueError(f"{event['id']!r} is not an event's id")
    camera = safe_name(event["camera"])
    day, moment = time.strftime("%Y-%m-%d %H%M%SZ", time.gmtime(event["since"])).split()
    what = "_".join(safe_name(event[key]) for key in ("kind", "zone", "line") if event.get(key))
    return folder / camera / day / f"{camera}_{day}_{moment}_{what}_{event['id']}.jpg"


def clip_path(folder: Path, first_event: Message) -> Path:
    """A clip is named after its first event."""
    return picture_path(folder, first_event).with_suffix(".mp4")


def find_picture(folder: Path, event: Message) -> Path | None:
    try:
        path = picture_path(folder, event)
    except (ValueError, OverflowError, OSError):
        return None
    return path if os.path.isfile(path) else None


def is_own_file(camera_folder: str, day_folder: str, name: str) -> bool:
    """One that the user has renamed, or copied to another folder, is theirs."""
    start = f"{camera_folder}_{day_folder}"
    return name.startswith(start) and bool(_AFTER_DAY.fullmatch(name, len(start)))


def is_kept(path: Path | str) -> bool:
    return os.path.exists(f"{path}{KEEP_SUFFIX}")


def set_kept(path: Path, *, keep: bool) -> None:
    """The mark is an empty file beside it, so any process can set it, and it holds without a history."""
    mark = Path(f"{path}{KEEP_SUFFIX}")
    if keep:
        # It may be root's, which nobody else may touch.
        if not is_kept(path):
            mark.touch(FILE_MODE)
    else:
        mark.unlink(missing_ok=True)
