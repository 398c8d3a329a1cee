"""Checks a token or a key, and slows down those who guess at it."""

import hmac
import logging
import math
import time
from collections import deque
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException
from starlette.requests import Request

from sightd.core.throttle import Throttle

log = logging.getLogger(__name__)

FREE_GUESSES, SECONDS_PER_GUESS = 10, 6.0
MAX_ADDRESSES = 1024


@dataclass
class _Guesser:
    forgiven_at: float = 0.0
    """Each wrong guess puts this off by `SECONDS_PER_GUESS`."""
    tried: deque[int] = field(default_factory=lambda: deque(maxlen=FREE_GUESSES))


class GuessLimit:
    def __init__(self, output: str, noun: str) -> None:
        self._output, self._noun = output, noun
        self._guessers: dict[str | None, _Guesser] = {}
        self._log = Throttle()

    def matches(self, request: Request, offered: bytes, expected: bytes) -> bool:
        """An address that has guessed too often gets a 429 even for the right one, which would else stand out."""
        if not offered:
            return False
        address, now = request.client.host if request.client else "", time.monotonic()
        # One machine can have any number of IPv6 addresses. Beyond the limit, new ones count as one.
        if len(self._guessers) >= MAX_ADDRESSES:
            self._guessers = {key: other for key, other in self._guessers.items() if other.forgiven_at > now}
        key = address if address in self._guessers or len(self._guessers) < MAX_ADDRESSES else None
        guesser = self._guessers.get(key) or _Guesser()
        if (wait := math.ceil(guesser.forgiven_at - now - (FREE_GUESSES - 1) * SECONDS_PER_GUESS)) > 0:
            reason = f"too many wrong {self._noun}s came from {address}; wait {wait} s"
            raise HTTPException(429, reason, {"retry-after": str(wait)})
        if hmac.compare_digest(offered, expected):
            return True
        # A program that repeats an old token is not guessing, and must not lock out others behind its proxy.
        if hash(offered) not in guesser.tried:
            guesser.tried.append(hash(offered))
            guesser.forgiven_at = max(guesser.forgiven_at, now) + SECONDS_PER_GUESS
            self._guessers[key] = guesser
        if self._log.allow(address):
            log.warning('the output "%s" got a wrong %s from %s', self._output, self._noun, address)
        return False
