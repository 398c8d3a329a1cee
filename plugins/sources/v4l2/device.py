"""The V4L2 calls for streaming from mapped buffers, in the single-plane and the multi-plane interface."""

import contextlib
import ctypes
import errno
import fcntl
import itertools
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import videodev2 as v4l2

from sightd.core.errors import SourceError
from sightd.core.records import Bytes, Matrix, Size

_BUFFERS = 4


class Plane(ctypes.Structure):
    """`struct v4l2_plane`. videodev2's own is four bytes short on 64-bit systems."""

    class _Address(ctypes.Union):
        _fields_ = (("mem_offset", ctypes.c_uint32), ("userptr", ctypes.c_ulong))

    _fields_ = (
        ("bytesused", ctypes.c_uint32),
        ("length", ctypes.c_uint32),
        ("m", _Address),
        ("data_offset", ctypes.c_uint32),
        ("reserved", ctypes.c_uint32 * 11),
    )


@dataclass(frozen=True)
class AppliedFormat:
    code: str
    width: int
    height: int
    stride: int
    matrix: Matrix
    full_range: bool


class Device:
    """An open V4L2 device. Every method raises `OSError` as the driver reports it."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_NOCTTY)
            stack.callback(os.close, self._descriptor)
            found = self._call(v4l2.VIDIOC_QUERYCAP, v4l2.v4l2_capability())
            capabilities = found.device_caps if found.capabilities & v4l2.V4L2_CAP_DEVICE_CAPS else found.capabilities
            if not capabilities & (v4l2.V4L2_CAP_VIDEO_CAPTURE | v4l2.V4L2_CAP_VIDEO_CAPTURE_MPLANE):
                raise SourceError(f"{self._path} gives no video; a camera's second node holds only metadata")
            self.driver, self.card = _text(found.driver), _text(found.card)
            self._planar = not capabilities & v4l2.V4L2_CAP_VIDEO_CAPTURE
            self._type = v4l2.V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE if self._planar else v4l2.V4L2_BUF_TYPE_VIDEO_CAPTURE
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def formats(self) -> list[str]:
        codes = []
        try:
            for index in itertools.count():
                entry = self._call(v4l2.VIDIOC_ENUM_FMT, v4l2.v4l2_fmtdesc(index=index, type=self._type))
                codes.append(_code_text(entry.pixelformat))
        except OSError as cause:
            if cause.errno != errno.EINVAL:
                raise
        return codes

    def set_format(self, code: str, size: Size | None) -> AppliedFormat:
        """The driver may change anything that was asked for, so use what comes back."""
        request = v4l2.v4l2_format(type=self._type)
        if size is None:
            current = self._pixel_format(self._call(v4l2.VIDIOC_G_FMT, v4l2.v4l2_format(type=self._type)))
            size = current.width, current.height
        pixels = self._pixel_format(request)
        pixels.width, pixels.height = size
        pixels.pixelformat = int.from_bytes(code.encode(), "little")
        self._call(v4l2.VIDIOC_S_FMT, request)

        # Tags left at their defaults follow from the colour space.
        space, encoding, quantization = pixels.colorspace, pixels.ycbcr_enc, pixels.quantization
        matrix: Matrix = "bt601"
        if (encoding == v4l2.V4L2_YCBCR_ENC_709) if encoding else (space == v4l2.V4L2_COLORSPACE_REC709):
            matrix = "bt709"
        elif (encoding == v4l2.V4L2_YCBCR_ENC_BT2020) if encoding else (space == v4l2.V4L2_COLORSPACE_BT2020):
            matrix = "bt2020"
        full = (
            (quantization == v4l2.V4L2_QUANTIZATION_FULL_RANGE) if quantization else space == v4l2.V4L2_COLORSPACE_JPEG
        )
        stride = pixels.plane_fmt[0].bytesperline if self._planar else pixels.bytesperline
        return AppliedFormat(_code_text(pixels.pixelformat), pixels.width, pixels.height, stride, matrix, full)

    def stream(self) -> Iterator[Bytes | None]:
        """Yields each frame's bytes, valid until the next is asked for, or None for a damaged frame."""
        wanted = v4l2.v4l2_requestbuffers(count=_BUFFERS, type=self._type, memory=v4l2.V4L2_MEMORY_MMAP)
        memory = []
        for index in range(self._call(v4l2.VIDIOC_REQBUFS, wanted).count):
            buffer, plane = self._buffer_call(v4l2.VIDIOC_QUERYBUF, index)
            length, offset = (plane.length, plane.m.mem_offset) if self._planar else (buffer.length, buffer.m.offset)
            mapping = mmap.mmap(self._descriptor, length, prot=mmap.PROT_READ, offset=offset)
            memory.append(np.frombuffer(mapping, np.uint8))
            self._buffer_call(v4l2.VIDIOC_QBUF, index)
        self._call(v4l2.VIDIOC_STREAMON, ctypes.c_int(self._type))
        while True:
            buffer, plane = self._buffer_call(v4l2.VIDIOC_DQBUF)
            start, end = (plane.data_offset, plane.bytesused) if self._planar else (0, buffer.bytesused)
            is_whole = end > start and not buffer.flags & v4l2.V4L2_BUF_FLAG_ERROR
            yield memory[buffer.index][start:end] if is_whole else None
            self._buffer_call(v4l2.VIDIOC_QBUF, buffer.index)

    def _pixel_format(self, whole: Any) -> Any:
        return whole.fmt.pix_mp if self._planar else whole.fmt.pix

    def _buffer_call(self, request: int, index: int = 0) -> tuple[Any, Plane]:
        buffer, plane = v4l2.v4l2_buffer(index=index, type=self._type, memory=v4l2.V4L2_MEMORY_MMAP), Plane()
        if self._planar:
            buffer.m.planes = ctypes.cast(ctypes.pointer(plane), ctypes.POINTER(v4l2.v4l2_plane))
            buffer.length = 1
        return self._call(request, buffer), plane

    def _call(self, request: int, argument: Any) -> Any:
        fcntl.ioctl(self._descriptor, request & 0xFFFFFFFF, argument)
        return argument


def _text(field: Any) -> str:
    return bytes(field).partition(b"\0")[0].decode(errors="replace")


def _code_text(code: int) -> str:
    return code.to_bytes(4, "little").decode("ascii", "replace")
