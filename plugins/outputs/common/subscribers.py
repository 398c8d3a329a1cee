"""Sends messages to subscribers that each have a filter. A slow one misses messages and delays nobody."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from sightd.core.messages import Message, message
from sightd.plugins.outputs.common.filter import Filter

MAX_UNREAD_BYTES = 64 << 10


class Subscriber(ABC):
    def __init__(self, hello: Callable[[], Message], wanted: Filter) -> None:
        self.hello, self.filter = hello, wanted
        self.is_behind = False
        """Set by a subclass when `MAX_UNREAD_BYTES` are waiting, until it calls `catch_up`."""
        self._missed, self._needs_hello = 0, False

    @abstractmethod
    def encode(self, content: Message) -> bytes: ...

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    def miss(self, kind: str) -> bool:
        """Returns whether the message is lost. A `status` or `hello` is not, since another follows."""
        # A hello lists each camera's state and open events, and so makes up for a change in either.
        self._needs_hello |= kind in ("hello", "event", "camera")
        is_lost = kind in ("detections", "event", "camera")
        self._missed += is_lost
        return is_lost

    def catch_up(self) -> None:
        missed, needs_hello = self._missed, self._needs_hello
        self.is_behind, self._missed, self._needs_hello = False, 0, False
        if missed:
            self.write(self.encode(message("gap", missed=missed)))
        if needs_hello:
            self.write(self.encode(self.hello()))


def broadcast(content: Message, subscribers: Iterable[Subscriber]) -> int:
    """Returns how many of them lost it. They must share one `encode`, which is called once for each filter."""
    encoded: dict[Filter, bytes | None] = {}
    lost = 0
    for subscriber in subscribers:
        if subscriber.filter not in encoded:
            wanted = subscriber.filter.apply(content)
            encoded[subscriber.filter] = subscriber.encode(wanted) if wanted else None
        if (data := encoded[subscriber.filter]) and subscriber.is_behind:
            lost += subscriber.miss(content["type"])
        elif data:
            subscriber.write(data)
    return lost
