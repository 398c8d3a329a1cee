"""Frames cross between processes in anonymous shared files, which vanish with their last user."""

import ctypes
import mmap
import os

import numpy as np

from sightd.core.records import SPARE_BYTES, Frame, FrameFormat

_MFD_CLOEXEC = 1


def create_slot() -> int:
    # Through libc, since Pythons built for old systems, such as conda's, lack os.memfd_create.
    slot: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"sightd-frame", _MFD_CLOEXEC)
    if slot < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return slot


class SlotMaps:
    """One process's view of the slots. A slot grows with its frames and never shrinks."""

    def __init__(self) -> None:
        self._maps: dict[int, mmap.mmap] = {}

    def write(self, slot: int, frame: Frame) -> None:
        for stored, plane in zip(self.frame(slot, frame.format).planes, frame.planes, strict=True):
            stored[...] = plane

    def frame(self, slot: int, layout: FrameFormat) -> Frame:
        length = sum(rows * columns for rows, columns in layout.plane_shapes) + SPARE_BYTES
        if slot not in self._maps or len(self._maps[slot]) < length:
            if os.fstat(slot).st_size < length:
                os.ftruncate(slot, length)
            self._maps[slot] = mmap.mmap(slot, length)
        planes, offset = [], 0
        for rows, columns in layout.plane_shapes:
            planes.append(np.frombuffer(self._maps[slot], np.uint8, rows * columns, offset).reshape(rows, columns))
            offset += rows * columns
        return Frame(layout, tuple(planes))
