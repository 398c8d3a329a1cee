"""The head of YOLOv8 and YOLO11, which have no anchors and no objectness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Ge, Le

from sightd.core.records import Floats, Size
from sightd.plugins.heads.arithmetic import boxes_from_bins, corners
from sightd.plugins.heads.checks import check_classes, wrong_outputs
from sightd.plugins.heads.table_head import TableHead
from sightd.plugins.heads.tables import Strides, anchorless_tables
from sightd.plugins.protocols import Blob


@dataclass(frozen=True)
class Yolov8Options:
    decoded: bool = True
    """True if the graph gives centres and sides in pixels, and probabilities. Otherwise it gives bins and logits."""
    bins: Annotated[int, Ge(2), Le(256)] = 16
    strides: Strides = ()


class Yolov8Head(TableHead):
    Options: ClassVar[type] = Yolov8Options

    def __init__(self, options: Yolov8Options, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        self._decoded = options.decoded
        self._box_fields = 4 if options.decoded else 4 * options.bins
        tables = anchorless_tables(blobs, size, options.strides, decoded=options.decoded)
        if not tables:
            raw = f"one (cells, {self._box_fields} + classes), or such a grid for each stride"
            raise wrong_outputs("YOLOv8", "one decoded (4 + classes, cells)" if options.decoded else raw, blobs)
        for table in tables:
            check_classes(table.blob, table.fields, self._box_fields, classes)
        super().__init__(tables, slice(self._box_fields, None), None, logits=not options.decoded)

    def _boxes(self, rows: Floats, geometry: Floats) -> Floats:
        if self._decoded:
            return corners(rows[:, :2], rows[:, 2:4])
        return boxes_from_bins(rows[:, : self._box_fields], geometry, offset=0.5)
