"""Parses numbers in model files. Python's own parsers accept too much: 1_000, nan and other scripts' digits."""

import re

_INTEGER = re.compile(r"[-+]?[0-9]{1,10}")
_FLOAT = re.compile(r"([-+]?(?:[0-9]{1,40}\.?[0-9]{0,60}|\.[0-9]{1,60})(?:[eE][-+]?[0-9]{1,3})?)f?")
_MAX_FLOAT32 = 3.4028236e38


def parse_number(text: str) -> int | float | None:
    if _INTEGER.fullmatch(text):
        return int(text)
    if (match := _FLOAT.fullmatch(text)) and abs(float(match[1])) < _MAX_FLOAT32:
        return float(match[1])
    return None
