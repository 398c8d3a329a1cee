"""What the supervisor and a camera's worker send each other.

The worker asks, and blocks for each answer. Only `Settings` come unasked. The messages about clips are in `clips`.
"""

import ctypes
import enum
from dataclasses import dataclass
from typing import Self

from sightd.config.schema import Camera
from sightd.core.messages import Message
from sightd.core.records import FrameFormat
from sightd.daemon.ipc.shared_memory import SharedMemory, Slot
from sightd.imaging.jpeg import Picture
from sightd.imaging.network_input import InputSpec, Region
from sightd.plugins.pipeline.recorder import FrameChanges
from sightd.plugins.pipeline.runner import Purpose


class Progress(ctypes.Structure):
    """Lies in shared memory, where the supervisor can read it while the worker is stuck, and after it has died."""

    _fields_ = (
        ("next_frame", ctypes.c_int64),
        ("overtaken", ctypes.c_int64),
        ("late", ctypes.c_int64),
        ("damaged", ctypes.c_int64),
        ("reconnects", ctypes.c_int64),
        # Times are on the monotonic clock. A deadline of 0 is none.
        ("last_frame_time", ctypes.c_double),
        # When the source last said that it is in order and has no picture.
        ("waiting_time", ctypes.c_double),
        ("source_deadline", ctypes.c_double),
        ("source_timeout", ctypes.c_double),
        ("stage_deadline", ctypes.c_double),
        ("stage_timeout", ctypes.c_double),
        ("stage", ctypes.c_char * 64),
        ("was_frozen", ctypes.c_bool),
        # Detection is off. The supervisor sets it, so that recording stops before the new settings are read.
        ("is_paused", ctypes.c_bool),
    )

    @property
    def waits_for_pictures(self) -> bool:
        """Whether the source, like a watched folder, has pictures only now and then."""
        return bool(self.waiting_time)

    @classmethod
    def in_slot(cls, memory: SharedMemory, slot: Slot) -> Self:
        return cls.from_buffer(memory.map(slot, ctypes.sizeof(cls)))


@dataclass(frozen=True)
class Settings:
    camera: Camera
    input: InputSpec | None
    """None while detection is switched off."""
    is_classifier: bool = False
    generation: int = 0
    """Rises with each change, so that the supervisor can tell what was made under older settings."""
    tracks_since: int = 0
    """The generation at which the supervisor last ended all events. A new value makes the worker forget its tracks."""
    closer_input: InputSpec | None = None
    explains: bool = False


@dataclass(frozen=True)
class CameraJob:
    settings: Settings
    memory: int
    progress_slot: Slot
    picture_slot: Slot
    first_track_id: int
    quiet: bool = False
    """The camera keeps failing, so whatever its drivers print before a frame comes has been seen already."""
    reconnects: bool = True
    """Whether a source that drops is reopened for a few seconds before that counts as a failure."""


@dataclass(frozen=True)
class Online:
    """The first frame has come, or the source is waiting for a picture and has no format."""

    format: FrameFormat | None


@dataclass(frozen=True)
class Detect:
    """The resized picture is in the worker's slot. Answered by `DetectionResult` or `Declined`."""

    generation: int
    captured_at: float
    format: FrameFormat
    region: Region
    threshold: float
    labels: tuple[str, ...] | None
    purpose: Purpose


class Declined(enum.Enum):
    ASK_AGAIN = enum.auto()
    """With a newer frame or newer settings, if there are any."""
    TOO_LATE = enum.auto()


@dataclass(frozen=True)
class Analysed:
    """Answered by the longest sides of the `Pictures` that are wanted of this frame, or by `Declined`."""

    generation: int
    message: Message
    changes: FrameChanges
    crops: int
    has_next_frame: bool
    explanation: Message | None = None
    """It goes with the live pictures, and to no other output."""


@dataclass(frozen=True)
class Pictures:
    by_side: dict[int, Picture]


@dataclass(frozen=True)
class Silent:
    """The source is in order, but has had no picture for so long that the open events are to end."""


@dataclass(frozen=True)
class Ended:
    pass
