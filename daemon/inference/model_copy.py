"""A private copy of a running model's files, from which a worker that replaces a lost one loads.

An open descriptor or a hard link would not survive `cp` over the file, and a copy in memory would take a quarter of a
small board's. So the copy is in the cache. It outlives the daemon, and is written once for each version of the files.
"""

import contextlib
import fcntl
import hashlib
import logging
import os
import shutil
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.core.files import cache_root, open_file, remove_abandoned_writes, write_atomically
from sightd.daemon.inference.messages import FileStamp
from sightd.models.cards.card import ModelCard, ModelFiles

log = logging.getLogger(__name__)


def copies_folder() -> Path:
    return cache_root() / "running"


class ModelCopy:
    """Made after a model has loaded from the files in `stamps`. Every method reads the disk."""

    def __init__(self, card: ModelCard, files: ModelFiles, stamps: Sequence[FileStamp]) -> None:
        self._card, self._files, self._stamps = card, files, stamps
        self._folder = copies_folder() / hashlib.sha256(repr(stamps).encode()).hexdigest()[:20]
        # The folders keep their layout, since one file may name another by a relative path.
        self._copies = {
            stamp.path: Path(self._folder, *Path(os.path.realpath(stamp.path.parent)).parts[1:], stamp.path.name)
            for stamp in stamps
        }
        try:
            self._lock_folder()
            for stamp in stamps:
                self._copy(stamp)
        except (OSError, SightdError) as cause:
            log.warning("cannot keep a copy of %s, so leave its files as they are while it runs: %s", card.name, cause)

    def changed_file(self) -> Path | None:
        return next((stamp.path for stamp in self._stamps if stamp != FileStamp.of(stamp.path)), None)

    def card_to_load(self) -> ModelCard:
        """Raises `SightdError` if the model is no longer anywhere as it was loaded."""
        changed = self.changed_file()
        if all(map(os.path.isfile, self._copies.values())):
            if changed:
                log.warning("%s has changed; %s runs as it was loaded until a reload", changed, self._card.name)
            return replace(self._card, files=ModelFiles(*(self._copies[path] for path in self._files)))
        if changed:
            raise SightdError(f"{changed} has changed since it was loaded, and there is no copy in {self._folder}")
        return replace(self._card, files=self._files)

    def _lock_folder(self) -> None:
        """Marks it as in use, for other daemons too, for as long as this object lives."""
        copies_folder().mkdir(0o700, parents=True, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        descriptor = os.open(self._folder, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)

    def _copy(self, stamp: FileStamp) -> None:
        if (target := self._copies[stamp.path]).exists():
            return
        remove_abandoned_writes(target.parent)
        # The history may be on this disk too.
        if shutil.disk_usage(self._folder).free < 2 * stamp.path.stat().st_size:
            raise SightdError(f"the disk of {copies_folder()} is nearly full")
        with open_file(stamp.path, SightdError) as original, write_atomically(target) as copy:
            shutil.copyfileobj(original, copy)
            if stamp != FileStamp.of(stamp.path):
                raise SightdError(f"{stamp.path} changed while it was loading")


def remove_unused_copies() -> None:
    for folder in copies_folder().glob("*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
            opened.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
