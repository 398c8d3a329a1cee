"""The latest events of a daemon that keeps no history, in the same tables, so that the same queries read them."""

import itertools
import sqlite3

from sightd.core.clips import Clip
from sightd.core.messages import Message
from sightd.plugins.outputs.history.schema import MIGRATIONS
from sightd.plugins.outputs.history.store import row_of, write_clip, write_rows

MAX_EVENTS = 1000


class MemoryHistory:
    def __init__(self) -> None:
        self.connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        for statement in itertools.chain(*MIGRATIONS):
            self.connection.execute(statement)

    def __del__(self) -> None:
        self.connection.close()

    def add_event(self, event: Message) -> None:
        write_rows(self.connection, [row_of(event)])
        old = "number <= (SELECT max(number) FROM events) - ? AND phase != 'start'"
        self.connection.execute(f"DELETE FROM events WHERE {old}", [MAX_EVENTS])

    def add_clip(self, clip: Clip) -> None:
        write_clip(self.connection, clip)
