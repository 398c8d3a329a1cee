"""A frame's channels as upright views, for reading a few pixels without FFmpeg and without converting the rest."""

from sightd.core.records import Bytes, Frame
from sightd.imaging.frames import set_upright

# For each of Y, U, V or R, G, B: its plane, its first byte in a row, and the bytes from one value to the next.
_PLANAR = ((0, 0, 1), (1, 0, 1), (2, 0, 1))
_CHANNEL_LAYOUTS = {
    "gray": ((0, 0, 1),),
    "rgb24": ((0, 0, 3), (0, 1, 3), (0, 2, 3)),
    "bgr24": ((0, 2, 3), (0, 1, 3), (0, 0, 3)),
    "rgb0": ((0, 0, 4), (0, 1, 4), (0, 2, 4)),
    "bgr0": ((0, 2, 4), (0, 1, 4), (0, 0, 4)),
    "yuyv422": ((0, 0, 2), (0, 1, 4), (0, 3, 4)),
    "uyvy422": ((0, 1, 2), (0, 0, 4), (0, 2, 4)),
    "nv12": ((0, 0, 1), (1, 0, 2), (1, 1, 2)),
    "yuv420p": _PLANAR,
    "yuv422p": _PLANAR,
    "yuv444p": _PLANAR,
}


def channels_of(frame: Frame) -> tuple[Bytes, ...]:
    """Returns Y, U and V if `is_yuv`, else R, G and B, or grey. Each spans the picture; U and V may be coarser."""
    layout = frame.format
    stored = (
        frame.planes[plane][:, first::step][:, : layout.width] for plane, first, step in _CHANNEL_LAYOUTS[layout.pixels]
    )
    return tuple(set_upright(channel, layout.quarter_turns, mirrored=layout.mirrored) for channel in stored)
