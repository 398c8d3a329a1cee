"""Times as people type them."""

import re
from datetime import date, datetime, timedelta

from sightd.core.errors import SightdError, excerpt

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DAYS_BACK = {"today": 0, "yesterday": 1}


def parse_moment(text: str, now: float) -> float:
    """A span means that long ago, and a day its start. Times are local unless they name an offset."""
    word, today = text.strip().lower(), date.fromtimestamp(now)
    if word == "now":
        return now
    if span := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(s|m|min|h|d|w)", word):
        return now - float(span[1]) * _SECONDS[span[2]]
    if word in _DAYS_BACK:
        word = str(today - timedelta(_DAYS_BACK[word]))
    elif clock := re.fullmatch(r"([0-9]{1,2})((?::[0-9]{2}){1,2})", word):
        word = f"{today} {clock[1]:0>2}{clock[2]}"
    try:
        return datetime.fromisoformat(word.upper()).timestamp()
    except (ValueError, OverflowError):
        examples = "30m, 2h, 7d, today, yesterday, 18:30, 2027-01-31 or 2027-01-31T18:30"
        raise SightdError(f"expected a time such as {examples}, found {excerpt(text)}") from None
