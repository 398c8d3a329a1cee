"""Times as people type them."""

import contextlib
import re
from datetime import date, datetime, timedelta

from sightd.core.errors import SightdError, excerpt

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DAYS_BACK = {"": 0, "today": 0, "yesterday": 1}
_DAY = r"today|yesterday|[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK_FORMATS = ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p", "%I:%M:%S%p")


def parse_moment(text: str, now: float) -> float:
    """A span means that long ago, and a day its start. Times are local unless they name an offset."""
    words = " ".join(text.lower().split())
    if words == "now":
        return now
    if span := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(s|m|min|h|d|w)", words):
        return now - float(span[1]) * _SECONDS[span[2]]
    try:
        return (_day_and_clock(words, date.fromtimestamp(now)) or datetime.fromisoformat(words.upper())).timestamp()
    except (ValueError, OverflowError):
        examples = '30m, 2h, 7d, today, 18:30, 3pm, "yesterday 15:00", 2027-01-31 or 2027-01-31T18:30'
        raise SightdError(f"expected a time such as {examples}, found {excerpt(text)}") from None


def _day_and_clock(words: str, today: date) -> datetime | None:
    """Either may be left out, and either may come first."""
    named = match[0] if (match := re.search(_DAY, words)) else ""
    day = today - timedelta(_DAYS_BACK[named]) if named in _DAYS_BACK else date.fromisoformat(named)
    clock = re.sub(r"\bat\b| ", "", words.replace(named, "", 1)) or ("0:00" if named else "")
    for form in _CLOCK_FORMATS:
        with contextlib.suppress(ValueError):
            return datetime.combine(day, datetime.strptime(clock, form).time())
    return None
