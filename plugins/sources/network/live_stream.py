"""Turns a live stream's packets into offers, and holds back the frames that lost data has damaged."""

import logging
import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import av
from av.container import InputContainer

from sightd.core.clips import PacketSink
from sightd.core.records import Frame
from sightd.imaging.clips.feed import COPIED_CODECS
from sightd.imaging.frames import frame_from_av
from sightd.imaging.video import PixelShape, decodable_stream, demux_video, ffmpeg_warnings
from sightd.plugins.protocols import Notice, Offer
from sightd.plugins.sources.network.lag import LagMeter
from sightd.plugins.sources.network.skipping import FrameSkipper

log = logging.getLogger(__name__)

# Some encoders send no key frames, and renew the picture strip by strip.
_MAX_DAMAGED_FRAMES = 300
_MAX_LAG_SECONDS = 2.0
_END_OF_JPEG, _START_OF_SCAN = b"\xff\xd9", b"\xff\xda"
_DAMAGED = Offer(None)
_CLOCKED_FORMATS = ("rtsp", "flv", "live_flv")


class LiveStream:
    """Reads one connection. Nothing is offered before the first intact frame, so that junk does not pass for video."""

    def __init__(
        self, container: InputContainer, server: str, sink: PacketSink | None = None, *, skip_damaged: bool
    ) -> None:
        self._server, self._skip_damaged = server, skip_damaged
        self._stream = decodable_stream(container, server)
        # A camera's frames are one slice each, so more threads would only take memory.
        self._stream.codec_context.thread_count = 1
        self._pixel_shape = PixelShape(self._stream)
        # Every packet of every network stream passes here once, before any is left out.
        self._demuxed = demux_video(container, self._stream, sink)
        self._packets = _read(self._demuxed, has_clock=container.format.name in _CLOCKED_FORMATS)
        self._only_copies = bool(sink and not sink.wants_frames and self._stream.codec_context.name in COPIED_CODECS)
        self._has_played = self._has_warned = self._has_lagged = False

    def offers(self, is_due: Callable[[], bool] = lambda: True) -> Iterator[Offer | Notice]:
        if self._only_copies:
            yield from (Notice.WAITING for _ in self._demuxed)
            return
        is_jpeg = self._stream.codec_context.name == "mjpeg"
        for offer in self._jpegs() if is_jpeg else self._dependent_frames(is_due):
            if offer is _DAMAGED and self._has_played:
                self._warn_once()
            self._has_played = self._has_played or offer not in (_DAMAGED, Notice.LATE)
            if self._has_played:
                yield offer

    def _dependent_frames(self, is_due: Callable[[], bool]) -> Iterator[Offer | Notice]:
        """Decodes every frame that a later one may depend on. Damage spreads to later frames until a key frame."""
        skipper = FrameSkipper(self._stream.codec_context, is_due)
        # The H.264 decoder waits for a whole picture by itself. Others may start from a grey one.
        damaged_frames = 0 if self._stream.codec_context.name == "h264" else _MAX_DAMAGED_FRAMES
        loss_is_past, skipping = True, 0
        for packet, after_loss, lag in self._packets:
            # Reading without decoding catches up fast, and then decoding goes on from a key frame.
            if lag > _MAX_LAG_SECONDS:
                self._warn_of_lag()
                skipping = damaged_frames = _MAX_DAMAGED_FRAMES
            if skipping and not (packet.is_keyframe and lag < _MAX_LAG_SECONDS / 2):
                skipping -= 1
                yield Notice.LATE
                continue
            skipping = 0
            # The parser reads ahead, so the loss may come after this packet, and then a key frame here repairs nothing.
            loss_is_past = not after_loss and (loss_is_past or packet.is_keyframe)
            may_skip = skipper.prepare(packet, is_sound=self._has_played and not (damaged_frames or after_loss))
            pictures = _decode(packet)
            if may_skip and pictures == []:
                yield Notice.SKIPPED
            if after_loss or pictures is None:
                damaged_frames = _MAX_DAMAGED_FRAMES
                if self._has_played or after_loss:
                    self._warn_once()
            if pictures is None:
                yield _DAMAGED
            for picture in pictures or ():
                if picture.is_corrupt:
                    damaged_frames = _MAX_DAMAGED_FRAMES
                elif picture.key_frame and loss_is_past:
                    damaged_frames = 0
                is_left_out = damaged_frames and self._skip_damaged
                yield _DAMAGED if is_left_out else Offer(partial(frame_from_av, picture, self._pixel_shape.aspect))
                damaged_frames = max(damaged_frames - 1, 0)

    def _jpegs(self) -> Iterator[Offer]:
        marks_ends = False
        for packet, *_ in self._packets:
            data = bytes(packet)
            if not data:
                continue
            # Some cameras never write the end marker. From any other, a JPEG without it was cut short.
            is_whole = data.rfind(_END_OF_JPEG) > data.rfind(_START_OF_SCAN)
            marks_ends = marks_ends or is_whole
            if marks_ends and not is_whole and self._skip_damaged:
                yield _DAMAGED
            elif self._has_played:
                yield Offer(partial(self._decode_jpeg, packet))
            elif pictures := _decode(packet):
                yield Offer(partial(frame_from_av, pictures[0], self._pixel_shape.aspect))

    def _decode_jpeg(self, packet: "av.Packet[av.VideoStream]") -> Frame | None:
        if pictures := _decode(packet):
            return frame_from_av(pictures[0], self._pixel_shape.aspect)
        self._warn_once()
        return None

    def _warn_once(self) -> None:
        if self._skip_damaged and not self._has_warned:
            self._has_warned = True
            log.warning('%s sends damaged frames, which are left out ("skip_damaged"); check its network', self._server)

    def _warn_of_lag(self) -> None:
        if not self._has_lagged:
            self._has_lagged = True
            log.warning(
                "the video of %s is over %g s behind, so frames are left out; if that recurs, use a smaller stream",
                *(self._server, _MAX_LAG_SECONDS),
            )


class _ReceivedPacket(NamedTuple):
    packet: "av.Packet[av.VideoStream]"
    after_loss: bool
    """Whether data was lost before this packet. The decoder does not report a frame that was lost entirely."""
    lag: float


def _read(packets: Iterator["av.Packet[av.VideoStream]"], *, has_clock: bool) -> Iterator[_ReceivedPacket]:
    meter = LagMeter()
    while True:
        asked, waits = time.monotonic(), _waits_so_far()
        with ffmpeg_warnings() as ffmpeg_log:
            packet = next(packets, None)
        if packet is None:
            return
        lag = 0.0
        if has_clock and packet.pts is not None and packet.time_base:
            stamp = float(packet.pts * packet.time_base)
            lag = meter.lag(stamp, asked=asked, got=time.monotonic(), had_to_wait=_waits_so_far() > waits)
        yield _ReceivedPacket(packet, packet.is_corrupt or any("RTP: missed" in line for line in ffmpeg_log), lag)


def _waits_so_far() -> int:
    """Counts voluntary context switches.

    Unlike a read's duration, they do not grow when other processes have the CPU.
    """
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def _decode(packet: "av.Packet[av.VideoStream]") -> list[av.VideoFrame] | None:
    try:
        return packet.decode()
    except av.FFmpegError:
        return None
