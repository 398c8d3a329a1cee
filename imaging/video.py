"""Decodes video with FFmpeg."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer

from sightd.core import limits
from sightd.core.errors import SourceError
from sightd.core.files import open_file
from sightd.core.records import Frame
from sightd.imaging.frames import check_picture_size, frame_from_av

log = logging.getLogger(__name__)

_USUAL_RATE = 25
# A longer gap between two frames is taken for a break in the file's clock.
_LONGEST_GAP = 10.0
# FFmpeg would show any text file as a video of its letters.
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")


@dataclass(frozen=True)
class TimedFrame:
    frame: Frame
    offset: float
    """Seconds since the video's first frame."""
    interval: float
    """The usual seconds between its frames."""


def decode(container: InputContainer, name: str) -> Iterator[av.VideoFrame]:
    """The first video stream's frames. Packets that do not decode are skipped, with one warning."""
    if not container.streams.video or container.format.name in _TEXT_FORMATS:
        raise SourceError(f"{name} holds no video")
    stream = container.streams.video[0]
    if stream.codec_context is None:
        raise SourceError(f"{name} uses a video codec that FFmpeg cannot decode")
    check_picture_size(stream.codec_context.width or 1, stream.codec_context.height or 1)
    stream.codec_context.options = {"max_pixels": str(limits.MAX_PICTURE_PIXELS)}
    warned = False
    for packet in container.demux(stream):
        try:
            yield from packet.decode()
        except av.FFmpegError as cause:
            if not warned:
                log.warning("%s: skipping data that does not decode (%s)", name, cause.strerror)
            warned = True


def read_video(path: Path) -> Iterator[TimedFrame]:
    open_file(path, SourceError).close()
    count, offset, previous = 0, 0.0, None
    try:
        # The prefix keeps a colon in the name from being read as a protocol.
        with av.open(f"file:{path}", metadata_errors="ignore") as container:
            for decoded in decode(container, str(path)):
                interval = 1 / float(container.streams.video[0].guessed_rate or _USUAL_RATE)
                gap = decoded.time - previous if decoded.time is not None and previous is not None else 0
                offset += (gap if 0 < gap <= _LONGEST_GAP else interval) if count else 0
                count, previous = count + 1, decoded.time
                yield TimedFrame(frame_from_av(decoded), offset, interval)
    except av.FFmpegError as cause:
        problem = f"is damaged after frame {count}" if count else "is not a video that FFmpeg reads, or is cut short"
        raise SourceError(f"{path} {problem} ({cause.strerror})") from None
    if not count:
        raise SourceError(f"{path} holds no frame that decodes; it is damaged or cut short")
