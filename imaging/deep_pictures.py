"""Brings pictures of more than 8 bits a channel down to 8, whatever part of their range they use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sightd.core.errors import SourceError
from sightd.core.records import Bytes

# Files rarely say how many of their bits a sensor has filled.
_WHITE_LEVELS = (1, 255, 1023, 4095, 16_383, 65_535)
_MIN_SHARE_OF_RANGE = 1 / 8
_MAX_HIGHLIGHTS = 0.1
# An 8-bit value becomes a 16-bit one by repeating its byte.
_WIDENING = 257


def to_eight_bits(values: NDArray[Any]) -> Bytes:
    """White is the least usual level that holds all values.

    Values that fit none, or fill little of it, as a thermal camera's do, are stretched from the least to the greatest.
    """
    is_16_bit = values.dtype.kind == "u" and values.itemsize == 2
    if is_16_bit and not any((row % _WIDENING).any() for row in values):
        black, white = 0.0, float(_WHITE_LEVELS[-1])
    else:
        black, white = _range_of(
            _without_highlights(values[np.isfinite(values)]) if values.dtype.kind == "f" else values
        )
    result, scale = np.empty(values.shape, np.uint8), 255 / (white - black)
    # Row by row, since floating-point copies of a large picture would take many times its memory.
    for row, target in zip(values, result, strict=True):
        target[...] = np.rint(np.nan_to_num((row.astype(np.float64) - black) * scale).clip(0, 255))
    return result


def _without_highlights(values: NDArray[Any]) -> NDArray[Any]:
    """Where white is 1, lamps and the sky may be far brighter. To make room for them would leave the rest black."""
    outside = np.count_nonzero((values < 0) | (values > 1))
    return values.clip(0, 1, out=values) if outside < _MAX_HIGHLIGHTS * values.size else values


def _range_of(values: NDArray[Any]) -> tuple[float, float]:
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    white = float(next((level for level in _WHITE_LEVELS if high <= level), high))
    is_unusual = low < 0 or high - low < _MIN_SHARE_OF_RANGE * white
    return (low, high) if is_unusual and high > low else (0.0, white)


def decode_deep(data: bytes, codec: str, max_pixels: int) -> Bytes:
    """Decodes to 8-bit RGB or RGBA with FFmpeg, which keeps every bit until then."""
    import av

    decoder = av.CodecContext.create(codec, "r")
    # The JPEG decoder would fill in what is missing. Told to be strict, the TIFF decoder refuses any unknown tag.
    decoder.options = {"max_pixels": str(max_pixels), "err_detect": "0" if codec == "tiff" else "explode"}
    try:
        frames = [*decoder.decode(av.Packet(data)), *decoder.decode(None)]  # type: ignore[attr-defined]
        if not frames:
            raise SourceError("it holds no pixels")
        frame, name = frames[0], frames[0].format.name
        if name.startswith(("rgbf32", "rgbaf32")):
            # A conversion would clip these at 1.
            shape, order = (
                (frame.height, frame.width, len(frame.format.components)),
                "<" if name.endswith("le") else ">",
            )
            strides = frame.planes[0].line_size, 4 * shape[2], 4
            return to_eight_bits(np.ndarray(shape, f"{order}f4", memoryview(frame.planes[0]), strides=strides)[..., :3])
        rgba = frame.to_ndarray(format="rgba64le")
    except av.FFmpegError as cause:
        raise SourceError(f"it is damaged, cut short or too large ({cause.strerror})") from None
    return np.dstack([to_eight_bits(rgba[..., :3]), (rgba[..., 3] >> 8).astype(np.uint8)])
