"""One limit on the memory that requests hold, over all the outputs that take them."""

from typing import ClassVar

from sightd.plugins.context import BusyError

MAX_HELD_BYTES = 40_000_000
# A handshake or a sign-in is never refused for the sake of other callers' pictures.
SMALL_REQUEST_BYTES = 8192


class HeldBytes:
    """What one request holds. It is counted as it arrives, so that a slow caller holds no more than it has sent."""

    total: ClassVar[int] = 0

    def __init__(self) -> None:
        self.size = 0

    def add(self, count: int) -> None:
        if count and self.size + count > SMALL_REQUEST_BYTES and HeldBytes.total + count > MAX_HELD_BYTES:
            raise BusyError(f"more than {MAX_HELD_BYTES:,} bytes of requests are waiting")
        self.size += count
        HeldBytes.total += count

    def release(self) -> None:
        HeldBytes.total -= self.size
        self.size = 0
