"""Pictures cross between processes in one anonymous file, which every worker inherits."""

import contextlib
import ctypes
import itertools
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from sightd.core import limits
from sightd.core.errors import SightdError
from sightd.core.records import SPARE_BYTES, Frame, FrameFormat

# Room for the largest picture. The file is sparse, so only the pages that are written take memory.
_SLOT_BYTES = 4 * limits.MAX_PICTURE_PIXELS + mmap.ALLOCATIONGRANULARITY
_MFD_CLOEXEC = 1


@dataclass(frozen=True)
class Slot:
    index: int


def frame_bytes(layout: FrameFormat) -> int:
    return sum(rows * columns for rows, columns in layout.plane_shapes) + SPARE_BYTES


def frame_in(buffer: mmap.mmap | memoryview, layout: FrameFormat) -> Frame:
    """A view of a buffer of at least `frame_bytes` as a frame."""
    planes, offset = [], 0
    for rows, columns in layout.plane_shapes:
        planes.append(np.frombuffer(buffer, np.uint8, rows * columns, offset).reshape(rows, columns))
        offset += rows * columns
    return Frame(layout, tuple(planes))


def copy_planes(source: Frame, target: Frame) -> Frame:
    for stored, plane in zip(target.planes, source.planes, strict=True):
        stored[...] = plane
    return target


class SharedMemory:
    """One process's view of the file. Only the supervisor, which creates it, hands out slots."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._maps: dict[Slot, mmap.mmap] = {}
        self._taken: set[int] = set()

    @classmethod
    def create(cls) -> Self:
        # Through libc, since Pythons built for old systems, such as conda's, lack os.memfd_create.
        descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"sightd-frames", _MFD_CLOEXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return cls(descriptor)

    @contextlib.contextmanager
    def slot(self) -> Iterator[Slot]:
        index = next(index for index in itertools.count() if index not in self._taken)
        if os.fstat(self.descriptor).st_size < (size := (index + 1) * _SLOT_BYTES):
            try:
                os.ftruncate(self.descriptor, size)
            except OSError as cause:
                raise SightdError(f"there is no room in shared memory for pictures: {cause.strerror}") from None
        self._taken.add(index)
        try:
            yield Slot(index)
        finally:
            self._taken.remove(index)

    def map(self, slot: Slot, length: int) -> mmap.mmap:
        if slot not in self._maps or len(self._maps[slot]) < length:
            self._maps[slot] = mmap.mmap(self.descriptor, length, offset=slot.index * _SLOT_BYTES)
        return self._maps[slot]

    def read(self, slot: Slot, layout: FrameFormat) -> Frame:
        return frame_in(self.map(slot, frame_bytes(layout)), layout)

    def write(self, slot: Slot, frame: Frame) -> Slot:
        copy_planes(frame, self.read(slot, frame.format))
        return slot

    def close(self) -> None:
        self._maps.clear()
        os.close(self.descriptor)
