"""How messages between the supervisor and a worker are framed, and those that any worker may send."""

import pickle
import struct
from dataclasses import dataclass

from sightd.core.errors import SightdError

LENGTH = struct.Struct("=I")


def pack(content: object) -> bytes:
    body = pickle.dumps(content)
    return LENGTH.pack(len(body)) + body


@dataclass(frozen=True)
class Failed:
    error: SightdError


@dataclass(frozen=True)
class Crashed:
    """An unexpected exception, most likely a plugin's. The worker has logged the traceback."""

    fault: str
