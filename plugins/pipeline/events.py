"""A camera's events. Stages open them here, so each start gets its end whatever becomes of the stage."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from sightd.core.messages import Message, box_field, message
from sightd.plugins.pipeline.scene import Track

_Key = tuple[str, int, str | None]
_Group = tuple[str, str | None, str]
"""Events that are counted together: their kind, zone and label."""


@dataclass
class _Event:
    id: str
    kind: str
    zone: str | None
    track: Track
    since: float
    wall_since: float
    best_score: float
    was: tuple[str, ...] = ()
    """Its earlier labels, the latest last."""

    @property
    def group(self) -> _Group:
        return self.kind, self.zone, self.track.label


class EventBook:
    """`run` makes the ids differ from those of other runs. A stage calls `start`, `end` and `note`."""

    def __init__(self, camera: str, run: str) -> None:
        self._camera = camera
        self._prefix = hashlib.sha256(f"{run}\0{camera}".encode(errors="surrogatepass")).hexdigest()[:12]
        self._count = 0
        self._open: dict[_Key, _Event] = {}
        self._present: Counter[_Group] = Counter()
        self._totals: Counter[tuple[object, ...]] = Counter()
        self._messages: list[Message] = []
        self._frame, self._time, self._wall_time = 0, 0.0, 0.0

    def start(self, kind: str, track: Track, *, zone: str | None = None, since: float | None = None) -> None:
        """Does nothing if it is open already. `since` is when it truly began, on the scene's clock."""
        if (kind, track.id, zone) not in self._open:
            event = self._open[kind, track.id, zone] = self._new(kind, track, zone, since)
            self._present[event.group] += 1
            self._messages.append(self._describe(event, "start"))

    def end(self, kind: str, track: Track, reason: str, *, zone: str | None = None, until: float | None = None) -> None:
        """Does nothing if it is not open."""
        if event := self._open.pop((kind, track.id, zone), None):
            # It ends under the label that it was counted under, or that count would never be seen to fall.
            event.track = replace(track, label=event.track.label)
            event.best_score = max(event.best_score, track.score)
            self._close(event, reason, track.last_seen if until is None else until)

    def note(self, kind: str, track: Track, **place: str) -> None:
        """An event of one moment. Its `count` is of all such since the daemon's start."""
        key = (kind, track.label, *sorted(place.items()))
        self._totals[key] += 1
        described = self._describe(self._new(kind, track, None, None), "instant")
        self._messages.append(described | place | {"count": self._totals[key]})

    def begin_frame(self, number: int, time: float, wall_time: float) -> None:
        self._frame, self._time, self._wall_time = number, time, wall_time

    def end_frame(self, tracks: Iterable[Track]) -> list[Message]:
        live = {track.id: track for track in tracks}
        for key, event in self._innermost_first():
            if track := live.get(event.track.id):
                if track.score > event.best_score:
                    event.best_score = track.score
                if track.label != event.track.label:
                    self._relabel(event, track)
                event.track = track
            else:
                self._close(self._open.pop(key), "gone", event.track.last_seen)
        return self._take()

    def end_all(self, reason: str, wall_time: float) -> list[Message]:
        self._wall_time = wall_time
        for key, event in self._innermost_first():
            self._close(self._open.pop(key), reason, event.track.last_seen)
        return self._take()

    def still_open(self) -> list[Message]:
        """As their starts would read now."""
        return [self._describe(event, "start") for event in self._open.values()]

    def _innermost_first(self) -> list[tuple[_Key, _Event]]:
        """So that a zone is left before its visit ends."""
        return list(reversed(self._open.items()))

    def _new(self, kind: str, track: Track, zone: str | None, since: float | None) -> _Event:
        self._count += 1
        since = self._time if since is None else min(since, self._time)
        wall_since = self._wall_time - (self._time - since)
        return _Event(f"{self._prefix}-{self._count}", kind, zone, track, since, wall_since, track.score)

    def _relabel(self, event: _Event, track: Track) -> None:
        """Two counts change, so the message gives both."""
        label, group = event.track.label, event.group
        event.track, event.was = track, (*(it for it in event.was if it != label), label)
        self._present[group] -= 1
        self._present[event.group] += 1
        self._messages.append(self._describe(event, "update") | {"previous_count": self._present[group]})

    def _close(self, event: _Event, reason: str, until: float) -> None:
        self._present[event.group] -= 1
        duration = round(max(0.0, until - event.since), 3)
        self._messages.append(self._describe(event, "end") | {"duration": duration, "reason": reason})

    def _describe(self, event: _Event, phase: str) -> Message:
        track = event.track
        return message(
            "event",
            camera=self._camera,
            id=event.id,
            kind=event.kind,
            phase=phase,
            frame=self._frame,
            time=round(self._wall_time, 3),
            since=round(event.wall_since, 3),
            track=track.id,
            label=track.label,
            **({"was": list(event.was)} if event.was else {}),
            score=round(float(event.best_score), 4),
            box=box_field(track.box),
            **({} if event.zone is None else {"zone": event.zone}),
            count=self._present[event.group],
        )

    def _take(self) -> list[Message]:
        taken, self._messages = self._messages, []
        return taken
