"""Chooses the frame that shows each event best. It runs on the event loop, and only copies."""

import math
from dataclasses import dataclass

from sightd.core.messages import Message
from sightd.core.records import Box, Frame
from sightd.imaging.jpeg import copy_frame

CLEARLY_BETTER = 1.15
MAX_HELD_BYTES = 32_000_000
_EDGE = 0.005


@dataclass(frozen=True, eq=False)
class Shot:
    event: Message
    frame: Frame
    """A copy, which the shots of one frame share."""
    box: Box
    """In fractions of the frame."""
    merit: float


@dataclass
class _Followed:
    event: Message
    is_over: bool = False
    merit: float | None = None
    given_at: float = 0.0
    held: Shot | None = None


class BestPictures:
    """Gives out an event's first shot at once, a better one at most every `interval` seconds, and the best at its end.

    `side` is the longest side that the pictures will have.
    """

    def __init__(self, side: int, interval: float) -> None:
        self._side, self._interval = side, interval
        self._cameras: dict[str, dict[str, _Followed]] = {}

    def note(self, event: Message) -> list[Shot]:
        """Takes every `event` message."""
        events = self._cameras.setdefault(event["camera"], {})
        if event["phase"] in ("start", "instant"):
            events.setdefault(event["id"], _Followed(event))
        if (followed := events.get(event["id"])) is None:
            return []
        followed.is_over = event["phase"] in ("end", "instant")
        # One that has no picture yet waits for the frame that follows its messages.
        if followed.is_over and (followed.merit is not None or followed.event["frame"] != event["frame"]):
            del events[event["id"]]
            return self._release(followed)
        return []

    def see(self, message: Message, frame: Frame) -> list[Shot]:
        """Takes what `publish_frame` gets."""
        if not (events := self._cameras.get(message["camera"])):
            return []
        by_track = {it["track"]: it for it in message["detections"] if "track" in it}
        copy, due = None, []
        for followed in list(events.values()):
            if followed.is_over:
                del events[followed.event["id"]]
                if followed.event["frame"] != message["frame"]:
                    continue
            found, is_first = by_track.get(followed.event["track"]), followed.merit is None
            box = _in_fractions((found or followed.event)["box"], frame)
            merit = _merit(found, box, is_skipped=bool(message.get("skipped"))) if found else 0.0
            if followed.merit is None or merit > followed.merit * CLEARLY_BETTER:
                copy = copy or copy_frame(frame, self._side)
                followed.merit, followed.held = merit, Shot(followed.event, copy, box, merit)
            # After a step back of the clock, the wait starts anew.
            if followed.held and (is_first or not 0 <= message["time"] - followed.given_at < self._interval):
                followed.given_at = message["time"]
                due += self._release(followed)
        return due + self._release_beyond(MAX_HELD_BYTES) if copy else due

    def drain(self) -> list[Shot]:
        """What it still holds, for an output that closes."""
        return self._release_beyond(0)

    def _release_beyond(self, budget: int) -> list[Shot]:
        frames: set[Frame] = set()
        due = []
        for followed in (it for events in self._cameras.values() for it in events.values()):
            if followed.held and followed.held.frame not in frames:
                budget -= sum(plane.nbytes for plane in followed.held.frame.planes)
                if budget < 0:
                    due += self._release(followed)
                else:
                    frames.add(followed.held.frame)
        return due

    @staticmethod
    def _release(followed: _Followed) -> list[Shot]:
        shot, followed.held = followed.held, None
        return [shot] if shot else []


def _in_fractions(box: list[float], frame: Frame) -> Box:
    sides = frame.format.upright_size * 2
    x0, y0, x1, y1 = (min(max(edge / side, 0.0), 1.0) for edge, side in zip(box, sides, strict=True))
    return x0, y0, max(x0, x1), max(y0, y1)


def _merit(found: Message, box: Box, *, is_skipped: bool) -> float:
    """The score times the box's side. A box that the detector did not give for this very frame counts for little."""
    x0, y0, x1, y1 = box
    is_cut = min(x0, y0, 1 - x1, 1 - y1) < _EDGE
    is_stale = is_skipped or found.get("held")
    return float(found["score"]) * math.sqrt((x1 - x0) * (y1 - y0)) * (0.4 if is_cut else 1) * (0.1 if is_stale else 1)
