"""What the supervisor and a capture worker say to each other."""

from dataclasses import dataclass

from sightd.config.schema import Camera
from sightd.core.records import FrameFormat


@dataclass(frozen=True)
class CaptureJob:
    camera: Camera
    free_slots: tuple[int, ...]
    """A slot goes by its file descriptor, which is the same in every process."""
    first_index: int
    was_frozen: bool = False
    quiet: bool = False
    """The camera keeps failing, so whatever its drivers print before a frame comes has been seen already."""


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
    """A frame came, and `fps` left it out or the picture may still be frozen."""

    index: int


@dataclass(frozen=True)
class Damaged:
    """A frame came that cannot be used."""

    index: int


@dataclass(frozen=True)
class Frozen:
    """The picture has not changed for `frozen_after`. The worker does no more."""

    index: int


@dataclass(frozen=True)
class Blank:
    """The picture has not changed either, but is what a sound camera shows in the dark."""


@dataclass(frozen=True)
class Release:
    slot: int


@dataclass(frozen=True)
class Ended:
    pass
