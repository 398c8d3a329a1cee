"""A video file, played at its own rate."""

import time
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from sightd.core.clips import PacketSink
from sightd.plugins.protocols import Offer, Pace
from sightd.plugins.sources.playback import PlaybackOptions

if TYPE_CHECKING:
    from sightd.imaging.video import TimedFrame

_MAX_WAIT = 10.0
"""A gap of more seconds than this between two frames is skipped, as it would look like a stalled camera."""


class VideoSource:
    Options: ClassVar[type] = PlaybackOptions
    pace: ClassVar[Pace] = "recording"

    def __init__(self, address: str, options: PlaybackOptions) -> None:
        self._path = Path(address)
        self._options = options
        self._sink: PacketSink | None = None

    def set_packet_sink(self, sink: PacketSink) -> None:
        self._sink = sink

    def frames(self) -> Generator[Offer, None, None]:
        start = None
        while True:
            length = 0.0
            for timed in self._read():
                now = time.monotonic()
                # After a stall, play on from here and do not race to catch up.
                if start is None or now > start + timed.offset + 1:
                    start = now - timed.offset
                time.sleep(max(0, start + timed.offset - now))
                length = timed.offset + timed.interval
                yield Offer(partial(getattr, timed, "frame"))
            if not self._options.loop or start is None:
                return
            start += length

    def _read(self) -> Iterator["TimedFrame"]:
        from sightd.imaging.video import CutShortError, read_video, warn_once

        try:
            yield from read_video(self._path, _MAX_WAIT, self._sink)
        except CutShortError as error:
            warn_once(str(error))
