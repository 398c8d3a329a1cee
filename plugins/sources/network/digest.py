"""Explains a camera's Digest challenge that httpx cannot answer."""

import contextlib
from collections.abc import Iterator

from sightd.core.errors import SourceError


@contextlib.contextmanager
def explain_digest(camera: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, NotImplementedError):
        # So httpx reports a challenge that it cannot parse or compute.
        raise SourceError(f"{camera} asks for a Digest that sightd cannot do; set it to SHA-256 or MD5") from None
