"""Tells whether a video file ends before its own structure does.

Timestamps cannot tell: they jump, restart and pause in whole recordings, and a header's duration is often wrong.
"""

import os
from pathlib import Path
from typing import BinaryIO

from sightd.core.errors import SourceError
from sightd.core.files import open_file

_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_TRANSPORT_PACKET_BYTES = (188, 192, 204)


def is_truncated(path: Path, container_format: str) -> bool | None:
    """Returns None if the file does not say. `container_format` is FFmpeg's name."""
    checks = {"mov": _mp4, "matroska": _matroska, "avi": _avi, "mpegts": _transport_stream}
    if check := checks.get(container_format.partition(",")[0]):
        with open_file(path, SourceError) as file:
            return check(file, os.fstat(file.fileno()).st_size)
    return None


def _mp4(file: BinaryIO, size: int) -> bool | None:
    """Only the boxes of media count, since phones append data of their own."""
    place, previous = 0, b""
    while len(header := _read(file, place, 16)) >= 8:
        length, kind = int.from_bytes(header[:4]), header[4:8]
        if length == 1:
            length = int.from_bytes(header[8:])
        # A length of 0 reaches to the end, wherever that is.
        if length < 8:
            return None
        place, previous = place + length, kind
        if place > size:
            return kind in (b"mdat", b"moof", b"moov")
    return previous == b"moof"


def _avi(file: BinaryIO, size: int) -> bool | None:
    place = 0
    while (header := _read(file, place, 8)).startswith(b"RIFF"):
        length = int.from_bytes(header[4:], "little")
        # A writer that cannot seek leaves one of these.
        if length in (0, 0xFFFFFFFF):
            return None
        if place + 8 + length > size:
            return True
        place += 8 + length + length % 2
    return False


def _matroska(file: BinaryIO, size: int) -> bool | None:
    """A live recording's segment and clusters have no length, and then the elements within them are followed."""
    place = 0
    while header := _read(file, place, 12):
        name_bytes = _number_bytes(header[0])
        if name_bytes > 4 or len(header) <= name_bytes or (length_bytes := _number_bytes(header[name_bytes])) > 8:
            return None
        unknown = (1 << 7 * length_bytes) - 1
        length = int.from_bytes(header[name_bytes : name_bytes + length_bytes]) & unknown
        place += name_bytes + length_bytes + (0 if length == unknown else length)
        if length != unknown and header.startswith(_MATROSKA_SEGMENT):
            break
    return place > size


def _transport_stream(file: BinaryIO, size: int) -> bool | None:
    """A recording may start within a packet, so this looks for the mark at the start of the last two."""
    tail = _read(file, max(0, size - 1024), 1024)
    # A recorder that reserves a file's room beforehand leaves zeros after the last packet.
    if not any(tail[-188:]):
        return None
    # The 192-byte form has four bytes of time before each packet's mark.
    for length, last in zip(_TRANSPORT_PACKET_BYTES, (188, 188, 204), strict=True):
        if len(tail) >= length + last and tail[-last] == tail[-last - length] == 0x47:
            return None
    return True


def _number_bytes(first: int) -> int:
    """The leading zeros of a Matroska number's first byte give its length."""
    return 9 - first.bit_length()


def _read(file: BinaryIO, place: int, count: int) -> bytes:
    file.seek(place)
    return file.read(count)
