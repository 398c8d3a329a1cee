"""Makes frames from arrays, from drivers' buffers and from FFmpeg's frames, without copying."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sightd.core import limits
from sightd.core.errors import SourceError
from sightd.core.records import PIXEL_FORMATS, SPARE_BYTES, Bytes, Frame, FrameFormat, Matrix

if TYPE_CHECKING:
    import av

# These are FFmpeg's AVColorSpace and AVColorRange. An untagged frame is BT.601 with limited range.
MATRIX_TAGS: dict[Matrix, int] = {"bt709": 1, "bt601": 5, "bt2020": 9}
LIMITED_RANGE_TAG, FULL_RANGE_TAG = 1, 2
_SAME_BYTES = {
    "yuvj420p": "yuv420p",
    "yuvj422p": "yuv422p",
    "yuvj444p": "yuv444p",
    "rgba": "rgb0",
    "bgra": "bgr0",
}


def check_picture_size(width: int, height: int) -> None:
    if width * height > limits.MAX_PICTURE_PIXELS or max(width, height) > limits.MAX_PICTURE_SIDE:
        raise SourceError(
            f"the picture is {width}x{height}; the limits are {limits.MAX_PICTURE_PIXELS:,} pixels "
            f"and {limits.MAX_PICTURE_SIDE:,} a side, so scale it down"
        )
    if not width or not height:
        raise SourceError(f"the picture is empty ({width}x{height})")


def is_yuv(pixels: str) -> bool:
    return pixels.startswith(("yu", "uy", "nv"))


def set_upright(picture: Bytes, quarter_turns: int, *, mirrored: bool) -> Bytes:
    """Returns a view that is mirrored first and then turned anticlockwise."""
    return np.rot90(picture[:, ::-1] if mirrored else picture, quarter_turns)


def frame_from_rgb(rgb: Bytes) -> Frame:
    height, width, _ = rgb.shape
    check_picture_size(width, height)
    return Frame(FrameFormat("rgb24", width, height), (rgb.reshape(height, width * 3),))


def empty_frame(layout: FrameFormat) -> Frame:
    """Its planes have room after them, so that the scaler reads them in place."""
    buffers = ((np.zeros(rows * used + SPARE_BYTES, np.uint8), rows, used) for rows, used in layout.plane_shapes)
    return Frame(layout, tuple(buffer[: rows * used].reshape(rows, used) for buffer, rows, used in buffers))


def frame_from_buffer(layout: FrameFormat, data: Bytes, stride: int) -> Frame:
    """Wraps consecutive planes in `data`. `stride` is the first plane's, and the others' are in proportion."""
    check_picture_size(layout.width, layout.height)
    planes = []
    first = PIXEL_FORMATS[layout.pixels][0]
    for plane, (rows, used) in zip(PIXEL_FORMATS[layout.pixels], layout.plane_shapes, strict=True):
        pitch = stride * plane.bytes_per_group * first.pixels_across // (plane.pixels_across * first.bytes_per_group)
        if pitch < used or len(data) < rows * pitch:
            raise SourceError(f"a buffer is too short for {layout.width}x{layout.height} {layout.pixels}")
        planes.append(data[: rows * pitch].reshape(rows, pitch)[:, :used])
        data = data[rows * pitch :]
    return Frame(layout, tuple(planes))


def frame_from_av(decoded: av.VideoFrame, pixel_aspect: float = 1.0) -> Frame:
    """Size and format are read from each frame, since a stream may change them at any time."""
    check_picture_size(decoded.width, decoded.height)
    quarter_turns, mirrored = _orientation(decoded)
    name = decoded.format.name
    pixels = _SAME_BYTES.get(name, name)
    if pixels not in PIXEL_FORMATS:
        decoded = decoded.reformat(format="rgb24", threads=1)
        pixels = "rgb24"
    matrix = next((matrix for matrix, tag in MATRIX_TAGS.items() if tag == decoded.colorspace), None)
    full_range = decoded.color_range == FULL_RANGE_TAG if decoded.color_range else name.startswith(("yuvj", "gray"))
    layout = FrameFormat(
        pixels, decoded.width, decoded.height, matrix or "bt601", full_range, quarter_turns, mirrored, pixel_aspect
    )
    return Frame(layout, plane_views(decoded, layout))


def plane_views(frame: av.VideoFrame, layout: FrameFormat) -> tuple[Bytes, ...]:
    if any(plane.line_size < 0 for plane in frame.planes):
        # The frame is stored bottom-up, as in some AVI files. Those hold packed pixels, which PyAV can set upright.
        return (np.asarray(frame.to_ndarray(), np.uint8).reshape(layout.plane_shapes[0]),)
    return tuple(
        np.ndarray(shape, np.uint8, memoryview(plane), strides=(plane.line_size, 1))
        for plane, shape in zip(frame.planes, layout.plane_shapes, strict=True)
    )


def _orientation(decoded: av.VideoFrame) -> tuple[int, bool]:
    from av.sidedata.sidedata import SideDataContainer

    # frame.side_data would tie the frame into a cycle that only the garbage collector frees.
    tag = SideDataContainer(decoded).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if tag is None:
        return 0, False
    # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = map(int, np.frombuffer(bytes(tag), np.int32)[:5])
    mirrored = a * d - b * c < 0
    if abs(d) >= abs(c):
        return (0 if d > 0 else 2), mirrored
    return (1 if c > 0 else 3), mirrored
