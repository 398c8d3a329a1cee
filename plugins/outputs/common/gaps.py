"""What a slow reader has missed, and the messages that make up for it."""

from collections.abc import Callable

from sightd.core.messages import Message, message


class GapTracker:
    def __init__(self, hello: Callable[[], Message]) -> None:
        self._hello = hello
        self._count, self._needs_hello = 0, False

    def note(self, kind: str) -> bool:
        """Whether it is lost. Any other is soon sent anew."""
        # It lists each camera's state and open events, and so makes up for a change in either.
        self._needs_hello |= kind in ("hello", "event", "camera")
        is_lost = kind in ("detections", "event", "camera")
        self._count += is_lost
        return is_lost

    def make_up(self) -> list[Message]:
        amends = [message("gap", missed=self._count)] if self._count else []
        if self._needs_hello:
            amends.append(self._hello())
        self._count, self._needs_hello = 0, False
        return amends
