"""Chooses the messages for the file. It is the socket's filter, except that `min_score` applies to events too."""

from collections.abc import Container

from sightd.core.messages import Message
from sightd.plugins.outputs.common.filter import Filter

_NOT_IN_A_START = ("duration", "reason", "previous_count")


class Selection:
    """An event that is too weak is held back. If it reaches `min_score` later, it starts then, with its true `since`.

    One that has started goes on to its end, even if a reload changes `filter`.
    """

    def __init__(self) -> None:
        self.filter = Filter()
        self.started: Container[str] = ()
        self._held: dict[str, Message] = {}

    def select(self, message: Message) -> list[Message]:
        if message["type"] == "event":
            return self._select_event(message)
        wanted = self.filter.apply(message) if message["type"] in (self.filter.types or ()) else None
        late_starts = self._rescore(message) if message["type"] == "detections" and self._held else []
        return [wanted, *late_starts] if wanted else late_starts

    def _select_event(self, event: Message) -> list[Message]:
        was_held = self._held.pop(event["id"], None) is not None
        phase, min_score = event["phase"], self.filter.min_score or 0
        if event["id"] in self.started:
            return [event]
        if not self.filter.apply(event) or event.get("reason") == "interrupted":
            return []
        if event["score"] < min_score:
            if phase in ("start", "update"):
                self._held[event["id"]] = event
            return []
        if phase == "instant" or not (min_score or was_held or phase == "end"):
            return [event]
        start = {key: value for key, value in event.items() if key not in _NOT_IN_A_START} | {"phase": "start"}
        return [start, event] if phase == "end" else [start]

    def _rescore(self, detections: Message) -> list[Message]:
        """An event sends no message when its score rises, so that is read from its track's detections."""
        by_track = {found["track"]: found for found in detections["detections"] if "track" in found}
        starts = []
        for event in list(self._held.values()):
            found = by_track.get(event["track"]) if event["camera"] == detections["camera"] else None
            if found and found["score"] > event["score"]:
                now = {"frame": detections["frame"], "time": detections["time"]}
                starts += self._select_event(event | now | {"score": found["score"], "box": found["box"]})
        return starts
