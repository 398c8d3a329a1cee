"""Writes packets to an MP4 that can be played at any moment of its writing."""

import bisect
import contextlib
import io
import os
from array import array
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av

from sightd.core.records import FrameFormat
from sightd.core.state import FILE_MODE
from sightd.imaging.clips.feed import padded_packet
from sightd.imaging.clips.ring import Packet, VideoFormat
from sightd.imaging.clips.sound import SoundTrack
from sightd.imaging.clips.timeline import PlacedFrame, Timeline
from sightd.imaging.video import open_container

_TICKS = 90_000
_TIME_BASE = Fraction(1, _TICKS)
# It counts only for the last frame. The others last until the next one.
_FRAME_TICKS = _TICKS // 25
# It grows by a fragment a second. At the end it gets one index and becomes an ordinary MP4, which every editor reads.
_OPTIONS = {
    "movflags": "hybrid_fragmented+empty_moov+default_base_moof",
    "frag_duration": "1000000",
    "flush_packets": "1",
}
_MAX_SOUND_LAG = 1.5


class _ClipFile(io.FileIO):
    def write(self, data: Any) -> int:
        """A nearly full disk takes a part and says nothing. Only the next write fails."""
        view, written = memoryview(data), 0
        while written < len(view):
            written += super().write(view[written:])
        return written

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """The muxer goes back to hide the fragments after writing the index, which must reach the disk first."""
        if whence == os.SEEK_SET and offset < self.tell():
            os.fdatasync(self)
        return super().seek(offset, whence)


@dataclass(frozen=True)
class ClipIndex:
    """For each frame, when it arrived and where it is in the clip."""

    arrivals: "array[float]" = field(default_factory=lambda: array("d"))
    offsets: "array[float]" = field(default_factory=lambda: array("d"))

    def offset_at(self, moment: float) -> float:
        return self.offsets[max(0, bisect.bisect_right(self.arrivals, moment) - 1)]


class Mp4Writer:
    """Raises `OSError` and `av.FFmpegError`, after which only `abandon` may be called."""

    def __init__(self, path: Path, key: Packet, displayed: FrameFormat, *, has_sound: bool) -> None:
        """Of `displayed`, only the turns, the mirroring and a pixel shape other than 0 count."""
        self.path, self.index, self._format = path, ClipIndex(), cast(VideoFormat, key.format)
        self._file = _ClipFile(path, "x", opener=lambda name, flags: os.open(name, flags, FILE_MODE))
        self._container = av.open(self._file, "w", "mp4", container_options=_OPTIONS, buffer_size=1 << 18)
        try:
            self._add_video_stream(key, displayed)
            self._sound = SoundTrack(self._container) if has_sound else None
            self._container.start_encoding()
        except BaseException:
            self.abandon()
            path.unlink(missing_ok=True)
            raise
        self._header_size, self._timeline, self._dts = self.size, Timeline(), -1

    @property
    def size(self) -> int:
        return self._file.tell()

    @property
    def seconds(self) -> float:
        return self._timeline.latest

    @property
    def is_playable(self) -> bool:
        return self.size > self._header_size

    @property
    def is_deleted(self) -> bool:
        return not os.fstat(self._file.fileno()).st_nlink

    def suits(self, key: Packet) -> bool:
        """A file has one description of its video. Only H.264's picture parameters may change within it."""
        new, old = cast(VideoFormat, key.format), self._format
        return new == old or (new.codec == old.codec == "h264" and new.parameter_sets[0] == old.parameter_sets[0])

    def add(self, packet: Packet) -> None:
        if isinstance(packet.format, VideoFormat):
            self._add_group(self._timeline.add_video(packet))
        elif self._sound:
            self._sound.add(packet.format, packet.data, self._timeline.place_sound(packet.stamp))

    def sync(self) -> None:
        os.fdatasync(self._file)

    def finish(self) -> None:
        self._add_group(self._timeline.flush())
        if self._sound:
            self._sound.finish(self.seconds)
        self._container.close()
        self._file.close()

    def abandon(self) -> None:
        """Leaves the fragments as they are. PyAV writes no index to a closed file."""
        for part in (self._file, self._container):
            with contextlib.suppress(OSError, av.FFmpegError):
                part.close()

    def _add_video_stream(self, key: Packet, displayed: FrameFormat) -> None:
        sets = b"".join(b"\0\0\0\1" + unit for unit in self._format.parameter_sets)
        with open_container(io.BytesIO(sets + key.data), self._format.codec) as probe:
            template = probe.streams.video[0]
            self._stream = stream = self._container.add_stream_from_template(template, opaque=True)
        stream.time_base = _TIME_BASE
        if self._format.codec == "hevc":
            # Apple's players refuse the default tag.
            stream.codec_context.codec_tag = "hvc1"
        if displayed.pixel_aspect:
            stream.codec_context.sample_aspect_ratio = Fraction(displayed.pixel_aspect).limit_denominator(1000)
        if displayed.quarter_turns or displayed.mirrored:
            # PyAV mirrors after the turn, and a frame's tags before it.
            degrees = displayed.quarter_turns * (-90 if displayed.mirrored else 90)
            stream.set_display_rotation(degrees, hflip=displayed.mirrored)

    def _add_group(self, group: list[PlacedFrame]) -> None:
        for packet, shown, decoded in group:
            dts = max(round(decoded * _TICKS), self._dts + 1)
            muxed = padded_packet(packet.data)
            muxed.stream, muxed.time_base, muxed.is_keyframe = self._stream, _TIME_BASE, packet.is_key
            muxed.pts, muxed.dts, muxed.duration = max(round(shown * _TICKS), dts), dts, _FRAME_TICKS
            self._container.mux(muxed)
            self._dts = dts
        self.index.arrivals.extend(frame.packet.arrival for frame in group)
        self.index.offsets.extend(sorted(frame.shown for frame in group))
        if self._sound:
            # The muxer holds video back until the sound has caught up.
            self._sound.fill_until(self.seconds - _MAX_SOUND_LAG)
