"""What the supervisor and a camera's recorder send each other. Times are on the monotonic clock."""

from dataclasses import dataclass

from sightd.core.messages import Message
from sightd.imaging.jpeg import Picture

MAX_DELAY = 10.0
"""A clip reaches back to an event's start if that was announced within so many seconds."""


@dataclass(frozen=True)
class CuedEvent:
    message: Message
    began: float
    last_seen: float


@dataclass(frozen=True)
class StillRequest:
    event: Message
    moment: float
    longest_side: int


@dataclass(frozen=True)
class Cue:
    """It comes before the answer to `Analysed`, and takes the place of the last one."""

    since: float
    """When the activity began, if no clip is being written."""
    until: float
    """When the clip is to end, unless another cue comes."""
    events: tuple[CuedEvent, ...]
    stills: tuple[StillRequest, ...] = ()


@dataclass(frozen=True)
class Still:
    event: Message
    picture: Picture


@dataclass(frozen=True)
class ClipProblem:
    text: str | None
    """None once all is well again."""
