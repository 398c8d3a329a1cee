"""Event messages from a real event table, in the order that a test scripts."""

import time

from sightd.core.records import Track
from sightd.plugins.pipeline.events import EventTable
from sightd.plugins.pipeline.recorder import EventRecorder, FrameChanges


def track(number=1, label="person", box=(100, 100, 200, 300), score=0.8, seen=0.0):
    return Track(number, label, 0, score, box, 0.0, seen, confirmed=True)


class EventScript:
    """One camera's events. Each method is one frame, `at` seconds after `start`, and returns its event messages."""

    def __init__(self, camera="door", run="one", start=None):
        self.table, self.book = EventTable(camera, run), EventRecorder()
        self.start = time.time() if start is None else start
        self.live, self.frame = {}, 0

    def tell(self, at, act=lambda: None):
        self.frame += 1
        act()
        changes, self.book.changes = self.book.changes, []
        return self.table.apply(FrameChanges(self.frame, at, self.start + at, changes, list(self.live.values())))

    def arrive(self, at, number=1, kind="visit", zone=None, **looks):
        self.live[number] = track(number, seen=at, **looks)
        return self.tell(at, lambda: self.book.start(kind, self.live[number], zone=zone))

    def leave(self, at, number=1):
        self.live[number] = track(number, self.live[number].label, seen=at)
        self.tell(at)
        del self.live[number]
        return self.tell(at)

    def relabel(self, at, label, number=1, **looks):
        self.live[number] = track(number, label, seen=at, **looks)
        return self.tell(at)

    def cross(self, at, line="gate", direction="left", **looks):
        return self.tell(at, lambda: self.book.note("line", track(99, **looks), line=line, direction=direction))


def publish(output, *batches):
    for batch in batches:
        for message in batch:
            output.publish(message)
