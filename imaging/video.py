"""Decodes video with FFmpeg."""

import contextlib
import functools
import logging
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import av
import av.logging
from av.container import InputContainer
from av.format import Flags

from sightd.core import limits
from sightd.core.clips import PacketSink
from sightd.core.errors import SourceError
from sightd.core.files import open_file
from sightd.core.records import Frame
from sightd.imaging.frames import check_picture_size, frame_from_av
from sightd.imaging.truncation import is_truncated

log = logging.getLogger(__name__)

_DEFAULT_RATE = 25
# A longer gap between two frames is taken for a break in the file's clock. Formats such as MPEG-TS have them often.
_MAX_GAP, _MAX_GAP_IF_DISCONTINUOUS = 86_400.0, 10.0
# FFmpeg would show any text file as a video of its letters.
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")
# Before 19, PyAV refuses a file whose title is not UTF-8 unless told otherwise. From 19 the argument is gone.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
_listeners, _listeners_lock = 0, threading.Lock()


class CutShortError(SourceError):
    """Raised after the last frame that the file holds."""


class PixelShape:
    """Make it before decoding. A container's tag overrides the codec's, which may change in mid-stream."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._decoder = stream.codec_context
        tagged = stream.sample_aspect_ratio
        self._override = None if tagged == self._decoder.sample_aspect_ratio else tagged

    @property
    def aspect(self) -> float:
        """A pixel's width over its height, in the frame that was decoded last."""
        aspect = float(self._override or self._decoder.sample_aspect_ratio or 1)
        # A tag beyond the limit is taken for a mistake.
        return aspect if 1 / limits.MAX_PIXEL_ASPECT <= aspect <= limits.MAX_PIXEL_ASPECT else 1.0


@dataclass(frozen=True)
class TimedFrame:
    decoded: av.VideoFrame
    offset: float
    """The seconds since the video's first frame."""
    interval: float
    """The usual number of seconds between the video's frames."""
    pixel_aspect: float = 1.0

    @functools.cached_property
    def frame(self) -> Frame:
        """The frame is made on demand, since a format such as 10-bit YUV has to be converted."""
        try:
            return frame_from_av(self.decoded, self.pixel_aspect)
        except av.FFmpegError as cause:
            raise SourceError(f"cannot convert a video's {self.decoded.format.name} ({cause.strerror})") from None


def open_container(
    source: Any, container_format: str | None = None, options: dict[str, str] | None = None, **arguments: Any
) -> InputContainer:
    """`source` is a URL, or has `read`. The other arguments are those of `av.open`."""
    container = av.open(source, format=container_format, container_options=options, **_ANY_METADATA, **arguments)
    return cast(InputContainer, container)


@contextlib.contextmanager
def ffmpeg_warnings() -> Iterator[list[str]]:
    """Yields a list that holds FFmpeg's warnings once the block ends. They may quote a password, so none is logged."""
    ffmpeg_log: list[str] = []
    av.logging.set_skip_repeated(False)
    with av.logging.Capture() as captured:
        _count_listeners(+1)
        try:
            yield ffmpeg_log
        finally:
            _count_listeners(-1)
            ffmpeg_log += [text for _, _, text in captured]


def _count_listeners(change: int) -> None:
    """Each thread captures its own lines, but the level is the process's."""
    global _listeners
    with _listeners_lock:
        _listeners += change
        av.logging.set_level(av.logging.WARNING if _listeners else None)


def demux_video(
    container: InputContainer, stream: av.VideoStream, sink: PacketSink | None
) -> Iterator["av.Packet[av.VideoStream]"]:
    """The stream's packets. `sink` gets each one first, and the sound's too if it wants them."""
    sound = container.streams.audio[:1] if sink and sink.wants_sound else ()
    for packet in container.demux(stream, *sound):
        if sink and packet.size:
            sink.add_packet(packet)
        if packet.stream is stream:
            yield cast("av.Packet[av.VideoStream]", packet)


def main_stream(container: InputContainer, name: str) -> av.VideoStream:
    """Returns the video stream, and not a cover picture that comes before it."""
    stream = container.streams.best("video") or next(iter(container.streams.video), None)
    if not isinstance(stream, av.VideoStream) or container.format.name in _TEXT_FORMATS:
        raise SourceError(f"{name} holds no video")
    return stream


def decodable_stream(container: InputContainer, name: str) -> av.VideoStream:
    """Returns the main stream, with its decoder limited to the largest allowed picture."""
    stream = main_stream(container, name)
    if stream.codec_context is None:
        raise SourceError(f"{name} uses a video codec that FFmpeg cannot decode")
    check_picture_size(stream.codec_context.width or 1, stream.codec_context.height or 1)
    stream.codec_context.options = {"max_pixels": str(limits.MAX_PICTURE_PIXELS)}
    return stream


class _Decoder:
    """Packets that do not decode are skipped, with one warning."""

    def __init__(self, container: InputContainer, name: str, sink: PacketSink | None) -> None:
        self.stream = decodable_stream(container, name)
        self._packets, self._name = demux_video(container, self.stream, sink), name
        self.ends_in_damage = False

    def __iter__(self) -> Iterator[av.VideoFrame]:
        for packet in self._packets:
            # The last packet is empty, and only brings out the frames that the decoder has held back.
            if packet.size:
                self.ends_in_damage = packet.is_corrupt
            try:
                for decoded in packet.decode():
                    self.ends_in_damage |= decoded.is_corrupt
                    yield decoded
            except av.FFmpegError as cause:
                warn_once(f"{self._name}: skipping data that does not decode ({cause.strerror})")


def read_video(path: Path, max_gap: float = _MAX_GAP, sink: PacketSink | None = None) -> Iterator[TimedFrame]:
    open_file(path, SourceError).close()
    count, offset, previous = 0, 0.0, None
    try:
        # The prefix keeps a colon in the name from being read as a protocol.
        with open_container(f"file:{path}") as container:
            decoder, container_format = _Decoder(container, str(path), sink), container.format.name
            interval, shape = 1 / float(decoder.stream.guessed_rate or _DEFAULT_RATE), PixelShape(decoder.stream)
            if container.format.flags & cast(int, Flags.ts_discont.value):
                max_gap = min(max_gap, _MAX_GAP_IF_DISCONTINUOUS)
            for decoded in decoder:
                gap = decoded.time - previous if decoded.time is not None and previous is not None else 0
                offset += (gap if 0 < gap <= max_gap else interval) if count else 0
                count, previous = count + 1, decoded.time
                yield TimedFrame(decoded, offset, interval, shape.aspect)
    except av.FFmpegError as cause:
        problem = f"is damaged after frame {count}" if count else "is not a video that FFmpeg reads, or is cut short"
        raise SourceError(f"{path} {problem} ({cause.strerror})") from None
    if not count:
        raise SourceError(f"{path} holds no frame that decodes; it is damaged or cut short")
    truncated = is_truncated(path, container_format)
    if decoder.ends_in_damage if truncated is None else truncated:
        raise CutShortError(f"{path} is cut short after {count:,} frames")


@functools.lru_cache(256)
def warn_once(text: str) -> None:
    log.warning("%s", text)
