"""The events that the user has marked as false, and how recent events looked, so that they can be marked."""

import base64
from collections.abc import Iterable, Mapping
from typing import Any

from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.core.records import Look, Track
from sightd.core.rules import Mark
from sightd.core.store import StateStore

MAX_MARKS, MAX_RECENT_EVENTS = 64, 2000
"""For each camera."""


def marks_table(camera: str) -> str:
    return f"marks/{camera}"


def read_marks(rows: Mapping[str, Any]) -> tuple[Mark, ...]:
    def look(row: Message) -> Look:
        return Look(tuple(row["box"]), base64.b64decode(row["patch"]), base64.b64decode(row["colours"]))

    return tuple(Mark(event, row["label"], look(row)) for event, row in rows.items())


class CameraMarks:
    def __init__(self, camera: str, store: StateStore) -> None:
        self._camera, self._marks = camera, store.table(marks_table(camera), sync=True)
        # One track's events share its look, which is written to the disk once.
        self._events, self._looks = store.table(f"recent events/{camera}"), store.table(f"looks/{camera}")
        # A damaged line of the state may have held the look.
        for event in [event for event, row in self._events.items() if row["look"] not in self._looks]:
            del self._events[event]

    @property
    def marks(self) -> tuple[Mark, ...]:
        return read_marks(self._marks)

    def note(self, events: Iterable[Message], tracks: Iterable[Track]) -> None:
        for event in events:
            if event["phase"] not in ("start", "instant"):
                continue
            if look := next((track.look for track in tracks if track.id == event["track"]), None):
                self._remember(event, look)

    def knows(self, event: str) -> bool:
        return event in self._events or event in self._marks

    def latest(self) -> tuple[float, str] | None:
        """The time and id of its latest event."""
        event = next(reversed(list(self._events)), None)
        return None if event is None else (self._events[event]["time"], event)

    def add(self, event: str) -> Message:
        if event not in self._marks:
            if len(self._marks) >= MAX_MARKS:
                raise SightdError(
                    f'{self._camera} has {MAX_MARKS} marks, which is the limit; undo one, or use "ignore"'
                )
            row = self._events[event]
            self._marks[event] = {"label": row["label"], "time": row["time"], **self._looks[row["look"]]}
        return self._describe(event)

    def remove(self, event: str) -> Message:
        if event not in self._marks:
            raise SightdError(f"the event {event} is not marked")
        described = self._describe(event)
        del self._marks[event]
        return described

    def described(self) -> list[Message]:
        return list(map(self._describe, self._marks))

    def _describe(self, event: str) -> Message:
        return {"event": event, "camera": self._camera} | {
            key: self._marks[event][key] for key in ("label", "time", "box")
        }

    def _remember(self, event: Message, look: Look) -> None:
        key = f"{event['id'].rpartition('-')[0]}/{event['track']}"
        patch, colours = (base64.b64encode(data).decode() for data in (look.patch, look.colours))
        self._looks[key] = {"box": [round(edge, 4) for edge in look.box], "patch": patch, "colours": colours}
        self._events[event["id"]] = {"label": event["label"], "time": event["time"], "look": key}
        if len(self._events) > MAX_RECENT_EVENTS:
            oldest = self._events.pop(next(iter(self._events)))["look"]
            if all(row["look"] != oldest for row in self._events.values()):
                del self._looks[oldest]
