"""Draws a camera's messages on its frames: zones, lines, boxes, the tracks' trails and the latest events."""

from collections import Counter, deque
from collections.abc import Sequence

from PIL import Image

from sightd.core.messages import Message, describe_event
from sightd.core.records import Bytes
from sightd.core.rules import CameraRules, Point
from sightd.imaging.drawing import Pen, distinct_colour

_TRAIL_SECONDS = 3.0
_EVENT_SECONDS, _EVENT_LINES = 2.0, 4
_ZONE, _LINE, _PLAIN, _REJECTED = (80, 200, 255), (255, 215, 0), (235, 235, 235), (255, 110, 110)
_EMPTY_OPACITY, _OCCUPIED_OPACITY, _FAINT_OPACITY = 25, 70, 150


class Overlay:
    def __init__(self, rules: CameraRules) -> None:
        self._rules = rules
        self._trails: deque[tuple[float, int, Point]] = deque()
        self._recent_events: deque[Message] = deque(maxlen=_EVENT_LINES)
        self._occupants: dict[str, str] = {}
        self._crossings: Counter[tuple[str, str]] = Counter()

    def draw(self, rgb: Bytes, detections: Message, events: Sequence[Message]) -> Image.Image:
        """Draws one frame, including what `--explain` adds to the message."""
        self._update(detections, events)
        pen = Pen(rgb)
        self._draw_zones_and_lines(pen)
        self._draw_explanation(pen, detections)
        for found in reversed(detections["detections"]):
            self._draw_detection(pen, found)
        headline = f"{detections['time']:.1f} s, frame {detections['frame']}"
        recent = [
            describe_event(event)
            for event in self._recent_events
            if detections["time"] - event["time"] < _EVENT_SECONDS
        ]
        for row, text in enumerate([headline + (", skipped" if detections.get("skipped") else ""), *recent], 1):
            pen.tag((0, row * pen.tag_height), text, _PLAIN)
        return pen.image

    def _update(self, detections: Message, events: Sequence[Message]) -> None:
        now = detections["time"]
        while self._trails and now - self._trails[0][0] > _TRAIL_SECONDS:
            self._trails.popleft()
        for found in detections["detections"]:
            left, _, right, bottom = found["box"]
            self._trails.append((now, found.get("track", 0), ((left + right) / 2, bottom)))
        self._recent_events += events
        for event in events:
            if event["kind"] == "line":
                self._crossings[event["line"], event["direction"]] += 1
            elif event["kind"] == "zone" and event["phase"] == "end":
                self._occupants.pop(event["id"], None)
            elif event["kind"] == "zone":
                self._occupants[event["id"]] = event["zone"]

    def _draw_zones_and_lines(self, pen: Pen) -> None:
        def in_pixels(points: Sequence[Point]) -> list[Point]:
            return [(x * (pen.image.width - 1), y * (pen.image.height - 1)) for x, y in points]

        for area in {
            polygon for rule in (self._rules.other_labels, *self._rules.label_rules.values()) for polygon in rule.ignore
        }:
            pen.draw.polygon(in_pixels(area), fill=(0, 0, 0, _OCCUPIED_OPACITY), outline=_REJECTED)
        inside, tags = Counter(self._occupants.values()), []
        for name, zone in self._rules.zones.items():
            corners = in_pixels(zone.points)
            pen.draw.polygon(corners, fill=(*_ZONE, _OCCUPIED_OPACITY if inside[name] else _EMPTY_OPACITY))
            pen.draw.line([*corners, corners[0]], fill=_ZONE, width=pen.width)
            tags.append((max(corners, key=lambda corner: (corner[1], -corner[0])), f"{name}: {inside[name]}", _ZONE))
        for name, line in self._rules.lines.items():
            ends, words = in_pixels(line.points), dict.fromkeys(line.counted.values())
            pen.draw.line(ends, fill=_LINE, width=pen.width)
            counts = ", ".join(f"{self._crossings[name, word]} {word}" for word in words)
            tags.append((max(ends, key=lambda corner: corner[1]), f"{name}: {counts}", _LINE))
        # Each label gets its own row, since many shapes end at the bottom edge.
        free = float(pen.image.height)
        for (x, y), text, colour in sorted(tags, key=lambda entry: -entry[0][1]):
            pen.tag((x, foot := min(y, free)), text, colour)
            free = foot - pen.tag_height

    def _draw_explanation(self, pen: Pen, detections: Message) -> None:
        for box in detections.get("motion", ()):
            pen.draw.rectangle(box, fill=(*_LINE, _EMPTY_OPACITY))
        for box in (*detections.get("windows", ()), *detections.get("crops", ())):
            pen.draw.rectangle(box, outline=(*_PLAIN, _FAINT_OPACITY), width=pen.width)
        for rejected in detections.get("rejected", ()):
            # Faint boxes are many, and would hide the picture.
            if rejected["score"] >= self._rules.threshold_for(rejected["label"]) * 3 / 4:
                pen.draw.rectangle(rejected["box"], outline=_REJECTED)
                pen.tag(rejected["box"][:2], f"{rejected['label']}: {rejected['rule']}", _REJECTED)

    def _draw_detection(self, pen: Pen, found: Message) -> None:
        track, text = found.get("track"), f"{found['label']} {found['score']:.2f}"
        colour = _PLAIN if track is None or found.get("tentative") else distinct_colour(track)
        if track is not None:
            text = f"#{track} {text}"
            pen.draw.line([point for _, owner, point in self._trails if owner == track], fill=colour, width=pen.width)
        pen.draw.rectangle(found["box"], outline=colour, width=1 if found.get("held") else pen.width)
        pen.tag(found["box"][:2], text, colour)
