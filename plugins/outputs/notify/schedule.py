"""The times of the week at which alerts are sent."""

import re
import time
from dataclasses import dataclass
from typing import Self

from sightd.core.errors import excerpt

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_TIME = r"([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])"
_PERIOD = re.compile(rf"([a-z, -]*?) ?(?:{_TIME}-{_TIME})?")


@dataclass(frozen=True)
class Period:
    """It goes by what the wall clock shows, so daylight saving needs no care."""

    days: frozenset[int]
    """Those on which it begins. Monday is 0."""
    start: int = 0
    minutes: int = _DAY_MINUTES

    @classmethod
    def parse(cls, text: str) -> Self:
        form = 'expected days, hours or both, as in "sat-sun", "22:00-06:00" or "mon-fri 08:00-18:00"'
        error = ValueError(f"schedule: {form}, found {excerpt(text)}")
        plain = re.sub(" ?[-\u2013] ?", "-", " ".join(text.lower().split()))
        if not plain.strip(", ") or not (match := _PERIOD.fullmatch(plain)):
            raise error
        try:
            days = frozenset(day for span in match[1].replace(",", " ").split() for day in _days_in(span))
        except ValueError:
            raise error from None
        days = days or frozenset(range(7))
        if match[2] is None:
            return cls(days)
        start, end = (int(match[group]) * 60 + int(match[group + 1]) for group in (2, 4))
        return cls(days, start, (end - start) % _DAY_MINUTES or _DAY_MINUTES)

    def holds(self, when: float) -> bool:
        local = time.localtime(when)
        minute = local.tm_wday * _DAY_MINUTES + local.tm_hour * 60 + local.tm_min
        return any((minute - day * _DAY_MINUTES - self.start) % (7 * _DAY_MINUTES) < self.minutes for day in self.days)


def _days_in(span: str) -> list[int]:
    first, last = map(_day, span.split("-") if "-" in span else (span, span))
    return [(first + step) % 7 for step in range((last - first) % 7 + 1)]


def _day(word: str) -> int:
    (number,) = (number for number, name in enumerate(_DAYS) if name.startswith(word))
    return number
