"""Watches a folder that pictures are uploaded to, and gives each one once, when it is whole.

The folder is scanned, since inotify hears nothing of a network share, and nothing of what came while sightd was off.
"""

import contextlib
import hashlib
import logging
import math
import os
import sqlite3
import time
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from sightd.core.errors import SourceError
from sightd.core.state import daemon_state, make_folder
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.pictures import PICTURE_SUFFIXES, read_picture
from sightd.plugins.protocols import Notice, Offer

log = logging.getLogger(__name__)

_SCAN_SECONDS = 0.5
# A large folder is scanned less often, so that scanning takes no more than this share of the time.
_MAX_SCAN_SHARE = 0.05
# An upload may pause for this long before its picture is reported as damaged.
_PATIENCE_SECONDS = 60.0
_RECORD_VERSION = 1


class _Upload(NamedTuple):
    modified: int
    path: str


def watch_folder(folder: Path) -> Generator[Offer | Notice, None, None]:
    """A picture is whole once two scans have found it the same, and it decodes to its end."""
    previous: dict[int, _Upload] = {}
    retries: dict[int, float] = {}
    with contextlib.closing(_AnalysedPictures(folder)) as analysed:
        while True:
            started, present, new = time.monotonic(), set(), {}
            for key, upload in _scan(folder):
                present.add(key)
                if key not in analysed.keys:
                    new[key] = upload
            pause = max(_SCAN_SECONDS, (time.monotonic() - started) / _MAX_SCAN_SHARE)
            retries = {key: due for key, due in retries.items() if key in new}
            for key in sorted(new.keys() & previous.keys(), key=new.__getitem__):
                if time.monotonic() < retries.get(key, 0):
                    continue
                try:
                    yield _offer(Path(new[key].path))
                except SourceError as error:
                    if key in retries:
                        log.warning("skipping a picture: %s", error)
                    retries[key] = math.inf if key in retries else time.monotonic() + _PATIENCE_SECONDS
                else:
                    analysed.add(key)
            # Only when something has come, since a share that is not mounted looks empty.
            if new:
                analysed.forget(analysed.keys - present)
            previous = new
            yield Notice.WAITING
            time.sleep(pause)


def _offer(path: Path) -> Offer:
    frame = frame_from_rgb(read_picture(path))
    return Offer(lambda: frame, on_demand=True)


def _scan(folder: Path) -> Iterator[tuple[int, _Upload]]:
    """Cameras sort their uploads into folders by date. A key changes with a file's path, size or time."""
    try:
        os.scandir(folder).close()
    except OSError as cause:
        raise SourceError(f"cannot read {folder}: {cause.strerror}") from None
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            if name.lower().endswith(PICTURE_SUFFIXES) and not name.startswith("."):
                with contextlib.suppress(OSError):
                    found = os.stat(path := os.path.join(parent, name))
                    yield _key(path, found.st_size, found.st_mtime_ns), _Upload(found.st_mtime_ns, path)


def _key(path: str, *numbers: int) -> int:
    return int.from_bytes(hashlib.blake2b(os.fsencode(f"{path}\0{numbers}"), digest_size=8).digest(), signed=True)


class _AnalysedPictures:
    """Kept in the state folder, so that a restart repeats no alert."""

    def __init__(self, folder: Path) -> None:
        self._path = daemon_state() / "watched" / f"{_key(str(folder)) % 2**64:016x}.db"
        self._database: sqlite3.Connection | None = None
        self.keys: set[int] = set()
        with self._surviving_faults():
            make_folder(self._path.parent)
            self._database = database = sqlite3.connect(self._path)
            if database.execute("PRAGMA user_version").fetchone()[0] > _RECORD_VERSION:
                raise sqlite3.DatabaseError("a newer sightd wrote it")
            database.execute("CREATE TABLE IF NOT EXISTS analysed (key INTEGER PRIMARY KEY)")
            database.execute(f"PRAGMA user_version = {_RECORD_VERSION}")
            self.keys = {key for (key,) in database.execute("SELECT key FROM analysed")}

    def add(self, key: int) -> None:
        self.keys.add(key)
        self._write("INSERT OR IGNORE INTO analysed VALUES (?)", [key])

    def forget(self, keys: set[int]) -> None:
        self.keys -= keys
        self._write("DELETE FROM analysed WHERE key = ?", keys)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _write(self, statement: str, keys: Iterable[int]) -> None:
        if self._database:
            with self._surviving_faults(), self._database:
                self._database.executemany(statement, ((key,) for key in keys))

    @contextlib.contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as cause:
            log.warning("cannot use %s (%s), so a restart will analyse the same pictures again", self._path, cause)
            self.close()
