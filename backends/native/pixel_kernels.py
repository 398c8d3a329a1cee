"""The loops of `dewarp`, `equalize` and optical flow in C."""

import functools
from typing import Any

import numpy as np

from sightd.backends.native.library import load_kernels
from sightd.core.errors import BackendError
from sightd.core.records import Bytes, Floats
from sightd.imaging.pixel_kernels import MESH_CELL, Mesh, NumpyPixelKernels, PixelKernels


@functools.cache
def fastest_pixel_kernels() -> PixelKernels:
    try:
        return NativePixelKernels()
    except BackendError:
        # The choice of the detector's backend has already said why.
        return NumpyPixelKernels()


class NativePixelKernels:
    def __init__(self) -> None:
        kernels = load_kernels()
        self._ffi, self._lib = kernels.ffi, kernels.lib

    def remap(self, source: Bytes, mesh: Mesh, fill: int, target: Bytes) -> None:
        assert all((nodes - 1) * MESH_CELL >= side for nodes, side in zip(mesh.shape, target.shape, strict=False))
        nodes = self._ffi.from_buffer("int32_t[]", np.ascontiguousarray(mesh, np.int32))
        self._lib.sightd_remap(self._channel(source), nodes, mesh.shape[1], fill, self._channel(target))

    def look_up(self, source: Bytes, table: Bytes, target: Bytes) -> None:
        assert (source.shape, table.shape) == (target.shape, (256,))
        entries = self._ffi.from_buffer("uint8_t[]", np.ascontiguousarray(table, np.uint8))
        self._lib.sightd_look_up(self._channel(source), entries, self._channel(target))

    def refine_flow(self, before: Bytes, after: Bytes, points: Floats, shifts: Floats) -> Floats:
        assert points.shape == shifts.shape == (len(points), 2)
        places, refined = np.ascontiguousarray(points, np.float32), np.array(shifts, np.float32, order="C")
        rows = (self._ffi.from_buffer("float[]", array) for array in (places, refined))
        self._lib.sightd_refine_flow(self._channel(before), self._channel(after), *rows, len(points))
        return refined

    def _channel(self, pixels: Bytes) -> Any:
        first = self._ffi.cast("uint8_t *", pixels.ctypes.data)
        return self._ffi.new("struct channel *", (first, *pixels.strides, *pixels.shape))
