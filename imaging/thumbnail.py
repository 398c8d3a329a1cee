"""Reduces a frame to a few thousand cells.

It samples a grid of pixels, so the frame's size does not affect the cost.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Bytes, Frame
from sightd.imaging.channels import channels_of
from sightd.imaging.frames import is_yuv

Shorts = NDArray[np.int16]

MAX_CELLS = 128 * 72
THUMBNAIL_GAIN = 4


def thumbnail(frame: Frame) -> Shorts:
    """Returns upright planes of grey and, if there is colour, two signed colour differences, times `THUMBNAIL_GAIN`."""
    layout = frame.format
    # Read as stored, since walking down the columns of a large frame misses the cache at every pixel.
    channels = channels_of(Frame(replace(layout, quarter_turns=0, mirrored=False), frame.planes))
    side = 2 * math.ceil(math.sqrt(layout.width * layout.height / MAX_CELLS) / 2)
    width, height = min(side, layout.width), min(side, layout.height)
    columns, rows = layout.width // width, layout.height // height

    def sample(channel: Bytes, quarters: int) -> Shorts:
        """Takes one pixel of every cell, `quarters` quarters of the way along its middle row."""
        across = width if channel.shape[1] == layout.width else (width + 1) // 2
        down = height if channel.shape[0] == layout.height else (height + 1) // 2
        return channel[down // 2 :: down, across * quarters // 4 :: across][:rows, :columns].astype(np.int16)

    planes = np.empty((len(channels), rows, columns), np.int16)
    is_rgb = len(channels) == 3 and not is_yuv(layout.pixels)
    # Green carries most of the brightness, and the differences carry the rest.
    grey = channels[1 if is_rgb else 0]
    # The samples all come from one row, because fetching rows from memory is most of the cost.
    middle = sample(grey, 2)
    planes[0] = sample(grey, 0) + sample(grey, 1) + middle + sample(grey, 3)
    for plane, channel in zip(planes[1:], channels[::-2] if is_rgb else channels[1:], strict=True):
        plane[:] = (sample(channel, 2) - middle) * 2 if is_rgb else (sample(channel, 2) - 128) * 4
    if layout.mirrored:
        planes = planes[..., ::-1]
    return np.ascontiguousarray(np.rot90(planes, layout.quarter_turns, (1, 2)) if layout.quarter_turns else planes)
