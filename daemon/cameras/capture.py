"""Reads a camera's source, at its `fps`, and reopens it after a brief drop."""

import contextlib
import logging
import os
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sightd.config.schema import Camera
from sightd.core.backoff import Backoff
from sightd.core.errors import SightdError, SourceError
from sightd.core.records import Frame, TimedFrame
from sightd.core.throttle import Throttle
from sightd.daemon.cameras.clips.recorder import Recorder
from sightd.daemon.cameras.frame_buffer import FrameBuffer
from sightd.daemon.cameras.freeze import FreezeDetector
from sightd.daemon.cameras.messages import CameraJob, Progress
from sightd.plugins.protocols import Notice, Offer, Source
from sightd.plugins.registry import SOURCES

log = logging.getLogger(__name__)

RECONNECT_SECONDS = 5.0
"""For this long a dropped stream is reopened by the same process, which keeps its tracks."""
# Opening a camera and waiting for a key frame take longer than one frame.
_CONNECT_FACTOR = 2
_STDERR = 2


class RateLimit:
    """Keeps to a schedule, so that the average is the asked rate although frames come at their own rate."""

    def __init__(self, fps: float | None) -> None:
        self._interval = 1 / fps if fps else 0.0
        self._due: float | None = None

    def seconds_until_due(self, now: float) -> float:
        return 0.0 if self._due is None else max(0.0, self._due - now)

    def count_frame(self, now: float) -> None:
        # After a pause there is no burst to make up for it.
        self._due = max((now if self._due is None else self._due) + self._interval, now + self._interval / 2)


class _Drop(NamedTuple):
    error: SightdError
    since: float
    retry_until: float


class _UnusableError(SourceError):
    """The source delivers, but nothing of use. Reopening it at once would only hide that."""


