"""What stages say about events. A camera's process records it, and an `EventTable` turns it into messages."""

from dataclasses import dataclass

from sightd.core.records import Track


@dataclass(frozen=True)
class Start:
    stage: str
    kind: str
    track: Track
    zone: str | None = None
    since: float | None = None


@dataclass(frozen=True)
class End:
    kind: str
    track: Track
    reason: str
    zone: str | None = None
    until: float | None = None


@dataclass(frozen=True)
class Instant:
    kind: str
    track: Track
    place: dict[str, str]


@dataclass(frozen=True)
class EndAll:
    reason: str


Change = Start | End | Instant | EndAll


@dataclass(frozen=True)
class FrameChanges:
    number: int
    time: float
    wall_time: float
    changes: list[Change]
    tracks: list[Track]
    """Every track that is alive after this frame."""


class EventRecorder:
    """A stage's `scene.events`. What it records for a frame that is then dropped goes out with the next frame."""

    def __init__(self) -> None:
        self.stage = ""
        self.changes: list[Change] = []

    def start(self, kind: str, track: Track, *, zone: str | None = None, since: float | None = None) -> None:
        """Opens an event unless it is open. `since` is when it truly began, on the scene's clock."""
        self._record(Start(self.stage, kind, track, zone, since))

    def end(self, kind: str, track: Track, reason: str, *, zone: str | None = None, until: float | None = None) -> None:
        """Ends an event if it is open."""
        self._record(End(kind, track, reason, zone, until))

    def note(self, kind: str, track: Track, **place: str) -> None:
        """Makes an event of one moment. Its `count` is of all such events; only a line's outlives the daemon."""
        self._record(Instant(kind, track, place))

    def _record(self, change: Start | End | Instant) -> None:
        # Here, so that the mistake is reported with the stage that made it.
        if not isinstance(change.kind, str) or not isinstance(change.track, Track):
            raise TypeError("an event needs a name for its kind, and a Track")
        self.changes.append(change)
