"""Chooses the frame that shows each event best, once for all outputs. The camera's process encodes it."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sightd.core.messages import Message
from sightd.core.records import Box
from sightd.daemon.outputs.runner import OutputRunner
from sightd.imaging.jpeg import Picture

_CLEARLY_BETTER = 1.15
_EDGE = 0.005


@dataclass(frozen=True)
class PictureRequest:
    """What the outputs want of the frame that was just published."""

    sides: frozenset[int]
    deliver: Callable[[Mapping[int, Picture]], None]
    events: frozenset[str] = frozenset()
    """The ids of those that this frame shows best so far."""


@dataclass
class _Best:
    event: Message
    is_over: bool = False
    picture: Picture | None = None
    quality: float = 0.0
    side: int = 0
    sent: dict[OutputRunner, tuple[Picture, float]] = field(default_factory=dict)
    """What each output was last given, and when."""


class PictureChooser:
    def __init__(self, outputs: Callable[[], Sequence[OutputRunner]]) -> None:
        self._outputs = outputs
        self._cameras: dict[str, dict[str, _Best]] = {}

    def note(self, event: Message) -> None:
        """Takes every `event` message."""
        events = self._cameras.setdefault(event["camera"], {})
        if event["phase"] in ("start", "instant"):
            events[event["id"]] = _Best(event)
        if event["phase"] in ("end", "instant") and (best := events.get(event["id"])):
            best.is_over = True
            # An event that began with this frame waits for this frame's picture.
            if best.picture or best.event["frame"] != event["frame"]:
                self._send(events.pop(event["id"]))

    def request(self, detections: Message) -> PictureRequest:
        """Takes every `detections` message, after its events."""
        side = max((output.picture_side for output in self._outputs()), default=0)
        improved = self._improved_by(detections, side)
        started = (output for output in self._outputs() if not output.backlog)
        live = {output: wanted for output in started if (wanted := output.call("frame_side", detections))}

        def deliver(pictures: Mapping[int, Picture]) -> None:
            for best, box, quality in improved:
                best.picture, best.quality, best.side = replace(pictures[side], box=box), quality, side
                self._send(best)
            for output in self._outputs():
                if output in live:
                    output.call("publish_frame", detections, pictures[live[output]])

        sides = frozenset([*live.values(), *([side] if improved else [])])
        return PictureRequest(sides, deliver, frozenset(best.event["id"] for best, *_ in improved))

    def flush(self, output: OutputRunner) -> None:
        """Gives an output that is about to close the best pictures that it lacks."""
        for events in self._cameras.values():
            for best in events.values():
                _send_to(output, best, interval=0)
                best.sent.pop(output, None)

    def _improved_by(self, detections: Message, side: int) -> list[tuple[_Best, Box, float]]:
        events, improved = self._cameras.get(detections["camera"], {}), []
        by_track = {found["track"]: found for found in detections["detections"] if "track" in found}
        for best in list(events.values()):
            if best.is_over:
                del events[best.event["id"]]
            if not side or (best.is_over and best.event["frame"] != detections["frame"]):
                continue
            found = by_track.get(best.event["track"])
            box = _in_fractions((found or best.event)["box"], detections)
            quality = _quality(found, box, is_skipped="skipped" in detections) if found else 0.0
            # After a reload, an output may want a larger picture. That need not be better, but must not be worse.
            needed = best.quality / _CLEARLY_BETTER if best.side < side else best.quality * _CLEARLY_BETTER
            if best.picture is None or quality > needed:
                improved.append((best, box, quality))
            else:
                self._send(best)
        return improved

    def _send(self, best: _Best) -> None:
        for output in self._outputs():
            _send_to(output, best, interval=0 if best.is_over else output.picture_interval)


def _send_to(output: OutputRunner, best: _Best, interval: float) -> None:
    last, sent_at = best.sent.get(output, (None, -math.inf))
    if output.picture_side and best.picture and best.picture is not last and time.monotonic() - sent_at >= interval:
        best.sent[output] = best.picture, time.monotonic()
        output.call("publish_picture", best.event, best.picture)


def _in_fractions(box: list[float], detections: Message) -> Box:
    sides = (detections["width"], detections["height"]) * 2
    x0, y0, x1, y1 = (min(max(edge / side, 0.0), 1.0) for edge, side in zip(box, sides, strict=True))
    return x0, y0, max(x0, x1), max(y0, y1)


def _quality(found: Message, box: Box, *, is_skipped: bool) -> float:
    """The score times the box's side. It is less for a box that is cut off, or that was not found in this frame."""
    x0, y0, x1, y1 = box
    is_cut = min(x0, y0, 1 - x1, 1 - y1) < _EDGE
    is_stale = is_skipped or found.get("held")
    return float(found["score"]) * math.sqrt((x1 - x0) * (y1 - y0)) * (0.4 if is_cut else 1) * (0.1 if is_stale else 1)
