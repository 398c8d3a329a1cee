"""What this board and the user's names are called on the broker."""

import contextlib
import functools
import hashlib
import os
import re
import socket
from pathlib import Path

from sightd.core.names import safe_name

ROOT = "sightd"
# A cloned card keeps its machine id, and only the board's serial number tells the two apart.
_IDENTITY_FILES = (Path("/etc/machine-id"), Path("/sys/firmware/devicetree/base/serial-number"))
_STOCK_HOST_NAME = re.compile(
    r"|localhost|debian|ubuntu|dietpi|armbian|alarm(pi)?|(raspberry|orange|banana|nano|rock)-?pi.*"
    r"|(odroid|radxa).*|rock-?[0-9].*"
)


@functools.lru_cache(maxsize=8192)
def slug(name: str) -> str:
    """Returns a topic level that no other name has. It contains no "---", and has no "-" at either end."""
    return re.sub(r"-?\+", "--", safe_name(name))


def board_id() -> str:
    """Identifies this board by a digest, since the machine id is not meant for the network."""
    parts = []
    for path in _IDENTITY_FILES:
        with contextlib.suppress(OSError):
            parts.append(path.read_bytes().strip())
    identity = b"".join(parts) or os.fsencode(socket.gethostname())
    return hashlib.sha256(b"sightd board " + identity).hexdigest()[:16]


def default_node(host_name: str, board: str) -> str:
    """Returns the host's name, made unique if it is one that boards are shipped with."""
    name = re.sub(r"[^a-z0-9_]+", "-", host_name.lower().partition(".")[0]).strip("-_")[:48]
    return f"{name or 'board'}-{board[:6]}" if _STOCK_HOST_NAME.fullmatch(name) else name


def count_path(zone: str | None, label: str | None) -> str:
    """A path is a topic below a camera's. A zone of None is the whole picture, and a label of None is any."""
    return ("count" if zone is None else f"zone/{slug(zone)}/count") + ("" if label is None else f"/{slug(label)}")


def line_path(line: str, direction: str) -> str:
    return f"line/{slug(line)}/{slug(direction)}"


def event_path(kind: str, place: str | None) -> str:
    return f"event/{slug(kind)}" + ("" if place is None else f"/{slug(place)}")


def entity_id(component: str, device: str, name: str) -> str:
    """Without it, Home Assistant adds the device's area to a new entity's id. It turns other letters into ASCII."""
    return f"{component}." + re.sub(r"[\s./_-]+", "_", f"{device} {name}".lower())


def config_filter(prefix: str, node: str) -> str:
    return f"{prefix}/+/{ROOT}-{node}/+/config"


def config_topic(prefix: str, node: str, component: str, path: str) -> str:
    return f"{prefix}/{component}/{ROOT}-{node}/{path.replace('/', '---')}/config"
