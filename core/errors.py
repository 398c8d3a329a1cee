"""Errors that a user's input can cause. Their text is shown as it is, with no traceback."""

import difflib
import re
from collections.abc import Iterable

from sightd.core.secret import may_hold_password

# One wrong letter in five. In a shorter word it makes another word, as with "cat" and "car".
_NEAR_MISS = 0.8


class SightdError(Exception):
    """The base of every error that a user's input can cause."""


class ConfigError(SightdError):
    """A configuration or a model card is wrong."""


class LoadError(SightdError):
    """Loading failed. `setting` is the key at fault, such as `size`, so that the error can name its YAML line."""

    def __init__(self, text: str, setting: str = "") -> None:
        super().__init__(text)
        self.setting = setting


class ModelError(LoadError):
    """A model's files are damaged, unsupported or do not fit what was asked of them."""


class ModelChangedError(ModelError):
    """A loaded model had to read its file again, which has been written to since."""


class DownloadError(SightdError):
    """A catalogue file could not be fetched."""


class BackendError(LoadError):
    """A backend cannot run here, or cannot run this graph."""


class DeviceError(BackendError):
    """A GPU or its driver failed at something that it should be able to do."""


class SourceError(SightdError):
    """A camera, video or picture cannot be read."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns the end of a message about an unknown word: the one it is a slip for, or else the choices."""
    known = sorted(set(choices))
    nearest = max(known, key=lambda choice: _likeness(word, choice), default=None)
    if nearest is not None and _likeness(word, nearest) >= _NEAR_MISS:
        return f'did you mean "{nearest}"?'
    if not known:
        return "none is accepted here"
    more = f" and {len(known) - 12} more" if len(known) > 12 else ""
    return f"choose from {', '.join(known[:12])}{more}"


def _likeness(word: str, choice: str) -> float:
    """From 0 to 1. Swapped letters are a slip even in a short word, but another number names another thing."""
    word, choice = word.casefold(), choice.casefold()
    if re.findall(r"\d", word) != re.findall(r"\d", choice):
        return 0
    ratio = difflib.SequenceMatcher(None, word, choice).ratio()
    return max(ratio, _NEAR_MISS) if sorted(word) == sorted(choice) else ratio


def printable(text: str, stand_in: str = "?") -> str:
    return "".join(char if char.isprintable() else stand_in for char in text)


def excerpt(text: str, length: int = 40) -> str:
    """Quotes a user's text briefly and without control characters. Text that may hold a password is not shown."""
    if "://" in text:
        return "a URL"
    if may_hold_password(text):
        return "text that may hold a password"
    return f'"{printable(text[:length])}{"..." if len(text) > length else ""}"'
