"""Keeps or deletes one event with its picture and clips, from any thread or process, also beside a running daemon.

Each function blocks and raises `SightdError`. An output calls it through `context.run_blocking`.
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sightd.core.errors import SightdError, excerpt
from sightd.core.messages import Message
from sightd.plugins.context import DaemonApi
from sightd.plugins.outputs.common.media.filenames import is_own_file, set_kept
from sightd.plugins.outputs.history.database import connect
from sightd.plugins.outputs.history.queries import Selection, clips_of, find_events
from sightd.plugins.outputs.history.schema import SHOWS_IN_CLIP

_LOCK_SECONDS = 5.0


class HistoryPaths(NamedTuple):
    history: Path
    pictures: Path | None


def history_paths(daemon: DaemonApi) -> HistoryPaths:
    history, snapshots = daemon.options_of("history"), daemon.options_of("snapshots")
    if history is None:
        raise SightdError('no history is kept; add "history:" under "outputs:"')
    return HistoryPaths(history.writes_to, snapshots and snapshots.writes_to)


def keep_event(paths: HistoryPaths, event_id: str, keep: bool = True) -> Message:
    """Puts the event and its files outside every limit, or back within them. Returns the event as it is now."""
    event = _find(paths, event_id)
    with _changing(paths.history) as connection:
        connection.execute("UPDATE events SET keep = ? WHERE id = ?", [keep, event_id])
        for path in _files(event):
            set_kept(path, keep=keep or _is_needed(connection, event, path, "keep"))
    return _find(paths, event_id)


def delete_event(paths: HistoryPaths, event_id: str) -> Message:
    """Its count goes too. A clip stays while another event is in it. Returns the event as it was."""
    event = _find(paths, event_id)
    if event["phase"] == "start":
        raise SightdError(f"the event {event_id} is still going on; delete it when it has ended")
    with _changing(paths.history) as connection:
        connection.execute("DELETE FROM events WHERE id = ?", [event_id])
        for path in _files(event):
            if not _is_needed(connection, event, path, "true"):
                path.unlink(missing_ok=True)
            if not _is_needed(connection, event, path, "keep"):
                set_kept(path, keep=False)
    return event


def _find(paths: HistoryPaths, event_id: str) -> Message:
    if found := find_events(paths.history, Selection(ids=[event_id]), 1, paths.pictures):
        return found[0]
    raise SightdError(f"{paths.history} has no event with the id {excerpt(event_id)}")


def _files(event: Message) -> list[Path]:
    """A history that was copied from elsewhere may name any file, so only those with sightd's own names count."""
    paths = clips_of(event) + ([Path(event["picture"])] if "picture" in event else [])
    return [path for path in paths if is_own_file(path.parent.parent.name, path.parent.name, path.name)]


def _is_needed(connection: sqlite3.Connection, event: Message, path: Path, condition: str) -> bool:
    """Whether an event that meets the condition is in that clip. Each has a picture of its own."""
    query = f"SELECT 1 FROM events WHERE camera = :camera AND {condition} AND {SHOWS_IN_CLIP}"
    values = {"camera": event["camera"], "clip": str(path)}
    return path.suffix == ".mp4" and connection.execute(query, values).fetchone() is not None


@contextlib.contextmanager
def _changing(history: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(connect(history, _LOCK_SECONDS)) as connection, connection:
            yield connection
    except sqlite3.Error as cause:
        advice = "; for the service's history, run this with sudo" if "readonly" in str(cause) else ""
        raise SightdError(f"cannot change {history}: {cause}{advice}") from None
    except OSError as cause:
        raise SightdError(f"cannot change {cause.filename or history}: {cause.strerror}") from None
