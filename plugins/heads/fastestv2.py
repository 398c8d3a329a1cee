"""The Yolo-FastestV2 head. A cell has each anchor's box, then each anchor's objectness, then classes that all share."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from sightd.core.records import Floats, Size
from sightd.plugins.heads.anchors import AnchorOptions, anchored_boxes, with_anchors
from sightd.plugins.heads.checks import check_classes, wrong_outputs
from sightd.plugins.heads.table_head import BOX_FIELDS, TableHead
from sightd.plugins.heads.tables import Part, Table, grid_table
from sightd.plugins.protocols import Blob

FASTESTV2_ANCHORS = ((126.91, 78.23, 131.57, 214.55, 279.92, 258.87), (12.64, 19.39, 37.88, 51.48, 55.71, 138.31))
_SCALE_X_Y = 2


class Fastestv2Head(TableHead):
    Options: ClassVar[type] = AnchorOptions
    takes_windows = True

    def __init__(self, options: AnchorOptions, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        if any(len(blob.shape) != 3 for blob in blobs):
            raise wrong_outputs("Yolo-FastestV2", "grids of (height, width, anchors x 5 + classes)", blobs)
        tables = [
            with_anchors(_table(blob, size, len(sides) // 2, classes), sides, _SCALE_X_Y)
            for blob, sides in options.paired_by_size(blobs)
        ]
        super().__init__(tables, slice(BOX_FIELDS, None), objectness=0, logits=False)

    def _boxes(self, rows: Floats, geometry: Floats) -> Floats:
        return anchored_boxes(rows[:, 1:3], np.square(2 * rows[:, 3:5]), geometry)


def _table(blob: Blob, size: Size, anchors: int, classes: int) -> Table:
    """Gives each anchor a row of its own: objectness, box and classes."""
    grid = grid_table(blob, size)
    check_classes(blob, grid.fields, anchors * BOX_FIELDS, classes)
    cells, count = grid.parts[0].view, len(grid.geometry)
    views = (
        lambda array: cells(array)[:, :, 4 * anchors : 5 * anchors].T,
        lambda array: cells(array)[0, :, : 4 * anchors].reshape(count, anchors, 4).transpose(1, 0, 2),
        lambda array: np.broadcast_to(cells(array)[:, :, 5 * anchors :], (anchors, count, classes)),
    )
    return Table(tuple(Part(blob, view) for view in views), BOX_FIELDS + classes, np.tile(grid.geometry, (anchors, 1)))
