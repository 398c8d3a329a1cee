"""The head of YOLOv8 to YOLO26, which have no anchors and no objectness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from sightd.core.records import Floats, Size
from sightd.plugins.heads.arithmetic import boxes_from_bins, corners
from sightd.plugins.heads.checks import check_classes, wrong_outputs
from sightd.plugins.heads.table_head import TableHead
from sightd.plugins.heads.tables import Strides, anchorless_tables, grid_shape
from sightd.plugins.protocols import Blob


@dataclass(frozen=True)
class Yolov8Options:
    decoded: bool = True
    """True if the graph gives centres and sides in pixels, and probabilities. Otherwise it gives bins and logits."""
    bins: Annotated[int, Ge(1), Le(256)] = 16
    """With 1, as in YOLO26, the graph gives each distance itself."""
    strides: Strides = ()


class Yolov8Head(TableHead):
    Options: ClassVar[type] = Yolov8Options
    takes_windows = True

    def __init__(self, options: Yolov8Options, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        self._decoded = options.decoded
        box_fields = 4 if options.decoded else 4 * options.bins
        tables = anchorless_tables(blobs, size, options.strides, decoded=options.decoded)
        if not tables:
            raw = f"one (cells, {box_fields} + classes), or for each stride such a grid or two"
            raise wrong_outputs("YOLOv8", "one decoded (4 + classes, cells)" if options.decoded else raw, blobs)
        self._box, scores = slice(box_fields), slice(box_fields, None)
        if len(blobs) > 1 and list(map(grid_shape, blobs[::2])) == list(map(grid_shape, blobs[1::2])):
            if any(table.fields != box_fields for table in tables[::2]):
                raise wrong_outputs(
                    "YOLOv8", f"for each stride a grid of {box_fields} channels, then its classes", blobs
                )
            tables = [second.beside(first) for first, second in zip(tables[::2], tables[1::2], strict=True)]
            self._box, scores = slice(classes, None), slice(classes)
        for table in tables:
            others = box_fields if len(table.parts) == 1 else 0
            check_classes(table.blob, table.fields - box_fields + others, others, classes)
        super().__init__(tables, scores, None, logits=not options.decoded)

    def _boxes(self, rows: Floats, geometry: Floats) -> Floats:
        box = rows[:, self._box]
        if self._decoded:
            return corners(box[:, :2], box[:, 2:])
        if box.shape[1] > 4:
            return boxes_from_bins(box, geometry, offset=0.5)
        centres, cells = geometry[:, :2] + 0.5, geometry[:, 2:]
        return np.concatenate([(centres - box[:, :2]) * cells, (centres + box[:, 2:]) * cells], axis=1)
