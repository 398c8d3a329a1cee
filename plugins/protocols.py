"""What a plugin offers. Each is a class with an `Options` dataclass, registered as an entry point."""

import enum
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sightd.core.errors import ModelError
from sightd.core.messages import Message
from sightd.core.records import Floats, Frame, Shape, Size, Track
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene, Sighting

__all__ = [
    "Blob",
    "CameraRules",
    "Candidates",
    "Head",
    "LabelCountError",
    "Notice",
    "Offer",
    "Output",
    "Pace",
    "Runtime",
    "RuntimeInput",
    "Scene",
    "Sighting",
    "Source",
    "Stage",
    "Track",
]

Pace = Literal["camera", "recording", "stills"]
"""A camera has a frame deadline and is reopened for ever. A recording drops frames like a camera, but
may end. Stills wait for the engine, so that each one is analysed."""


@dataclass(frozen=True)
class Offer:
    """A frame that is decoded or converted only if it will be analysed."""

    make: Callable[[], Frame | None] | None
    """Called at most once, before the next is asked for. None, here or from the call, is a damaged frame."""
    on_demand: bool = False
    """It is never dropped: `make` is called once a frame is due, and the next is asked for once this is analysed."""


class Notice(enum.Enum):
    """What a source may yield in place of a frame."""

    LATE = enum.auto()
    """A frame was left out to catch up with the camera."""
    WAITING = enum.auto()
    """The source is in order, and has no picture yet."""
    SKIPPED = enum.auto()
    """A frame that was not due was not decoded."""


class Source(Protocol):
    """It may also have `set_fps(fps)`, called with the camera's `fps` before `frames`, and at a reload from another
    thread. And `set_packet_sink(sink)`, called before `frames`, if it has a demuxer's packets for clips. And
    `set_is_due(is_due)`, if it can save work on frames that are not wanted."""

    Options: ClassVar[type]
    pace: ClassVar[Pace]

    def __init__(self, address: str, options: Any) -> None:
        """Checks the address and raises `SourceError`. Opens nothing: the supervisor calls this too."""

    def frames(self) -> Generator[Frame | Offer | Notice, None, None]:
        """Blocks for each frame, which is valid until the next is asked for. Raises `SourceError`."""


@dataclass(frozen=True)
class Blob:
    name: str
    shape: Shape
    channel_axis: int
    """Where the channels of a rank-3 grid are. For any other blob it is 0."""

    def __str__(self) -> str:
        return f"{self.name} {self.shape}"


class LabelCountError(ModelError):
    """The blobs suit the head, but hold another number of classes."""

    def __init__(self, text: str, classes: int = 0) -> None:
        super().__init__(text, "labels")
        self.classes = classes


@dataclass(frozen=True, eq=False)
class Candidates:
    """Boxes before non-maximum suppression, as x0, y0, x1, y1 in the network's pixels."""

    boxes: Floats
    scores: Floats
    class_ids: NDArray[np.intp]
    invalid: int = 0
    """How many were dropped because their numbers were not finite, or their area was zero."""


class Head(Protocol):
    """It may set `takes_windows = True`, if a part of a picture gives the boxes that the whole gives there."""

    Options: ClassVar[type]

    def __init__(self, options: Any, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        """Raises `ModelError` unless it can decode these blobs, or `LabelCountError` if only the count is wrong."""

    def decode(self, outputs: Mapping[str, Floats], threshold: float) -> Candidates: ...


InputType = Literal["float32", "uint8"]
Layout = Literal["chw", "hwc"]


@dataclass(frozen=True)
class RuntimeInput:
    shape: Shape
    """Three sides, in the order of `layout`."""
    dtype: InputType
    layout: Layout


class Runtime(Protocol):
    """Runs one model from a file of its own format, such as an accelerator's."""

    Options: ClassVar[type]
    devices: ClassVar[tuple[str, ...]]
    """The device nodes that it may open, where a * stands for any part of a name."""
    input: RuntimeInput
    outputs: Sequence[Blob]

    def __init__(self, path: Path, options: Any, threads: int) -> None:
        """Opens the device and loads the model. The supervisor never calls this."""

    def run(self, image: NDArray[Any]) -> Mapping[str, ArrayLike]:
        """Takes a contiguous array as `input` describes it, and returns each output's real, not quantised, values."""


class Stage(Protocol):
    """A step of one camera's pipeline, which runs in that camera's process. It may also have:

    - `prepare(scene)`, called before the detector, where it can set `scene.skipped`;
    - `reconfigure(options, camera)`, called when a reload changes either. Without it, the stage is made anew;
    - `needs`, the names of the stages that must come before it, and `precedes`, of those that may not;
    - `replaces`, the name of a stage whose work it does;
    - `least_score`, to be shown weak boxes down to that score.
    """

    Options: ClassVar[type]

    def __init__(self, options: Any, camera: CameraRules) -> None: ...

    def process(self, scene: Scene) -> None:
        """Called for skipped frames too. The time that it takes delays only this camera."""


class Output(Protocol):
    """Receives the daemon's messages, on the supervisor's event loop. It may also have:

    - `wants_status = True`, to get `status` messages;
    - `wants_context = True`, to get an `OutputContext` as its `context` before `open`;
    - `serves_detector = True`, if it calls `context.daemon.detect`. The daemon then runs without cameras too;
    - `publish_picture(event, picture)`, with `picture_side` and `picture_interval`. It gets each event's first
      picture at once, a better one at most every `picture_interval` seconds, and the best one at the event's end.
      `event` is the event's first message. The picture may be larger than `picture_side`; `Picture.render` fits it;
    - `frame_side(message)`, called after each `detections` message. If it returns a number, `publish_frame(message,
      picture)` follows with that frame, whose longest side is at most that number;
    - `event_fields(event)`, which returns fields to add to an `event` message before any output gets it;
    - `publish_clip(clip)`, called when a clip begins, grows and is finished;
    - `__str__`, which says where it publishes. A reload pairs old and new outputs of one kind by it.
    """

    Options: ClassVar[type]

    def __init__(self, options: Any) -> None: ...

    def open(self) -> None:
        """Claims what it needs, before the model loads or its predecessor stops. Raises `SightdError`."""

    async def start(self, hello: Callable[[], Message]) -> None:
        """Begins to serve. `hello` describes the daemon's state at the time of the call."""

    def publish(self, message: Message) -> None:
        """Must not block. Slow work goes through `context.queue`."""

    async def close(self) -> None:
        """Called after its queue has stopped, and also when `open` or `start` has failed."""
