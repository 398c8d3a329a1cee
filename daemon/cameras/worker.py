"""The process that reads one camera into its frame slots. It ends at the first fault, and is replaced."""

import contextlib
import os
import time
from collections.abc import Callable

import numpy as np

from sightd.core.errors import SourceError
from sightd.core.records import Frame
from sightd.daemon.cameras.freeze import FreezeDetector
from sightd.daemon.cameras.messages import (
    Blank,
    Captured,
    CaptureJob,
    Damaged,
    Ended,
    Frozen,
    Release,
    Skipped,
    Started,
)
from sightd.daemon.ipc.channel import Channel, serve
from sightd.daemon.ipc.shared_memory import SlotMaps
from sightd.plugins.protocols import Offer
from sightd.plugins.registry import SOURCES

_STDERR = 2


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
    unmute = _mute_stderr() if job.quiet else None
    camera, free = job.camera, list(job.free_slots)
    source = SOURCES.load(camera.source.name)(camera.address, camera.source.options)
    limit, slots = RateLimit(camera.settings.fps), SlotMaps()
    watch = FreezeDetector(camera.settings.frozen_after if source.pace == "camera" else 0, was_frozen=job.was_frozen)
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
            while not free or channel.has_message():
                release = channel.receive()
                assert isinstance(release, Release)
                free.append(release.slot)
            wall_time, now = time.time(), time.monotonic()
            if (frame := _make_frame(item, camera.source.name)) is None:
                channel.send(Damaged(index))
                continue
            match watch.judge(frame, now):
                case "frozen":
                    channel.send(Frozen(index))
                    return
                case "doubtful":
                    channel.send(Skipped(index))
                    continue
                case "blank":
                    channel.send(Blank())
            if unmute:
                unmute()
                unmute = None
            captured = Captured(free.pop(), frame.format, index, wall_time, now)
            limit.count_frame(now)
            slots.write(captured.slot, frame)
            channel.send(captured)
    channel.send(Ended())


def _make_frame(item: object, source: str) -> Frame | None:
    """None if it proves to be damaged."""
    if isinstance(item, Offer) and item.make and (item := item.make()) is None:
        return None
    if not isinstance(item, Frame):
        raise SourceError(f'the source "{source}" gave {type(item).__name__}, not a frame; use frame_from_rgb')
    # Copied into a slot, other values would be cut to bytes without a word.
    if any(plane.dtype != np.uint8 for plane in item.planes):
        raise SourceError(f'the source "{source}" gave a frame whose values are not uint8')
    return item


def _mute_stderr() -> Callable[[], object]:
    """By its descriptor, since libcamera and other drivers write there. Returns what undoes it."""
    original = os.dup(_STDERR)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), _STDERR)
    return lambda: os.dup2(original, _STDERR)


if __name__ == "__main__":
    serve(capture)
