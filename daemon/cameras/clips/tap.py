"""Takes a source's packets, or else its frames, into a ring."""

import threading
import time
from collections.abc import Callable
from typing import Any

import av

from sightd.core.clips import ClipSettings
from sightd.core.preparation import Preparation
from sightd.core.records import Frame, FrameFormat, TimedFrame
from sightd.daemon.cameras.clips.messages import MAX_DELAY
from sightd.daemon.cameras.frame_buffer import FrameBuffer
from sightd.daemon.cameras.messages import Progress
from sightd.imaging.clips.encoder import H264Encoder
from sightd.imaging.clips.feed import Feed
from sightd.imaging.clips.ring import PacketRing
from sightd.imaging.preparation import displayed_format
from sightd.imaging.video import ffmpeg_warnings
from sightd.plugins.outputs.common.retention import MEGABYTE

MAX_ENCODING_SHARE = 0.25
"""Of one core. Beyond it, fewer frames are encoded."""
_RETRY_SECONDS = 10.0
# The pixel shape of 0 leaves that to the stream's own tag.
_UNSEEN = FrameFormat("yuv420p", 0, 0, pixel_aspect=0.0)


class Tap:
    """The source's thread calls it, and never waits for the encoder."""

    def __init__(
        self,
        settings: ClipSettings,
        preparation: Preparation,
        report: Callable[[str | None], None],
        *,
        may_encode: bool = True,
    ) -> None:
        self.feed = Feed(PacketRing(settings.before + MAX_DELAY, settings.buffer_megabytes * MEGABYTE))
        self._settings, self._preparation, self._report, self._may_encode = settings, preparation, report, may_encode
        self._layout = _UNSEEN
        self._frames = FrameBuffer(Progress())
        self._thread: threading.Thread | None = None
        self._due, self._interval = 0.0, 1 / settings.fps

    @property
    def displayed(self) -> FrameFormat:
        return displayed_format(self._layout, self._preparation)

    def add_packet(self, packet: "av.Packet[Any]") -> None:
        try:
            self.feed.add_demuxed(packet, time.monotonic())
        except av.FFmpegError as cause:
            self._report(f"its video cannot be copied ({cause.strerror})")

    def is_frame_due(self) -> bool:
        return self._may_encode and not self.feed.is_copying and time.monotonic() >= self._due

    def add_frame(self, frame: Frame) -> None:
        self._layout = frame.format
        if not self.is_frame_due():
            return
        now = time.monotonic()
        self._due = max(self._due + self._interval, now + self._interval / 2)
        self._frames.put(TimedFrame(frame, 0, now, 0.0))
        if self._thread is None:
            self._thread = threading.Thread(target=self._encode, name="clip encoder", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._frames.close()

    def _encode(self) -> None:
        settings, encoder, cost = self._settings, None, 0.0
        for timed in filter(None, self._frames.frames(60)):
            started = time.thread_time()
            try:
                encoder = encoder or H264Encoder(
                    self.feed, settings.longest_side, settings.fps, may_use_hardware=settings.encoder == "auto"
                )
                with ffmpeg_warnings():
                    encoder.encode(timed.frame, timed.time)
            except (av.FFmpegError, ValueError) as cause:
                self._report(f"its frames cannot be encoded ({getattr(cause, 'strerror', None) or cause})")
                encoder, self._due = None, time.monotonic() + _RETRY_SECONDS
                continue
            self._report(None)
            cost += (time.thread_time() - started - cost) / 8
            self._interval = max(1 / settings.fps, cost / MAX_ENCODING_SHARE)
