"""Spares the decoder the frames that are not due, and that no other frame refers to."""

import re
from collections.abc import Callable

import av

# By then the decoder has learnt how frames are reordered, and every temporal layer has shown itself.
_FIRST_PACKETS = 64
# The header of an H.265 unit that holds a picture. Its last three bits are the temporal layer, counted from 1.
_H265_PICTURE = re.compile(rb"\x00\x00\x01[\x00-\x3f](.)", re.DOTALL)


class FrameSkipper:
    def __init__(self, decoder: av.VideoCodecContext, is_due: Callable[[], bool]) -> None:
        self._decoder, self._is_due = decoder, is_due
        self._packets = self._top_layer = 0

    def prepare(self, packet: "av.Packet[av.VideoStream]", *, is_sound: bool) -> bool:
        """Call it before each packet is decoded. Returns whether the decoder may leave this one out."""
        self._packets += 1
        name = self._decoder.name
        is_safe = name == "h264" or (name == "hevc" and self._is_in_top_layer(packet))
        may_skip = is_safe and is_sound and packet.size > 0 and self._packets > _FIRST_PACKETS and not self._is_due()
        self._decoder.skip_frame = "NONREF" if may_skip else "DEFAULT"
        return may_skip

    def _is_in_top_layer(self, packet: "av.Packet[av.VideoStream]") -> bool:
        """FFmpeg skips a picture that its own layer does not refer to, although a higher layer may."""
        data = bytes(packet)
        # Units that are framed by their lengths, as in FLV, are not searched.
        header = _H265_PICTURE.search(data) if data.startswith((b"\0\0\1", b"\0\0\0\1")) else None
        layer = header[1][0] & 7 if header else 0
        self._top_layer = max(self._top_layer, layer)
        return 0 < layer == self._top_layer
