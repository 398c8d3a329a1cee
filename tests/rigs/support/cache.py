"""Folders that take long to make, and that several test processes may want at once."""

import fcntl
import shutil
from collections.abc import Callable
from pathlib import Path

from tests.support.needs import ROOT

RIGS = ROOT / ".rigs"
"""For what does not depend on the checkout, and so outlives a run."""


def made_once(folder: Path, make: Callable[[Path], object]) -> Path:
    """`make` creates the folder that it is given, which is then moved. Whoever comes meanwhile waits."""
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            # Made aside, so that an interrupted build is never taken for a whole one.
            partial = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            make(partial)
            partial.rename(folder)
    return folder