class Capture:
    """A read may block for ever, so the supervisor enforces the deadlines that this writes to `progress`."""

    def __init__(self, job: CameraJob, progress: Progress, buffer: FrameBuffer, recorder: Recorder) -> None:
        self._recorder = recorder
        self._camera = camera = job.settings.camera
        self._progress, self._buffer, self._reconnects = progress, buffer, job.reconnects
        self._unmute = _mute_stderr() if job.quiet else None
        self._source_type = SOURCES.load(camera.source.name)
        self._pace = self._source_type.pace
        self._limit, self._freeze = RateLimit(camera.settings.fps), self._make_freeze_detector()
        progress.waiting_time = 0
        self._source: Source | None = None
        self._has_delivered = False
        self._drop: _Drop | None = None
        self._damaged_since: float | None = None
        self._blank_warnings, self._drop_warnings = Throttle(every=86_400), Throttle(3)

    def run(self) -> None:
        """Returns when the source ends. Raises `SightdError` when it fails and does not come back soon."""
        backoff = Backoff(0.2, 1.0)
        self._expect_frame(_CONNECT_FACTOR)
        try:
            while error := self._read():
                if self._drop is None:
                    last_frame, timeout = self._progress.last_frame_time, self._camera.settings.timeout
                    self._drop = _Drop(
                        error, last_frame, min(time.monotonic() + RECONNECT_SECONDS, last_frame + timeout)
                    )
                    self._expect_frame(_CONNECT_FACTOR)
                    backoff.reset()
                pause = backoff.next_pause()
                if time.monotonic() + pause > self._drop.retry_until:
                    raise self._drop.error
                time.sleep(pause)
        finally:
            self._progress.source_deadline = 0

    def reconfigure(self, camera: Camera) -> None:
        """Takes new settings for the same source. The pipeline's thread calls it."""
        old, self._camera = self._camera.settings, camera
        if camera.settings.fps != old.fps:
            self._limit = RateLimit(camera.settings.fps)
            self._tell_fps()
        if camera.settings.frozen_after != old.frozen_after:
            self._freeze = self._make_freeze_detector()

    def _tell_fps(self) -> None:
        if set_fps := getattr(self._source, "set_fps", None):
            set_fps(self._camera.settings.fps)

    def _make_freeze_detector(self) -> FreezeDetector:
        seconds = self._camera.settings.frozen_after if self._pace == "camera" else 0
        return FreezeDetector(seconds, was_frozen=self._progress.was_frozen)

    def _read(self) -> SightdError | None:
        """Returns the error, if it is one after which the source should be reopened."""
        try:
            self._source = source = self._source_type(self._camera.address, self._camera.source.options)
            self._tell_fps()
            if set_packet_sink := getattr(source, "set_packet_sink", None):
                set_packet_sink(self._recorder)
            if set_is_due := getattr(source, "set_is_due", None):
                set_is_due(lambda: not self._limit.seconds_until_due(time.monotonic()) or self._recorder.is_frame_due())
            with contextlib.closing(source.frames()) as frames:
                for item in frames:
                    self._take(item)
        except SightdError as error:
            may_return = self._reconnects and self._pace == "camera" and self._has_delivered
            if not may_return or isinstance(error, _UnusableError):
                raise
            return error
        return None

    def _take(self, item: Frame | Offer | Notice) -> None:
        if item is Notice.WAITING:
            self._progress.waiting_time = time.monotonic()
            return None
        is_on_demand = isinstance(item, Offer) and item.on_demand
        if is_on_demand:
            self._wait_for_turn()
        progress = self._progress
        number, progress.next_frame = progress.next_frame, progress.next_frame + 1
        progress.last_frame_time = time.monotonic()
        self._expect_frame()
        if item is Notice.LATE:
            return self._count_late()
        if item is Notice.SKIPPED:
            return self._note_sound_frame()
        if isinstance(item, Offer) and item.make is None:
            return self._count_damaged()
        if self._pace == "stills":
            self._wait_for_turn()
        elif self._limit.seconds_until_due(time.monotonic()):
            if self._recorder.is_frame_due() and (unanalysed := _make_frame(item, self._camera.source.name)):
                self._recorder.add_frame(unanalysed)
            return self._note_sound_frame()
        wall_time, now = time.time(), time.monotonic()
        if (frame := _make_frame(item, self._camera.source.name)) is None:
            return self._count_damaged()
        self._note_sound_frame()
        if self._is_live(frame, now):
            if self._unmute:
                self._unmute()
            self._has_delivered, self._unmute = True, None
            self._limit.count_frame(now)
            self._recorder.add_frame(frame)
            if is_on_demand:
                self._hand_over(TimedFrame(frame, number, time.monotonic(), time.time()))
            else:
                self._buffer.put(TimedFrame(frame, number, now, wall_time))
        return None

    def _wait_for_turn(self) -> None:
        self._progress.source_deadline = 0
        self._buffer.wait_until_idle()
        # In steps, since a reload may raise `fps` meanwhile.
        while wait := self._limit.seconds_until_due(time.monotonic()):
            time.sleep(min(wait, 1.0))

    def _hand_over(self, timed: TimedFrame) -> None:
        """Returns once the frame is analysed. That time does not count against the source."""
        self._progress.source_deadline = 0
        self._buffer.put(timed)
        self._buffer.wait_until_idle()
        self._expect_frame()

    def _count_late(self) -> None:
        """Like any dropped frame, it counts only if it was due."""
        if not self._limit.seconds_until_due(now := time.monotonic()):
            self._limit.count_frame(now)
            self._progress.late += 1

    def _expect_frame(self, factor: int = 1) -> None:
        timeout = factor * self._camera.settings.timeout
        self._progress.source_timeout = timeout
        self._progress.source_deadline = time.monotonic() + timeout if self._pace == "camera" else 0

    def _count_damaged(self) -> None:
        """A stream may need a key frame to recover, so it gets as long as for its first frame."""
        self._progress.damaged += 1
        self._damaged_since = self._damaged_since or time.monotonic()
        limit = self._camera.settings.timeout * _CONNECT_FACTOR
        if self._pace == "camera" and time.monotonic() - self._damaged_since > limit:
            raise _UnusableError(f"only damaged frames for {limit:g} s")

    def _is_live(self, frame: Frame, now: float) -> bool:
        verdict = self._freeze.judge(frame, now)
        self._progress.was_frozen = verdict in ("frozen", "doubtful")
        if verdict == "frozen":
            raise _UnusableError(f"the picture is frozen: no change for {self._camera.settings.frozen_after:g} s")
        if verdict == "blank" and self._blank_warnings.allow():
            log.warning("%s shows a blank picture; is it dark, or is the lens covered?", self._camera.name)
        return verdict != "doubtful"

    def _note_sound_frame(self) -> None:
        if self._drop:
            self._progress.reconnects += 1
            if self._drop_warnings.allow():
                seconds = time.monotonic() - self._drop.since
                log.warning("%s is back after a drop of %.1f s: %s", self._camera.name, seconds, self._drop.error)
        self._damaged_since = self._drop = None


def _make_frame(item: object, source: str) -> Frame | None:
    """Returns None if the frame proves to be damaged."""
    if isinstance(item, Offer) and item.make and (item := item.make()) is None:
        return None
    if not isinstance(item, Frame):
        raise SourceError(f'the source "{source}" gave {type(item).__name__}, not a frame; use frame_from_rgb')
    # Other values would silently be cut to bytes when the frame is copied.
    if any(plane.dtype != np.uint8 for plane in item.planes):
        raise SourceError(f'the source "{source}" gave a frame whose values are not uint8')
    return item


def _mute_stderr() -> Callable[[], object]:
    """Mutes the descriptor, since libcamera and other drivers write to it. Returns a function that undoes it."""
    original = os.dup(_STDERR)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), _STDERR)
    return lambda: os.dup2(original, _STDERR)
