"""The files that outputs read and the folders that they write in, as their options show them."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sightd.plugins.outputs.history.output import HistoryOptions
from sightd.plugins.outputs.snapshots.output import SnapshotsOptions
from sightd.plugins.outputs.socket.output import SocketOptions


def paths_in(options: Any) -> Iterator[Path]:
    return (value for value in _values(options) if isinstance(value, Path))


def read_files(options: Any) -> Iterator[Path]:
    """Every path that the output does not write: certificates, keys, label maps."""
    if not isinstance(options, SocketOptions):
        written = written_folders(options)
        yield from (
            path for path in paths_in(options) if not any(map(Path(os.path.abspath(path)).is_relative_to, written))
        )


def written_folders(options: Any) -> list[Path]:
    return [Path(os.path.abspath(folder)) for folder in _written(options)]


def _written(options: Any) -> Iterator[Path]:
    if hasattr(options, "written_folders"):
        yield from options.written_folders()
    elif isinstance(options, SnapshotsOptions) and options.path:
        yield options.path
    elif isinstance(options, HistoryOptions) and options.path:
        # SQLite keeps its log beside the file itself, not beside a link to it.
        yield (options.path.resolve() if options.path.is_symlink() else options.path).parent
    for value in _values(options):
        if isinstance(value, str) and value.startswith("ipc:///"):
            yield Path(value.removeprefix("ipc://")).parent


def _values(options: Any) -> Iterator[object]:
    return (getattr(options, field.name) for field in dataclasses.fields(options))
