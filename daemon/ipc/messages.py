"""What the supervisor and its workers say to each other: pickles, each after its length."""

import os
import pickle
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sightd.config.schema import EngineSettings
from sightd.core.errors import SightdError
from sightd.core.records import FrameFormat, Rectangle
from sightd.models.cards.card import ModelCard

LENGTH = struct.Struct("=I")


def pack(content: object) -> bytes:
    body = pickle.dumps(content)
    return LENGTH.pack(len(body)) + body


@dataclass(frozen=True)
class InferenceJob:
    """Answered, for each model in turn, by `Fetched` and `Loaded`."""

    cards: tuple[ModelCard, ...]
    engine: EngineSettings
    slot_pipe: int


@dataclass(frozen=True)
class FileStamp:
    """Differs once the file has been written or replaced."""

    path: Path
    facts: tuple[int, ...]

    @classmethod
    def of(cls, path: Path) -> Self:
        try:
            found = os.stat(path)
        except OSError:
            return cls(path, ())
        # Not the time of writing, which a copy may preserve.
        return cls(path, (found.st_dev, found.st_ino, found.st_size, found.st_ctime_ns))


@dataclass(frozen=True)
class Fetched:
    """The model's files are here, and the worker begins to compile it."""

    stamps: tuple[FileStamp, ...]


@dataclass(frozen=True)
class Loaded:
    """Sent again before the findings of a frame that another backend ran."""

    backend: str


@dataclass(frozen=True)
class Analyse:
    """Answered by `DetectionResult` or `Failed`."""

    model: int
    slot: int
    format: FrameFormat
    threshold: float
    labels: tuple[str, ...] | None
    crop: Rectangle | None
    may_fit: bool
    """Whether `size: fit` applies. Other programs' pictures come in any shape, and each would be compiled."""


@dataclass(frozen=True)
class Ping:
    """Sent back as it is."""


@dataclass(frozen=True)
class Failed:
    error: SightdError


@dataclass(frozen=True)
class Crashed:
    """An exception that nobody foresaw, most likely a plugin's. The worker has logged where, and does no more."""

    fault: str
