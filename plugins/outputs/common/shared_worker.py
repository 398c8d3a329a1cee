"""One queue and thread for each place, though at a reload two outputs are open on it for a moment."""

from abc import ABC, abstractmethod
from typing import Any, Generic, Self, TypeVar, cast

from sightd.core.messages import Message

Settings = TypeVar("Settings")

_running: dict[tuple[type, str], "SharedWorker[Any]"] = {}


class SharedWorker(ABC, Generic[Settings]):
    """So what waits outlives a reload and keeps its order. It works by the settings of the latest to join."""

    def __init__(self, place: str) -> None:
        self.place = place
        self._members: list[Settings] = []
        self._last: Message | None = None

    @classmethod
    def join(cls, place: str, settings: Settings) -> Self:
        if (cls, place) not in _running:
            _running[cls, place] = cls(place)
        worker = cast(Self, _running[cls, place])
        worker._members.append(settings)
        worker._adopt(is_first=len(worker._members) == 1)
        return worker

    async def leave(self, settings: Settings) -> None:
        if others := [it for it in self._members if it is not settings]:
            self._members = others
        else:
            del _running[type(self), self.place]
            await self._finish()

    @property
    def settings(self) -> Settings:
        return self._members[-1]

    def is_repeat(self, message: Message) -> bool:
        """The daemon hands the same object to one output after the other."""
        last, self._last = self._last, message
        return message is last and len(self._members) > 1

    @abstractmethod
    def _adopt(self, *, is_first: bool) -> None:
        """There are new settings."""

    @abstractmethod
    async def _finish(self) -> None:
        """It is cancelled when the output's time to close is up."""
