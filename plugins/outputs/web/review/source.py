"""Where past events come from: the history, or memory if the daemon keeps none."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from starlette.exceptions import HTTPException

from sightd.core.clips import Clip
from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.history.memory import MemoryHistory
from sightd.plugins.outputs.history.queries import History
from sightd.plugins.outputs.web.blocking import in_thread

T = TypeVar("T")


class EventSource:
    def __init__(self, context: OutputContext) -> None:
        self._context = context
        self._memory: MemoryHistory | None = None

    def add_event(self, event: Message) -> None:
        if self._file():
            self._memory = None
        else:
            self._in_memory().add_event(event)

    def add_clip(self, clip: Clip) -> None:
        if self._memory:
            self._memory.add_clip(clip)

    async def read(self, query: Callable[[History], T]) -> T:
        """A history that cannot be read is an error, and never looks like an empty one."""
        path = self._file()
        try:
            # The file is made at its first write.
            if path is not None and await in_thread(self._context, path.exists):
                return await in_thread(self._context, query, path)
            return query(self._in_memory().connection)
        except (SightdError, OSError) as error:
            raise HTTPException(503, str(error)) from None

    def _file(self) -> Path | None:
        options = self._context.daemon.options_of("history")
        return None if options is None else options.writes_to

    def _in_memory(self) -> MemoryHistory:
        self._memory = self._memory or MemoryHistory()
        return self._memory
