"""The process that reads one camera into its frame slots. It ends at the first fault, and is replaced."""

import contextlib
import time

import numpy as np

from sightd.core.errors import SourceError
from sightd.core.records import Frame
from sightd.daemon.capture_protocol import Captured, CaptureJob, Damaged, Ended, Release, Skipped, Started
from sightd.daemon.slots import SlotMaps
from sightd.daemon.worker_side import Channel, serve
from sightd.plugins.protocols import Offer
from sightd.plugins.registry import SOURCES


class RateLimit:
    """Keeps to a schedule, so that the average is the asked rate although frames come on their own beat."""

    def __init__(self, fps: float | None) -> None:
        self._interval = 1 / fps if fps else 0.0
        self._due: float | None = None

    def seconds_until_due(self, now: float) -> float:
        return 0.0 if self._due is None else max(0.0, self._due - now)

    def count_frame(self, now: float) -> None:
        # After a pause there is no burst to make up for it.
        self._due = max((now if self._due is None else self._due) + self._interval, now + self._interval / 2)


def capture(channel: Channel) -> None:
    job = channel.receive()
    assert isinstance(job, CaptureJob)
    camera, free = job.camera, list(job.free_slots)
    source = SOURCES.load(camera.source.name)(camera.address, camera.source.options)
    limit, slots = RateLimit(camera.settings.fps), SlotMaps()
    channel.send(Started())

    with contextlib.closing(source.frames()) as frames:
        for index, item in enumerate(frames, job.first_index):
            if isinstance(item, Offer) and item.make is None:
                channel.send(Damaged(index))
                continue
            if wait := limit.seconds_until_due(time.monotonic()):
                if source.pace != "stills":
                    channel.send(Skipped(index))
                    continue
                time.sleep(wait)
            frame = item.make() if isinstance(item, Offer) and item.make else item
            _check_frame(frame, camera.source.name)
            assert isinstance(frame, Frame)
            while not free or channel.has_message():
                release = channel.receive()
                assert isinstance(release, Release)
                free.append(release.slot)
            captured = Captured(free.pop(), frame.format, index, time.time(), time.monotonic())
            limit.count_frame(captured.monotonic_time)
            slots.write(captured.slot, frame)
            channel.send(captured)
    channel.send(Ended())


def _check_frame(frame: object, source: str) -> None:
    """Copied into a slot, other values would be cut to bytes without a word."""
    if not isinstance(frame, Frame):
        raise SourceError(f'the source "{source}" gave {type(frame).__name__}, not a frame; use frame_from_rgb')
    if any(plane.dtype != np.uint8 for plane in frame.planes):
        raise SourceError(f'the source "{source}" gave a frame whose values are not uint8')


if __name__ == "__main__":
    serve(capture)
