"""The picture in one of Frigate's input tensors, whose header names neither its layout nor its scale."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sightd.core.errors import SourceError
from sightd.core.records import Bytes, Frame, FrameFormat

PixelFormat = Literal["rgb", "bgr", "yuv"]

MAX_PIXELS = 2048 * 2048

_LAYOUTS = ("nhwc", "nchw", "hwnc", "hwcn")
_TYPES = ("uint8", "float32")
_BAND_ROWS = 64


def view_tensor(header: Mapping[str, Any], data: memoryview) -> NDArray[Any]:
    """As rows, columns and channels, with no copy."""
    shape, dtype = header.get("shape"), header.get("dtype")
    if not (isinstance(shape, list) and len(shape) == 4 and all(type(n) is int and 0 < n < 1e9 for n in shape)):
        raise SourceError('the header\'s "shape" is not four positive whole numbers')
    if dtype not in _TYPES:
        raise SourceError(f'the header\'s "dtype" is not {" or ".join(_TYPES)}')
    layout = next((axes for axes in _LAYOUTS if shape[axes.index("n")] == 1 and shape[axes.index("c")] == 3), None)
    if layout is None:
        raise SourceError(f"the shape {shape} is not one picture of three channels")
    height, width = (shape[layout.index(axis)] for axis in "hw")
    if width * height > MAX_PIXELS:
        raise SourceError(f"the picture is {width}x{height}; the limit is {MAX_PIXELS:,} pixels")
    if len(data) != (expected := 3 * width * height * np.dtype(dtype).itemsize):
        raise SourceError(f"the shape {shape} in {dtype} takes {expected:,} bytes, but {len(data):,} came")
    return np.asarray(np.frombuffer(data, dtype).reshape(shape).transpose([layout.index(axis) for axis in "nhwc"])[0])


def needs_conversion(tensor: NDArray[Any], pixels: PixelFormat) -> bool:
    return tensor.dtype != np.uint8 or not tensor.flags.c_contiguous or pixels == "yuv"


def frame_of(tensor: NDArray[Any], pixels: PixelFormat) -> Frame:
    height, width, _ = tensor.shape
    values = tensor if tensor.dtype == np.uint8 else _as_bytes(tensor)
    if pixels == "yuv":
        planes = tuple(np.ascontiguousarray(values[:, :, channel]) for channel in range(3))
        return Frame(FrameFormat("yuv444p", width, height, full_range=False), planes)
    if not values.flags.c_contiguous:
        # Several times faster than one copy of the transposed array.
        values = np.stack([values[:, :, channel] for channel in range(3)], axis=-1)
    return Frame(FrameFormat(f"{pixels}24", width, height), (values.reshape(height, 3 * width),))


def _as_bytes(tensor: NDArray[Any]) -> Bytes:
    """Values that all lie within 0 to 1 are taken to have that scale: out of 255, they would be a black picture."""
    lowest, highest = float(tensor.min()), float(tensor.max())
    if not 0 <= lowest <= highest <= 255:
        raise SourceError(f"the values run from {lowest:g} to {highest:g}; expected 0 to 1, or 0 to 255")
    scale, values = np.float32(255 if highest <= 1 else 1), np.empty(tensor.shape, np.uint8)
    # In bands, so that no second tensor of floats is made.
    for top in range(0, len(tensor), _BAND_ROWS):
        values[top : top + _BAND_ROWS] = np.rint(tensor[top : top + _BAND_ROWS] * scale)
    return values
