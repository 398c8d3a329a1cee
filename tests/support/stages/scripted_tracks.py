"""Stages that follow a tracker, fed with tracks that a test dictates."""

from dataclasses import dataclass, replace
from itertools import pairwise

from sightd.core.records import Track
from sightd.plugins.pipeline.scene import Sighting
from tests.support.stages.pipeline import BLACK, CLASS_IDS, pipeline_of, show

WIDTH, HEIGHT = BLACK.format.upright_size
RATES = (2, 5, 10, 30)
HIDDEN = "hidden"


@dataclass(frozen=True)
class Seen:
    box: tuple
    label: str = "person"
    confirmed: bool = True


def at(x, y=0.7, width=0.06, height=0.24, **rest):
    """A box by its bottom centre, in fractions, clipped as a detector's is."""
    left, top, right, bottom = (min(max(edge, 0), 1) for edge in (x - width / 2, y - height, x + width / 2, y))
    return Seen((left * WIDTH, top * HEIGHT, right * WIDTH, bottom * HEIGHT), **rest)


class Script:
    def __init__(self, *stages, fps=5, **rules):
        self.fps, self.time, self.events = fps, 0.0, []
        self._objects, self._tracks = {}, {}
        self.pipeline = pipeline_of(lambda _: self, *stages, **rules)

    def process(self, scene):
        before, self._tracks = self._tracks, {}
        for number, seen in self._objects.items():
            if seen is not HIDDEN:
                track = Track(
                    number, seen.label, CLASS_IDS[seen.label], 0.8, seen.box, *[scene.time] * 2, seen.confirmed
                )
                self._tracks[number] = track = replace(track, first_seen=before.get(number, track).first_seen)
                scene.sightings.append(Sighting(track.label, track.class_id, 0.8, track.box, track=track))
            elif number in before:
                self._tracks[number] = before[number]
        scene.tracks = list(self._tracks.values())

    def frame(self, objects, detections=()):
        """Takes the objects by track id, or a single one as track 1."""
        self._objects = objects if isinstance(objects, dict) else {1: objects}
        outcome = show(self.pipeline, self.time, detections)
        self.time += 1 / self.fps
        self.events += outcome.events
        self.scene = outcome.scene
        return outcome.events

    def reload(self, **changes):
        self.events += self.pipeline.reload(replace(self.pipeline.rules, **changes))

    def hold(self, objects, seconds):
        for _ in range(round(seconds * self.fps)):
            self.frame(objects() if callable(objects) else objects)

    def walk(self, *points, speed=0.15, **rest):
        """Walks from each point to the next, with a frame at every point."""
        self.frame(at(*points[0], **rest))
        for (x0, y0), (x1, y1) in pairwise(points):
            steps = max(1, round(abs(complex(x1 - x0, y1 - y0)) / speed * self.fps))
            for step in range(1, steps + 1):
                self.frame(at(x0 + (x1 - x0) * step / steps, y0 + (y1 - y0) * step / steps, **rest))

    def event_fields(self, *fields):
        return [tuple(map(event.get, fields)) if len(fields) > 1 else event.get(fields[0]) for event in self.events]

    @property
    def remarks(self):
        return [note.reason for note in self.scene.remarks]
