"""Keeps or deletes events with their pictures and clips, from any thread or process, also beside a running daemon.

Each function blocks and raises `SightdError`. An output calls it through `context.run_blocking`.
"""

import contextlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sightd.core.errors import SightdError, excerpt
from sightd.core.messages import Message
from sightd.plugins.context import DaemonApi
from sightd.plugins.outputs.common.media.filenames import is_own_file, set_kept
from sightd.plugins.outputs.history.database import connect
from sightd.plugins.outputs.history.queries import Selection, clips_of, find_events

_LOCK_SECONDS = 5.0
_SHARED_CLIPS = """SELECT shown.value, max(keep) FROM events, json_each(json_insert(later_clips, '$[#]', clip)) AS shown
WHERE (later_clips != '[]' OR clip IN (SELECT value FROM json_each(:clips)))
    AND events.id NOT IN (SELECT value FROM json_each(:ids)) AND shown.value IN (SELECT value FROM json_each(:clips))
GROUP BY 1"""


class HistoryPaths(NamedTuple):
    history: Path
    pictures: Path | None


def history_paths(daemon: DaemonApi) -> HistoryPaths:
    history, snapshots = daemon.options_of("history"), daemon.options_of("snapshots")
    if history is None:
        raise SightdError('no history is kept; add "history:" under "outputs:"')
    return HistoryPaths(history.writes_to, snapshots and snapshots.writes_to)


def keep_event(paths: HistoryPaths, event_id: str, keep: bool = True) -> Message:
    """Returns the event as it is now."""
    keep_events(paths, [_find(paths, event_id)], keep)
    return _find(paths, event_id)


def keep_events(paths: HistoryPaths, events: Sequence[Message], keep: bool) -> None:
    """Puts them and their files outside every limit, or back within them."""
    with _changing(paths.history) as connection:
        shared = {} if keep else _shared_clips(connection, events)
        connection.executemany("UPDATE events SET keep = ? WHERE id = ?", [(keep, event["id"]) for event in events])
        for path in _files(events):
            set_kept(path, keep=keep or shared.get(str(path), False))


def delete_events(paths: HistoryPaths, events: Sequence[Message]) -> None:
    """Their counts go too. A clip stays while another event is in it."""
    if any(event["phase"] == "start" for event in events):
        raise SightdError("this visit is still going on; delete it when it has ended")
    with _changing(paths.history) as connection:
        shared = _shared_clips(connection, events)
        connection.executemany("DELETE FROM events WHERE id = ?", [[event["id"]] for event in events])
        for path in _files(events):
            if str(path) not in shared:
                path.unlink(missing_ok=True)
            if not shared.get(str(path)):
                set_kept(path, keep=False)


def _find(paths: HistoryPaths, event_id: str) -> Message:
    if found := find_events(paths.history, Selection(ids=[event_id]), 1, paths.pictures):
        return found[0]
    raise SightdError(f"{paths.history} has no event with the id {excerpt(event_id)}")


def _files(events: Sequence[Message]) -> set[Path]:
    """A history that was copied from elsewhere may name any file, so only those with sightd's own names count."""
    paths = {clip for event in events for clip in clips_of(event)}
    paths |= {Path(event["picture"]) for event in events if "picture" in event}
    return {path for path in paths if is_own_file(path.parent.parent.name, path.parent.name, path.name)}


def _shared_clips(connection: sqlite3.Connection, events: Sequence[Message]) -> dict[str, bool]:
    """Those of their clips that show other events too, and whether one of those is kept.

    It reads the whole table, so it comes before the first write, which locks the daemon out.
    """
    if not (clips := {str(clip) for event in events for clip in clips_of(event)}):
        return {}
    values = {"clips": json.dumps(list(clips)), "ids": json.dumps([event["id"] for event in events])}
    return {clip: bool(keep) for clip, keep in connection.execute(_SHARED_CLIPS, values)}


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
