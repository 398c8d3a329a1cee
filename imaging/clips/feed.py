"""Brings a demuxer's or an encoder's packets into one form, and into a ring."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import av
from av.bitstream import BitStreamFilterContext

from sightd.imaging.clips.ring import Packet, PacketRing, SoundFormat, VideoFormat

SILENT_SECONDS = 4.0
"""A stream that gives nothing for this long has stopped, and no clip begins with what it gave before."""
_START_CODE = re.compile(b"\0\0\1")


class _Syntax(NamedTuple):
    shift: int
    mask: int
    slices: range
    parameter_sets: range


# How the first byte of a NAL unit gives its type.
COPIED_CODECS = {"h264": _Syntax(0, 31, range(1, 6), range(7, 9)), "hevc": _Syntax(1, 63, range(32), range(32, 35))}


class Feed:
    def __init__(self, ring: PacketRing) -> None:
        self.ring = ring
        self.is_copying = self.has_sound = False
        self._stream: av.VideoStream | None = None
        self._to_annex_b: BitStreamFilterContext | None = None
        self._codec, self._has_key, self._tick = "", False, 0.0
        self._sets: dict[int, list[bytes]] = {}
        self._format = VideoFormat("", ())

    def add_demuxed(self, packet: "av.Packet[Any]", arrival: float) -> None:
        """It leaves the packet as it is, for the decoder. Video of another codec is passed over."""
        stream = packet.stream
        if isinstance(stream, av.VideoStream):
            if stream is not self._stream:
                self._follow(stream)
            if self.is_copying:
                stamp = None if packet.pts is None else packet.pts * self._tick
                self.add_video(self._annex_b(packet), stamp, arrival, is_key=packet.is_keyframe)
        elif self.is_copying and self._has_key and (codec := stream.codec_context):
            stamp = None if packet.pts is None else packet.pts * float(stream.time_base or 0)
            sound = SoundFormat(codec.name, codec.sample_rate, codec.layout.name, codec.extradata)
            self.ring.add(Packet(sound, bytes(packet), arrival, stamp))
            self.has_sound = True

    def begin(self, codec: str, extradata: bytes = b"") -> None:
        """A new stream follows. It is taken from its first key frame on."""
        self._codec, self._has_key, self._sets = codec, False, {}
        self._read_parameter_sets(extradata)

    def add_video(self, data: bytes, stamp: float | None, arrival: float, *, is_key: bool) -> None:
        # Parameter sets may come with each key frame, only once, or in a packet of their own.
        if not self._read_parameter_sets(data):
            return
        is_first = not self._has_key
        if is_key := is_key and len(self._sets) == len(COPIED_CODECS[self._codec].parameter_sets):
            sets = tuple(unit for kind in sorted(self._sets) for unit in self._sets[kind])
            if is_first and arrival - self.ring.last_arrival > SILENT_SECONDS:
                self.ring.clear()
            self._format, self._has_key = VideoFormat(self._codec, sets), True
        if self._has_key:
            self.ring.add(Packet(self._format, data, arrival, stamp, is_key, is_first))

    def _follow(self, stream: av.VideoStream) -> None:
        codec, extradata = stream.codec_context.name, stream.codec_context.extradata or b""
        self._stream, self.is_copying, self._to_annex_b = stream, codec in COPIED_CODECS, None
        self._tick = float(stream.time_base or 0)
        if self.is_copying:
            # MP4, Matroska and FLV give lengths in place of start codes.
            has_lengths = extradata.startswith(b"\1")
            self.begin(codec, b"" if has_lengths else extradata)
            if has_lengths:
                self._to_annex_b = BitStreamFilterContext(f"{codec}_mp4toannexb", stream)

    def _annex_b(self, packet: "av.Packet[Any]") -> bytes:
        if self._to_annex_b is None:
            return bytes(packet)
        # A filter empties the packet that it is given.
        copy = padded_packet(bytes(packet))
        if packet.has_sidedata("new_extradata"):
            copy.set_sidedata(packet.get_sidedata("new_extradata"))
        try:
            return b"".join(map(bytes, self._to_annex_b.filter(copy)))
        except av.FFmpegError:
            return b""

    def _read_parameter_sets(self, data: bytes) -> bool:
        """Says whether a picture follows them."""
        syntax, found, has_picture = COPIED_CODECS[self._codec], dict[int, list[bytes]](), False
        for start in _unit_starts(data):
            kind = data[start] >> syntax.shift & syntax.mask
            if has_picture := kind in syntax.slices:
                break
            if kind in syntax.parameter_sets:
                end = _START_CODE.search(data, start)
                unit = data[start : end.start() if end else None].rstrip(b"\0")
                if unit not in found.setdefault(kind, []):
                    found[kind].append(unit)
        self._sets |= found
        return has_picture


def padded_packet(data: bytes) -> "av.Packet[Any]":
    """FFmpeg reads a little past a packet's end, which a view of `data` would not allow."""
    packet = av.Packet(len(data))
    packet.update(data)
    return packet


def _unit_starts(data: bytes) -> Iterator[int]:
    return (code.end() for code in _START_CODE.finditer(data) if code.end() < len(data))
