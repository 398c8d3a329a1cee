"""Crops a frame without copying."""

from dataclasses import replace

from sightd.core.records import PIXEL_FORMATS, Frame, FrameFormat, Rectangle


def crop_frame(frame: Frame, wanted: Rectangle) -> tuple[Frame, Rectangle]:
    """Returns the crop, and the upright rectangle that it covers, since colour planes need edges on even pixels."""
    layout = frame.format
    x0, y0, x1, y1 = _stored(wanted, layout)
    left, right = _even_span(x0, x1, layout.width)
    top, bottom = _even_span(y0, y1, layout.height)
    part = replace(layout, width=right - left, height=bottom - top)
    planes = tuple(
        plane[top // down :, left // across * group_bytes :][:rows, :columns]
        for plane, (group_bytes, across, down), (rows, columns) in zip(
            frame.planes, PIXEL_FORMATS[layout.pixels], part.plane_shapes, strict=True
        )
    )
    return Frame(part, planes), _upright((left, top, right, bottom), layout)


def _even_span(start: int, end: int, side: int) -> tuple[int, int]:
    """Moves the span rather than resizing it where possible, so that crops of one size share their scaler."""
    length = min(max(2, end - start), side)
    start = min(max(0, start), side - length) // 2 * 2
    return start, start + length


def _stored(upright: Rectangle, layout: FrameFormat) -> Rectangle:
    (x0, y0, x1, y1), (width, height) = map(round, upright), layout.upright_size
    for _ in range(layout.quarter_turns % 4):
        x0, y0, x1, y1, width, height = height - y1, x0, height - y0, x1, height, width
    return (width - x1, y0, width - x0, y1) if layout.mirrored else (x0, y0, x1, y1)


def _upright(stored: Rectangle, layout: FrameFormat) -> Rectangle:
    (x0, y0, x1, y1), width, height = stored, layout.width, layout.height
    if layout.mirrored:
        x0, x1 = width - x1, width - x0
    for _ in range(layout.quarter_turns % 4):
        x0, y0, x1, y1, width, height = y0, width - x1, y1, width - x0, height, width
    return x0, y0, x1, y1
