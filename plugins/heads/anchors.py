"""The decoding that YOLOv3, v4 and v5 share: a box is an offset within its cell, and a multiple of an anchor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sightd.core.errors import ModelError
from sightd.core.options import Positive
from sightd.core.records import Floats, Size
from sightd.plugins.heads.arithmetic import corners
from sightd.plugins.heads.checks import listed
from sightd.plugins.heads.table_head import BOX_FIELDS
from sightd.plugins.heads.tables import Table, grid_table
from sightd.plugins.protocols import Blob, LabelCountError

Anchors = tuple[tuple[Positive, ...], ...]
"""The anchors of each output, as width, height, width, height... in the network's pixels."""

YOLOV3_ANCHORS = ((116, 90, 156, 198, 373, 326), (30, 61, 62, 45, 59, 119), (10, 13, 16, 30, 33, 23))
YOLOV7_ANCHORS = ((142, 110, 192, 243, 459, 401), (36, 75, 76, 55, 72, 146), (12, 16, 19, 36, 40, 28))
# darknet's cfg gives the second head the mask 0,1,2, but the published weights were trained with 1,2,3.
YOLOV3_TINY_ANCHORS = ((81, 82, 135, 169, 344, 319), (23, 27, 37, 58, 81, 82))


@dataclass(frozen=True)
class AnchorOptions:
    anchors: Anchors = ()
    """For YOLOv3, those of the coarsest grid come first. The other heads take any order."""

    def __post_init__(self) -> None:
        if any(not sides or len(sides) % 2 for sides in self.anchors):
            raise ValueError("anchors: each output needs pairs of width and height")

    def check_one_for_each_output(self, blobs: Sequence[Blob]) -> None:
        if (given := len(self.anchors)) != len(blobs):
            problem = f"the graph has {len(blobs)} outputs ({listed(blobs)}), but anchors are given for {given}"
            raise ModelError(problem, "anchors")

    def paired_by_size(self, blobs: Sequence[Blob]) -> list[tuple[Blob, tuple[float, ...]]]:
        """Gives the finest output the smallest anchors, whatever order either is in."""
        self.check_one_for_each_output(blobs)
        finest_first = sorted(blobs, key=lambda blob: -math.prod(blob.shape))
        return list(zip(finest_first, sorted(self.anchors, key=lambda sides: sum(sides) / len(sides)), strict=True))


def anchor_grid(family: str, blob: Blob, size: Size, anchors: int, labels: int) -> Table:
    channels = blob.shape[blob.channel_axis]
    has = f"the output {blob} has {channels} channels"
    classes, spare = divmod(channels - anchors * BOX_FIELDS, anchors)
    if spare or classes < 1:
        problem = f"{has}, which is not {anchors} anchors x (5 + classes)"
        raise ModelError(f"{problem}; the anchors are wrong, or this is no {family} detector", "anchors")
    if classes != labels:
        problem = f"{has}, but {anchors} anchors and {labels} labels need {anchors * (BOX_FIELDS + labels)}"
        raise LabelCountError(f"{problem}; give {classes} labels", classes)
    return grid_table(blob, size, anchors)


def with_anchors(table: Table, sides: Sequence[float], scale_x_y: float) -> Table:
    """Appends to each row's geometry its anchor, and the width in cells over which its centre can range."""
    added = np.array([(*pair, scale_x_y) for pair in zip(sides[::2], sides[1::2], strict=True)], np.float32)
    return replace(table, geometry=np.hstack([table.geometry, added.repeat(len(table.geometry) // len(added), axis=0)]))


def anchored_boxes(offsets: Floats, factors: Floats, geometry: Floats) -> Floats:
    """`offsets` run from 0 to 1, and `factors` multiply the anchor's sides."""
    scale_x_y = geometry[:, 6:]
    centres = (geometry[:, :2] + (offsets - 0.5) * scale_x_y + 0.5) * geometry[:, 2:4]
    return corners(np.asarray(centres, np.float32), factors * geometry[:, 4:6])
