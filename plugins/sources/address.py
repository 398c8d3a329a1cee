"""Finds the source that reads an address, and names it in errors."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sightd.core.errors import SightdError, SourceError, suggest
from sightd.core.registry import place_fault
from sightd.core.secret import Url, may_hold_password
from sightd.imaging.pictures import is_picture
from sightd.plugins.registry import SOURCES
from sightd.plugins.sources.network.url import TLS_SCHEMES

_SCHEMES = {"rtsps": "rtsp", "rtmps": "rtmp", "http": "mjpeg", "https": "mjpeg"}
_CHOSEN_BY_PATH = ("folder", "v4l2", "video")
_KINDS = "a source is picamera2:0, /dev/video0, rtsp://..., http://..., a video, a picture or a folder of them"


def find_source(address: str, folder: Path, *, must_exist: bool = True) -> tuple[str, str]:
    """Returns the source's name, and the address to give it. A relative path starts at `folder`."""
    if not address.strip():
        raise SourceError(f"it is empty; {_KINDS}")
    schemes = {name.lower(): name for name in SOURCES.names() if name not in (*_CHOSEN_BY_PATH, "mjpeg")} | _SCHEMES
    scheme = address.partition(":")[0].lower()
    if scheme in schemes and ":" in address:
        return schemes[scheme], Url(address) if "://" in address else address
    if re.match(r"/dev/(video|v4l/)", address):
        return "v4l2", address
    # An address that is not understood may hold a password, so it is not repeated.
    if re.match(r"[\w+.-]{1,20}:/", address):
        raise SourceError(f'no source reads "{scheme}:" addresses; {suggest(scheme, schemes)}')
    is_private = may_hold_password(address) or re.search("[@?=&]|^[^/]*:", address)
    try:
        path = folder / Path(address).expanduser()
        if path.is_char_device() or (path.parent == Path("/dev") and not path.exists()):
            return "v4l2", str(path)
        if path.exists() or not (must_exist or is_private or address.lower() in schemes):
            is_folder = path.is_dir() if path.exists() else not path.suffix
            return ("folder" if is_folder or is_picture(path) else "video"), str(path)
    except (OSError, RuntimeError) as cause:
        raise SourceError(f"cannot look at that path: {getattr(cause, 'strerror', cause)}") from None
    if address.lower() in schemes:
        raise SourceError(f'{path} does not exist; for the source "{address}", add a colon and what it should read')
    missing = "it is no file" if is_private else f"{path} does not exist"
    raise SourceError(f"{missing}; {_KINDS}")


def inherited_options(options_type: Any, address: str, first_options: object, first_address: str) -> Any:
    """The options for a camera's second stream. Only one on the same host gets the first one's login and trust."""
    try:
        second, first = urlsplit(address), urlsplit(first_address)
    except ValueError:
        return options_type()
    keys = {key.name for key in fields(options_type)} if second.hostname == first.hostname else set()
    keys -= {"username", "password"} if "@" in second.netloc else set()
    keys -= set() if second.scheme in TLS_SCHEMES else {"ca_file", "fingerprint"}
    if second.scheme.startswith("rtmp"):
        keys -= {"username", "password"}
    return options_type(**{key: getattr(first_options, key) for key in keys if hasattr(first_options, key)})


@contextlib.contextmanager
def blame_source(name: str) -> Iterator[None]:
    try:
        yield
    except SightdError:
        raise
    except Exception as cause:
        raise SourceError(f'the source "{name}" raised {place_fault(cause)}') from None
