"""Saves the events that are open, so that the next run can end those that a crash leaves."""

import time
from collections import Counter

from sightd.core.messages import Message
from sightd.core.presence import is_note_due
from sightd.core.store import StateStore


class OpenEvents:
    def __init__(self, store: StateStore) -> None:
        self._events = store.table("open_events")

    def note(self, message: Message) -> None:
        """Takes every message."""
        if message["type"] == "detections" and self._events:
            self._note_presence(message)
        elif message["type"] == "event" and message["phase"] in ("start", "update"):
            self._events[message["id"]] = message
        elif message["type"] == "event":
            self._events.pop(message["id"], None)

    def ends(self) -> list[Message]:
        """The latest first, so that a zone is left before its visit ends."""
        present = Counter(map(_group, self._events.values()))
        ends = []
        for event in reversed(list(self._events.values())):
            present[_group(event)] -= 1
            duration = round(max(0.0, event["time"] - event["since"]), 3)
            end = {"phase": "end", "time": round(time.time(), 3), "count": present[_group(event)]}
            kept = {key: value for key, value in event.items() if key != "previous_count"}
            ends.append(kept | end | {"duration": duration, "reason": "interrupted"})
        return ends

    def _note_presence(self, detections: Message) -> None:
        now, tracks = round(time.time(), 3), {found.get("track") for found in detections["detections"]}
        for event in list(self._events.values()):
            is_due = is_note_due(event["since"], event["time"], now)
            if is_due and event["camera"] == detections["camera"] and event["track"] in tracks:
                self._events[event["id"]] = event | {"time": now}


def _group(event: Message) -> tuple[object, ...]:
    return event["camera"], event["kind"], event.get("zone"), event["label"]
