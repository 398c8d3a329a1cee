"""What the daemon does for the built-in outputs that do more than listen. It is no public interface."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from sightd.core.errors import SightdError
from sightd.core.histogram import Histogram
from sightd.core.messages import CameraState
from sightd.core.records import DetectionResult, Frame, Size
from sightd.core.rules import CameraRules

RequestOutcome = Literal["answered", "refused", "failed"]


class BusyError(SightdError):
    """The engine cannot take a picture now, but may soon."""


@dataclass(frozen=True)
class ModelInfo:
    name: str
    labels: tuple[str, ...]
    size: Size
    letterboxes: bool = False


@dataclass(frozen=True)
class CameraStats:
    """The counts start from 0 when a reload opens the camera again."""

    state: CameraState
    detecting: bool
    problem: str | None
    """Why it gives no results, if it should."""
    fps: float
    analysed: int
    skipped: int
    crops: int
    dropped: Mapping[str, int]
    """By reason."""
    restarts: int
    inference: Histogram
    latency: Histogram
    """From capture to publication."""


@dataclass(frozen=True)
class Stats:
    engine_problem: str | None
    engine_restarts: int
    overloaded: bool
    cameras: Mapping[str, CameraStats]
    requests: Mapping[str, int]
    """Other programs' pictures, by outcome."""
    request_latency: Histogram
    lost: Mapping[str, int]
    """For each output, the messages that it raised on or counted in its own `lost`."""


class DaemonApi(Protocol):
    """An output whose class sets `wants_host` gets this as its `host` before `open`, which runs on the event loop.

    One that sets `serves_detector` too may call `detect`, and keeps the daemon running with no camera.
    """

    @property
    def model(self) -> ModelInfo:
        """The top-level one, which `detect` uses. A reload may change it."""

    async def detect(self, frame: Frame, threshold: float, *, max_wait: float) -> DetectionResult:
        """Raises `BusyError` at once if its turn would not come in `max_wait` seconds, and then if it has not.

        Any other `SightdError` says why this picture cannot be analysed. Cancelling gives up its place.
        """

    def count_request(self, outcome: RequestOutcome) -> None:
        """For the metrics. Many a request ends before it reaches `detect`."""

    def set_detection(self, camera: str, *, on: bool) -> None:
        """Takes effect between two frames, with a `camera` message. An unknown name is ignored."""

    def camera_rules(self, name: str) -> CameraRules | None:
        """Those in force now, or None for an unknown name."""

    def vitals(self) -> Stats: ...

    def options_of(self, output: str) -> Any | None:
        """None unless the configuration names it."""
