"""What a camera is to record, and what it reports of the clips that it writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

from annotated_types import Ge, Le


@dataclass(frozen=True, kw_only=True)
class ClipSettings:
    """Times are in seconds."""

    before: Annotated[float, Ge(0), Le(300)] = 5.0
    after: Annotated[float, Ge(0), Le(300)] = 5.0
    max_length: Annotated[float, Ge(1), Le(3600)] = 300.0
    max_still: Annotated[float, Ge(0), Le(86_400)] = 60.0
    sound: bool = False
    buffer_megabytes: Annotated[float, Ge(1), Le(1000)] = 20.0
    # The rest are for cameras whose frames have to be encoded.
    fps: Annotated[float, Ge(1), Le(30)] = 10.0
    longest_side: Annotated[int, Ge(160), Le(1920)] = 960
    encoder: Literal["auto", "software"] = "auto"


@dataclass(frozen=True)
class Recording:
    folder: Path
    max_clip_bytes: int
    settings: ClipSettings


@dataclass(frozen=True)
class Clip:
    """Tells that a clip has begun, has grown or is finished. It can be played from the first of these on."""

    camera: str
    path: Path
    offsets: Mapping[str, float] = field(default_factory=dict)
    """The events that it has gained since it was last reported, each with the second at which it begins."""
    is_finished: bool = False


class PacketSink(Protocol):
    """Takes a source's packets before they are decoded, so that clips need no encoding."""

    wants_sound: bool
    wants_frames: bool
    """If not, H.264 and H.265 need not be decoded."""
    timeout: float | None
    """The seconds after which a read must fail, since no supervisor watches this source."""

    def add_packet(self, packet: Any) -> None:
        """Takes an `av.Packet` from a demuxer, and leaves it as it is."""
