"""A camera's open events and counts. The table outlives stages and workers, so that every start gets its end."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, replace

from sightd.core.messages import Message, box_field, message
from sightd.core.records import Track
from sightd.plugins.pipeline.recorder import End, EndAll, FrameChanges, Instant, Start

_Key = tuple[str, int, str | None]
_Group = tuple[str, str | None, str]
"""Events that are counted together: their kind, zone and label."""


@dataclass
class OpenEvent:
    id: str
    stage: str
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


class EventTable:
    """Turns what the stages recorded into `event` messages. `run` makes the ids differ from those of other runs."""

    def __init__(self, camera: str, run: str, crossings: MutableMapping[str, int] | None = None) -> None:
        """The lines' counts go on from `crossings`, and are kept there."""
        self._camera = camera
        self._prefix = hashlib.sha256(f"{run}\0{camera}".encode(errors="surrogatepass")).hexdigest()[:12]
        self._count = 0
        self._open: dict[_Key, OpenEvent] = {}
        self._present: Counter[_Group] = Counter()
        self._totals: dict[str, int] = {}
        self._crossings = self._totals if crossings is None else crossings
        self._messages: list[Message] = []
        self._frame, self._time, self._wall_time = 0, 0.0, 0.0

    def apply(self, frame: FrameChanges) -> list[Message]:
        """Also updates the open events from the frame's tracks, and ends those whose track has gone."""
        self._frame, self._time, self._wall_time = frame.number, frame.time, frame.wall_time
        for change in frame.changes:
            match change:
                case Start():
                    self._start(change)
                case End():
                    self._end(change)
                case Instant():
                    self._count_instant(change)
                case EndAll(reason):
                    self._end_where(reason, lambda _: True)
        live = {track.id: track for track in frame.tracks}
        for event in reversed(self._open.values()):
            if track := live.get(event.track.id):
                event.best_score = max(event.best_score, track.score)
                if track.label != event.track.label:
                    self._relabel(event, track)
                event.track = track
        self._end_where("gone", lambda event: event.track.id not in live)
        return self._take_messages()

    def end_all(
        self, reason: str, wall_time: float, where: Callable[[OpenEvent], bool] = lambda _: True
    ) -> list[Message]:
        self._wall_time = wall_time
        self._end_where(reason, where)
        return self._take_messages()

    def still_open(self) -> list[Message]:
        """The open events, as their starts would read now."""
        return [self._describe(event, "start") for event in self._open.values()]

    def _start(self, start: Start) -> None:
        if (key := (start.kind, start.track.id, start.zone)) not in self._open:
            event = self._open[key] = self._new_event(start)
            self._present[event.group] += 1
            self._messages.append(self._describe(event, "start"))

    def _end(self, end: End) -> None:
        if event := self._open.pop((end.kind, end.track.id, end.zone), None):
            # It ends under the label that it was counted under, or that count would never be seen to fall.
            event.track = replace(end.track, label=event.track.label)
            event.best_score = max(event.best_score, end.track.score)
            self._close(event, end.reason, end.track.last_seen if end.until is None else end.until)

    def _count_instant(self, instant: Instant) -> None:
        key = json.dumps([instant.kind, instant.track.label, instant.place], sort_keys=True)
        totals = self._crossings if instant.kind == "line" else self._totals
        totals[key] = totals.get(key, 0) + 1
        described = self._describe(self._new_event(Start("", instant.kind, instant.track)), "instant")
        self._messages.append(described | instant.place | {"count": totals[key]})

    def _end_where(self, reason: str, where: Callable[[OpenEvent], bool]) -> None:
        # The latest first, so that a zone is left before its visit ends.
        for key, event in reversed(list(self._open.items())):
            if where(event):
                self._close(self._open.pop(key), reason, event.track.last_seen)

    def _new_event(self, start: Start) -> OpenEvent:
        self._count += 1
        since = self._time if start.since is None else min(start.since, self._time)
        wall_since = self._wall_time - (self._time - since)
        name = f"{self._prefix}-{self._count}"
        return OpenEvent(name, start.stage, start.kind, start.zone, start.track, since, wall_since, start.track.score)

    def _relabel(self, event: OpenEvent, track: Track) -> None:
        """The counts of both labels change, so the message gives both."""
        label, group = event.track.label, event.group
        event.track, event.was = track, (*(earlier for earlier in event.was if earlier != label), label)
        self._present[group] -= 1
        self._present[event.group] += 1
        self._messages.append(self._describe(event, "update") | {"previous_count": self._present[group]})

    def _close(self, event: OpenEvent, reason: str, until: float) -> None:
        self._present[event.group] -= 1
        duration = round(max(0.0, until - event.since), 3)
        self._messages.append(self._describe(event, "end") | {"duration": duration, "reason": reason})

    def _describe(self, event: OpenEvent, phase: str) -> Message:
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

    def _take_messages(self) -> list[Message]:
        messages, self._messages = self._messages, []
        return messages
