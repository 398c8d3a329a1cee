"""How messages between the supervisor and a worker are framed, and how a worker may be lost."""

import pickle
import struct

LENGTH = struct.Struct("=I")


def pack(content: object) -> bytes:
    body = pickle.dumps(content)
    return LENGTH.pack(len(body)) + body


class WorkerLostError(Exception):
    pass


class WorkerCrashedError(WorkerLostError):
    """The worker reported an exception or a GPU error, as opposed to being killed or hanging."""
