"""What the supervisor and its workers say to each other: pickles, each after its length."""

import pickle
import struct
from dataclasses import dataclass

from sightd.config.schema import EngineSettings
from sightd.core.errors import SightdError
from sightd.core.records import FrameFormat
from sightd.models.card import ModelCard

LENGTH = struct.Struct("=I")


def pack(content: object) -> bytes:
    body = pickle.dumps(content)
    return LENGTH.pack(len(body)) + body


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
