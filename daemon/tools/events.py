"""Finds the history and the pictures, and lists them, for `sightd events`."""

import heapq
import itertools
import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sightd.config.tree import Entry, read_tree
from sightd.core.errors import ConfigError, SightdError
from sightd.core.messages import Message
from sightd.core.state import SERVICE_STATE, user_state
from sightd.plugins.outputs.common.paths import HISTORY, SNAPSHOTS
from sightd.plugins.outputs.history.changes import HistoryPaths
from sightd.plugins.outputs.history.queries import Selection, find_outages, latest_numbers, read_events

log = logging.getLogger(__name__)


def find_history(named: Path | None) -> HistoryPaths:
    """Takes a configuration or a history. Only two paths are read from a configuration, so it needs no secret."""
    if named is None:
        state = _state_in_use()
        return HistoryPaths(state / HISTORY, state / SNAPSHOTS)
    if os.path.isdir(named):
        named /= HISTORY
    if not _is_configuration(named):
        return HistoryPaths(named, named.absolute().parent / SNAPSHOTS)
    outputs = _first_outputs(named)
    if "history" not in outputs:
        raise SightdError(f'{named} keeps no history; add "history:" under "outputs:"')
    history, pictures = (_path(named, outputs.get(name)) for name in ("history", "snapshots"))
    history = history or _state_in_use() / HISTORY
    if pictures is None:
        states = [history.parent] if history.parent in _states() else _states()
        pictures = max((state / SNAPSHOTS for state in states), key=_last_written)
    return HistoryPaths(history, pictures)


def list_events(paths: HistoryPaths, selection: Selection, limit: int, *, with_outages: bool) -> Iterator[Message]:
    """Streams the last `limit` by time. The outages are those of the span that the list covers."""
    numbers = latest_numbers(paths.history, selection, limit)
    events = read_events(paths.history, numbers, paths.pictures)
    if len(numbers) == limit and (first := next(events, None)):
        log.info("these are the last %d; --limit shows more", limit)
        events, selection = itertools.chain([first], events), replace(selection, since=first["since"])
    outages = find_outages(paths.history, selection, limit) if with_outages else []
    return heapq.merge(outages, events, key=lambda message: message["since"])


def _first_outputs(config: Path) -> dict[str, Entry]:
    """Each output's options by its name. Of an output that is listed several times, the first is taken."""
    section = read_tree(config).get("outputs")
    listed = section.as_dict() if section else {}
    return {name: entry.as_list()[0] for name, entry in listed.items() if entry.as_list()}


def _is_configuration(path: Path) -> bool:
    if path.suffix.lower() in (".yaml", ".yml"):
        return True
    try:
        return "cameras" in read_tree(path).as_dict()
    except ConfigError:
        return False


def _states() -> list[Path]:
    return [user_state(), SERVICE_STATE]


def _state_in_use() -> Path:
    used = [state for state in _states() if os.path.exists(state / HISTORY)]
    if len(used) > 1:
        other, newest = sorted(
            used, key=lambda state: max(_last_written(state / f"{HISTORY}{end}") for end in ("", "-wal"))
        )
        log.info("reading %s, which is newer than %s", newest / HISTORY, other / HISTORY)
        return newest
    if used:
        return used[0]
    if os.path.isdir(SERVICE_STATE) and not os.access(SERVICE_STATE, os.X_OK):
        return SERVICE_STATE
    places = " or ".join(map(str, _states()))
    raise SightdError(f'there is no history in {places}; name the configuration, which needs the output "history"')


def _last_written(path: Path) -> float:
    return os.path.getmtime(path) if os.path.exists(path) else -1.0


def _path(config: Path, output: Entry | None) -> Path | None:
    entry = output and output.get("path")
    if entry is None or entry.value is None:
        return None
    if not isinstance(entry.value, str):
        raise ConfigError(f"{config}:{entry.line}: {entry.name}: expected a path")
    return config.absolute().parent / os.path.expanduser(entry.value)
