"""Errors that a user's input can cause. Their text is shown as it is, with no traceback."""

import difflib
from collections.abc import Iterable

from sightd.core.secret import may_hold_password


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


class DownloadError(SightdError):
    """A catalogue file could not be fetched."""


class BackendError(LoadError):
    """A backend cannot run here, or cannot run this graph."""


class DeviceError(BackendError):
    """A GPU or its driver failed at something that it should be able to do."""


class SourceError(SightdError):
    """A camera, video or picture cannot be read."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns the end of a message about an unknown word: the nearest valid one, or else the choices."""
    known = sorted(set(choices))
    if nearest := difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.55):
        return f'did you mean "{nearest[0]}"?'
    if not known:
        return "none is accepted here"
    more = f" and {len(known) - 12} more" if len(known) > 12 else ""
    return f"choose from {', '.join(known[:12])}{more}"


def printable(text: str, stand_in: str = "?") -> str:
    return "".join(char if char.isprintable() else stand_in for char in text)


def excerpt(text: str, length: int = 40) -> str:
    """Quotes a user's text briefly and without control characters. Text that may hold a password is not shown."""
    if "://" in text:
        return "a URL"
    if may_hold_password(text):
        return "text that may hold a password"
    return f'"{printable(text[:length])}{"..." if len(text) > length else ""}"'
