"""What the supervisor and its workers say to each other: pickles, each after its length."""

import pickle
import struct
from dataclasses import dataclass

from sightd.config.schema import Camera, EngineSettings
from sightd.core.errors import SightdError
from sightd.core.records import FrameFormat
from sightd.models.card import ModelCard

LENGTH = struct.Struct("=I")


def pack(content: object) -> bytes:
    body = pickle.dumps(content)
    return LENGTH.pack(len(body)) + body


@dataclass(frozen=True)
class CaptureJob:
    camera: Camera
    free_slots: tuple[int, ...]
    """A slot goes by its file descriptor, which is the same in every process."""
    first_index: int


@dataclass(frozen=True)
class Started:
    """The worker has loaded its code and begins to connect."""


@dataclass(frozen=True)
class Captured:
    """The slot is the supervisor's until it sends `Release`."""

    slot: int
    format: FrameFormat
    index: int
    wall_time: float
    monotonic_time: float


@dataclass(frozen=True)
class Skipped:
    """A frame came, and `fps` left it out."""

    index: int


@dataclass(frozen=True)
class Release:
    slot: int


@dataclass(frozen=True)
class Ended:
    pass


@dataclass(frozen=True)
class InferenceJob:
    card: ModelCard
    engine: EngineSettings


@dataclass(frozen=True)
class Fetched:
    """The model's files are here, and the worker begins to compile it."""


@dataclass(frozen=True)
class Loaded:
    """Sent again before the findings of a frame that another backend ran."""

    backend: str


@dataclass(frozen=True)
class Analyse:
    """Answered by `Findings` or `Failed`."""

    slot: int
    format: FrameFormat
    threshold: float
    labels: tuple[str, ...] | None


@dataclass(frozen=True)
class Failed:
    error: SightdError


@dataclass(frozen=True)
class Crashed:
    """An exception that nobody foresaw, most likely a plugin's. The worker has logged where, and does no more."""

    fault: str
