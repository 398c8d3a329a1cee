"""Holds passwords so that they are not printed, and removes them from other text."""

import re
import weakref
from urllib.parse import quote

_HIDDEN = "..."
_alive: "weakref.WeakValueDictionary[int, Secret]" = weakref.WeakValueDictionary()


class Secret:
    """An option that may come from the environment, a file or a systemd credential. Only `reveal` shows it."""

    def __init__(self, text: str) -> None:
        self._text = text
        _alive[id(self)] = self

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Secret({_HIDDEN})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """Unpickles through `__init__`, so that a worker process knows what to hide."""
        return Secret, (self._text,)


class Url(str):
    """A URL that is ordinary text, except that its repr hides all but the scheme."""

    def __repr__(self) -> str:
        return repr(f"{self.partition(':')[0]}:{_HIDDEN}")


def may_hold_password(text: str) -> bool:
    """Looks for a URL, a piece of one, or a `password` line that a typing mistake has joined to the line above."""
    return bool(re.search(r"(?is)://|:.*@|\b(pass(word|wd)?|pwd)\s*[:=]", text[:10_000]))


def without_logins(text: str) -> str:
    """Removes logins from URLs in sightd's own text, where blanking a password such as "door" would reveal it."""
    return re.sub(r"://[^\s/]*@", "://", text)


def without_secrets(text: str) -> str:
    """Removes secrets and whole URLs from other programs' text. Some cameras take the password in the URL's path."""
    known = {secret.reveal() for secret in list(_alive.values())} - {""}
    spellings = {spelling for secret in known for spelling in (secret, repr(secret)[1:-1], quote(secret, safe=""))}
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, _HIDDEN)
    return re.sub(r"://\S+", f"://{_HIDDEN}", text)
