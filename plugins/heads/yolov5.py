"""The YOLOv5 head, which YOLOv5-Lite and YOLOv7 share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sightd.core.errors import ModelError
from sightd.core.records import Floats, Size
from sightd.plugins.heads.anchors import AnchorOptions, anchor_grid, anchored_boxes, with_anchors
from sightd.plugins.heads.arithmetic import corners
from sightd.plugins.heads.checks import check_classes, wrong_outputs
from sightd.plugins.heads.table_head import BOX_FIELDS, OBJECTNESS, TableHead
from sightd.plugins.heads.tables import Table, grid_of, list_table, stride_of
from sightd.plugins.protocols import Blob

_LAYOUTS = (
    "for each stride (anchors, cells, 5 + classes), (anchors, height, width, 5 + classes) or "
    "(anchors x (5 + classes), height, width), or one decoded (boxes, 5 + classes)"
)
_SCALE_X_Y = 2


@dataclass(frozen=True)
class Yolov5Options(AnchorOptions):
    logits: bool = True
    """False where the graph has applied the sigmoids."""


def is_decoded(blobs: Sequence[Blob]) -> bool:
    return len(blobs) == 1 and len(blobs[0].shape) == 2


def is_list_of_cells(blob: Blob) -> bool:
    """Tells a list of cells from a grid, which has at least six channels for each anchor."""
    return len(blob.shape) == 4 or (len(blob.shape) == 3 and blob.channel_axis == 0 and blob.shape[0] <= BOX_FIELDS)


class Yolov5Head(TableHead):
    Options: ClassVar[type] = Yolov5Options
    takes_windows = True

    def __init__(self, options: Yolov5Options, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        self._decoded = is_decoded(blobs)
        if self._decoded and blobs[0].shape[0] > blobs[0].shape[1]:
            check_classes(blobs[0], blobs[0].shape[1], BOX_FIELDS, classes)
            tables = [list_table(blobs[0], size, ())]
        elif all(len(blob.shape) > 2 for blob in blobs):
            tables = [
                with_anchors(_table(blob, size, len(sides) // 2, classes), sides, _SCALE_X_Y)
                for blob, sides in options.paired_by_size(blobs)
            ]
        else:
            raise wrong_outputs("YOLOv5", _LAYOUTS, blobs)
        super().__init__(tables, slice(BOX_FIELDS, None), OBJECTNESS, logits=options.logits and not self._decoded)

    def _boxes(self, rows: Floats, geometry: Floats) -> Floats:
        if self._decoded:
            return corners(rows[:, :2], rows[:, 2:4])
        box = self._probabilities(rows[:, :4])
        return anchored_boxes(box[:, :2], np.square(2 * box[:, 2:]), geometry)


def _table(blob: Blob, size: Size, anchors: int, classes: int) -> Table:
    if not is_list_of_cells(blob):
        return anchor_grid("YOLOv5", blob, size, anchors, classes)
    cells = blob.shape[1:-1]
    stride = stride_of(math.prod(cells), size)
    if stride is None or (len(cells) == 2 and cells[::-1] != grid_of(size, stride)):
        raise wrong_outputs("YOLOv5", f"{_LAYOUTS}, with the cells of a {size[0]}x{size[1]} input", [blob])
    if blob.shape[0] != anchors:
        raise ModelError(f"the output {blob} has {blob.shape[0]} anchors, but {anchors} are given", "anchors")
    check_classes(blob, blob.shape[-1], BOX_FIELDS, classes)
    return list_table(blob, size, [stride], anchors)
