"""Reads rows straight from an SQLite file's pages (sqlite.org/fileformat2.html).

SQLite reaches a page only from its parent, so one bad page can hide every row. This needs no header, schema or parent.
"""

import contextlib
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

_INTERIOR_INDEX, _LEAF_INDEX, _LEAF_TABLE = 2, 10, 13
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_REAL, _FIRST_TEXT = 7, 13
_MAX_ROW_BYTES = 1 << 20
_LOG_HEADER, _FRAME_HEADER = 32, 24

Values = list[str | int | float | None]
Shape = Callable[[str], bool]
"""Takes a letter for each column: `t` for text, `n` for a number and `-` for NULL."""


class RawFile:
    def __init__(self, file: BinaryIO, log: BinaryIO | None, page_size: int) -> None:
        self._file, self._log, self._page_size = file, log, page_size
        self.page_count = -(-os.fstat(file.fileno()).st_size // page_size)
        self._logged: dict[int, int] = {}
        if log:
            self._index_log(log)

    def rows(self, pages: Iterable[int], wanted: Shape) -> Iterator[tuple[int | None, str, Values]]:
        """Each row's id if it has one, its shape and its values. What cannot be decoded is left out."""
        for number in pages:
            page = self._page(number)
            if page[0] not in (_INTERIOR_INDEX, _LEAF_INDEX, _LEAF_TABLE):
                continue
            # A table without row ids is stored as an index, and has rows in its interior pages too.
            header, child = (12, 4) if page[0] == _INTERIOR_INDEX else (8, 0)
            count = min(int.from_bytes(page[3:5]), (len(page) - header) // 2)
            for offset in struct.unpack_from(f">{count}H", page, header):
                with contextlib.suppress(IndexError, ValueError, KeyError, struct.error):
                    row_id, payload = self._cell(page, offset + child)
                    if record := _decode(payload, wanted):
                        yield row_id, *record

    def _cell(self, page: bytes, at: int) -> tuple[int | None, bytes]:
        size, at = _varint(page, at)
        row_id, at = _varint(page, at) if page[0] == _LEAF_TABLE else (None, at)
        room = len(page)
        most = room - 35 if page[0] == _LEAF_TABLE else (room - 12) * 64 // 255 - 23
        if size <= most:
            return row_id, page[at : at + size]
        if size > _MAX_ROW_BYTES:
            raise ValueError
        least = (room - 12) * 32 // 255 - 23
        local = local if (local := least + (size - least) % (room - 4)) <= most else least
        payload, following = page[at : at + local], int.from_bytes(page[at + local : at + local + 4])
        while len(payload) < size and 0 < following <= self.page_count:
            overflow = self._page(following)
            payload, following = payload + overflow[4:], int.from_bytes(overflow[:4])
        return row_id, payload[:size]

    def _page(self, number: int) -> bytes:
        """One that the card cannot read is empty."""
        file, at = self._file, (number - 1) * self._page_size
        if self._log and number in self._logged:
            file, at = self._log, self._logged[number]
        try:
            return os.pread(file.fileno(), self._page_size, at).ljust(self._page_size, b"\0")
        except OSError:
            return bytes(self._page_size)

    def _index_log(self, log: BinaryIO) -> None:
        """The write-ahead log has the newer pages. A frame with another salt is left from before a checkpoint."""
        header, pending = os.pread(log.fileno(), _LOG_HEADER, 0), {}
        if int.from_bytes(header[8:12]) != self._page_size:
            return
        frame_size = _FRAME_HEADER + self._page_size
        for at in range(_LOG_HEADER, os.fstat(log.fileno()).st_size - frame_size + 1, frame_size):
            number, pages_at_commit, salt = struct.unpack(">II8s", os.pread(log.fileno(), 16, at))
            if salt == header[16:24]:
                pending[number] = at + _FRAME_HEADER
                if pages_at_commit:
                    self._logged |= pending
                    self.page_count, pending = min(pages_at_commit, self.page_count + len(self._logged)), {}


@contextlib.contextmanager
def open_raw(path: Path, page_sizes: Iterable[int], wanted: Shape) -> Iterator[RawFile]:
    """The page size is the one that gives the most rows from the file's two ends."""

    def sampled_rows(size: int) -> int:
        raw, pages = RawFile(file, log, size), (1 << 19) // size
        ends = {*range(1, pages + 1), *range(raw.page_count - pages + 1, raw.page_count + 1)}
        return sum(1 for _ in raw.rows((page for page in ends if 0 < page <= raw.page_count), wanted))

    log_path = Path(f"{path}-wal")
    with path.open("rb") as file, log_path.open("rb") if log_path.exists() else contextlib.nullcontext() as log:
        yield RawFile(file, log, max(page_sizes, key=sampled_rows))


def _decode(record: bytes, wanted: Shape) -> tuple[str, Values] | None:
    start, at = _varint(record, 0)
    types = []
    while at < start:
        serial, at = _varint(record, at)
        types.append(serial)
    if not wanted(shape := "".join(["t" if serial >= _FIRST_TEXT else "n" if serial else "-" for serial in types])):
        return None
    values: Values = []
    for serial in types:
        if serial in _CONSTANTS:
            values.append(_CONSTANTS[serial])
            continue
        size = (
            (serial - _FIRST_TEXT) // 2 if serial >= _FIRST_TEXT else 8 if serial == _REAL else _INTEGER_SIZES[serial]
        )
        data, at = record[at : at + size], at + size
        if serial >= _FIRST_TEXT:
            values.append(data.decode())
        else:
            values.append(struct.unpack(">d", data)[0] if serial == _REAL else int.from_bytes(data, signed=True))
    return (shape, values) if at == len(record) else None


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A history has no number that needs the ninth byte."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise ValueError
