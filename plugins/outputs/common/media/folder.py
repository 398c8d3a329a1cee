"""What the folder holds: sightd's own files, and a note with the format's version and the clock."""

import contextlib
import json
import math
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.core.files import remove_abandoned_writes, write_atomically
from sightd.core.state import FILE_MODE, close_to_others, make_folder
from sightd.plugins.outputs.common.media.filenames import DAY_FOLDER, KEEP_SUFFIX, is_own_file
from sightd.plugins.outputs.common.retention import ClockState

NOTE = ".sightd-store.json"
VERSION = 2
"""Version 1 had no note, no clips and no marks."""


def own_files(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Those that are not marked to keep. It removes what a power cut left half written."""
    remove_abandoned_writes(folder)
    for camera in _listing(folder).values():
        for day in _listing(camera.path).values():
            if not DAY_FOLDER.fullmatch(day.name):
                continue
            remove_abandoned_writes(Path(day.path))
            entries = _listing(day.path)
            for name, entry in entries.items():
                if is_own_file(camera.name, day.name, name) and name + KEEP_SUFFIX not in entries:
                    with contextlib.suppress(OSError):
                        if not entry.is_file(follow_symlinks=False):
                            continue
                        if entry.stat().st_size == 0 and name.endswith(".jpg"):
                            os.unlink(entry.path)
                        else:
                            yield entry.path, entry.stat()


def migrate(folder: Path) -> None:
    """Version 1 was open to everyone. This is done once, so that users can open it again."""
    if not os.path.exists(folder / NOTE):
        paths = [Path(path) for path, _ in own_files(folder)]
        days = {path.parent for path in paths}
        close_to_others(*paths, *days, *{day.parent for day in days})


def read_clock(folder: Path) -> ClockState | None:
    """None if the note is missing or damaged. Raises `SightdError` for a later version's folder."""
    try:
        note = json.loads((folder / NOTE).read_bytes())
        if note["version"] > VERSION:
            problem = f"{folder} has version {note['version']}, and this sightd knows version {VERSION}"
            raise SightdError(f"{problem}; it needs a newer sightd")
        return ClockState(**note["clock"]) if all(map(math.isfinite, note["clock"].values())) else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def write_clock(folder: Path, clock: ClockState) -> None:
    make_folder(folder)
    with write_atomically(folder / NOTE, FILE_MODE) as file:
        file.write(json.dumps({"version": VERSION, "clock": asdict(clock)}).encode())


def _listing(folder: Path | str) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries}
    except OSError:
        return {}
