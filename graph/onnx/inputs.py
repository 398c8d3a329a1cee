"""Finds the picture among a file's inputs, and gives values to the others."""

from dataclasses import dataclass

import numpy as np

from sightd.core.errors import ModelError, excerpt
from sightd.core.records import Size
from sightd.graph.onnx.file import OnnxFile, OnnxInput
from sightd.graph.onnx.values import FLOAT, Value, foldable

_CHANNEL_COUNTS = (1, 3)


@dataclass(frozen=True)
class Picture:
    name: str
    channels: int
    size: Size | None
    channels_last: bool
    is_bytes: bool


def find_picture(file: OnnxFile) -> Picture:
    found = [entry for entry in file.inputs if len(entry.sides) == 4]
    if len(found) != 1:
        raise ModelError(
            f"{file.path} has {len(found)} inputs of (batch, channels, height, width), and sightd gives a model one "
            "picture"
        )
    batch, *sides = found[0].sides
    if batch not in (None, 1):
        raise ModelError(f"{file.path} takes {batch} pictures at once; export it with a batch of 1")
    channels_last = sides[2] in _CHANNEL_COUNTS and sides[0] not in _CHANNEL_COUNTS
    channels, height, width = (sides[2], *sides[:2]) if channels_last else sides
    size = (width, height) if width and height else None
    return Picture(found[0].name, channels or 3, size, channels_last, found[0].dtype == np.uint8)


def side_input(file: OnnxFile, entry: OnnxInput, size: Size) -> Value:
    """Returns the value that makes a model give its boxes in the pixels of its own input."""
    (width, height), dtype = size, entry.dtype or FLOAT
    match entry.name:
        case "orig_target_sizes":
            return Value.of([[width, height]], dtype)
        case "im_shape" | "image_shape":
            return Value.of([[height, width]], dtype)
        case "scale_factor":
            return Value.of([[1, 1]], dtype)
        case "pixel_mask" if len(entry.sides) == 3:
            return Value.of(np.ones(foldable((1, entry.sides[1] or height, entry.sides[2] or width))), dtype)
    raise ModelError(f"{file.path} has the input {excerpt(entry.name)} besides its picture, which sightd cannot fill")
