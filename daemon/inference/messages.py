"""What the supervisor and the inference worker send each other."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sightd.config.schema import EngineSettings
from sightd.core.records import FrameFormat
from sightd.daemon.ipc.shared_memory import Slot
from sightd.imaging.network_input import InputSpec, Region
from sightd.models.cards.card import ModelCard, ModelFiles


@dataclass(frozen=True)
class InferenceJob:
    """Answered, for each model in turn, by `Fetched` and `Loaded`."""

    cards: tuple[ModelCard, ...]
    engine: EngineSettings
    memory: int
    """The descriptor of the shared memory."""


@dataclass(frozen=True)
class FileStamp:
    """Differs once the file has been written or replaced."""

    path: Path
    identity: tuple[int, ...]

    @classmethod
    def of(cls, path: Path) -> Self:
        try:
            found = os.stat(path)
        except OSError:
            return cls(path, ())
        # A copy may preserve the time of writing, but not that of the change. The device's number may vary by boot.
        return cls(path, (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))


@dataclass(frozen=True)
class Fetched:
    """The model's files are here, and the worker begins to compile it."""

    files: ModelFiles


@dataclass(frozen=True)
class Loaded:
    """Sent again before the result of a frame that another backend ran."""

    backend: str
    input: InputSpec
    stamps: tuple[FileStamp, ...] = ()
    """The first time: every file that loading read, as it was just before."""


@dataclass(frozen=True)
class Infer:
    """Answered by `DetectionResult` or `SightdError`."""

    model: int
    slot: Slot
    format: FrameFormat
    region: Region
    threshold: float
    labels: tuple[str, ...] | None
    explain_at: float | None = None


@dataclass(frozen=True)
class Ping:
    """Sent back as it is."""
