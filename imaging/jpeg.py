"""Frames as JPEG pictures, without FFmpeg. Only `copy_frame` is quick enough for an event loop."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from sightd.core.records import PIXEL_FORMATS, Box, Bytes, Frame, FrameFormat, Matrix
from sightd.imaging.channels import channels_of
from sightd.imaging.frames import is_yuv

# The shares of red and of blue in brightness.
_WEIGHTS: dict[Matrix, tuple[float, float]] = {
    "bt601": (0.299, 0.114),
    "bt709": (0.2126, 0.0722),
    "bt2020": (0.2627, 0.0593),
}
# A copy stays this much larger than the picture, so that the filter can smooth what dropping pixels leaves.
_MARGIN = 1.5
_QUALITY = 85
_BOX_COLOUR = (90, 255, 90)


def copy_frame(frame: Frame, side: int) -> Frame:
    """A frame of its own that is good for a picture whose longest side is `side`. A huge one is thinned."""
    layout = frame.format
    step = int(max(layout.width, layout.height) / (side * _MARGIN))
    if step < 2:
        return Frame(layout, tuple(plane.copy() for plane in frame.planes))
    # As they are stored, since a turned view is slow to read.
    stored = channels_of(Frame(replace(layout, quarter_turns=0, mirrored=False), frame.planes))
    channels = [channel[::step, ::step] for channel in stored]
    height, width = channels[0].shape
    if is_yuv(layout.pixels):
        pixels = {(1, 1): "yuv444p", (2, 1): "yuv422p", (2, 2): "yuv420p"}[_colour_cell(layout)]
        return Frame(replace(layout, pixels=pixels, width=width, height=height), tuple(it.copy() for it in channels))
    packed = np.stack(channels, axis=2).reshape(height, -1)
    return Frame(
        replace(layout, pixels="rgb24" if len(channels) == 3 else "gray", width=width, height=height), (packed,)
    )


def to_image(frame: Frame, side: int) -> Image.Image:
    """Upright RGB whose longest side is at most `side`. A smaller frame is not enlarged."""
    layout = frame.format
    scale = min(1.0, side / max(layout.width, layout.height))
    size = max(1, round(layout.width * scale)), max(1, round(layout.height * scale))
    across, down = _colour_cell(layout)
    first, *others = channels_of(Frame(replace(layout, quarter_turns=0, mirrored=False), frame.planes))
    bands = [_resized(first, size, layout.width, layout.height)]
    bands += [_resized(it, size, layout.width / across, layout.height / down) for it in others]
    image = Image.merge("RGB", bands if others else bands * 3)
    if is_yuv(layout.pixels):
        image = image.convert("RGB", _to_rgb(layout))
    elif not others and not layout.full_range:
        image = image.point([min(255, max(0, round((level - 16) * 255 / 219))) for level in range(256)] * 3)
    if layout.mirrored:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return image.rotate(90 * layout.quarter_turns, expand=True) if layout.quarter_turns % 4 else image


def draw_box(image: Image.Image, box: Box) -> Image.Image:
    """A copy with a box, given in fractions of the picture. The line lies outside it, and so hides nothing."""
    line = max(2, min(image.size) // 300)
    edges = (edge * side + out for edge, side, out in zip(box, image.size * 2, (-line, -line, line, line), strict=True))
    inside = [min(max(0, round(edge)), side - 1) for edge, side in zip(edges, image.size * 2, strict=True)]
    drawn = image.copy()
    ImageDraw.Draw(drawn).rectangle(inside, outline=_BOX_COLOUR, width=line)
    return drawn


def to_jpeg(image: Image.Image, comment: bytes = b"") -> bytes:
    data = io.BytesIO()
    image.save(data, "JPEG", quality=_QUALITY, comment=comment)
    return data.getvalue()


def _colour_cell(layout: FrameFormat) -> tuple[int, int]:
    """How many pixels across and down share a colour."""
    plane = PIXEL_FORMATS[layout.pixels][-1]
    return plane.pixels_across, plane.pixels_down


def _resized(channel: Bytes, size: tuple[int, int], width: float, height: float) -> Image.Image:
    """At an odd size, only half of a colour plane's last column and row lies within the picture."""
    image = Image.fromarray(np.ascontiguousarray(channel))
    return image.resize(size, Image.Resampling.BILINEAR, box=(0, 0, width, height))


def _to_rgb(layout: FrameFormat) -> tuple[float, ...]:
    """Three rows of the factors of Y, U and V, each followed by its offset."""
    red, blue = _WEIGHTS[layout.matrix]
    black, gain, colour_gain = (0, 1.0, 1.0) if layout.full_range else (16, 255 / 219, 255 / 224)
    v_to_red, u_to_blue, green = 2 * (1 - red) * colour_gain, 2 * (1 - blue) * colour_gain, 1 - red - blue
    rows = ((0.0, v_to_red), (-u_to_blue * blue / green, -v_to_red * red / green), (u_to_blue, 0.0))
    return tuple(factor for u, v in rows for factor in (gain, u, v, -black * gain - 128 * (u + v)))
