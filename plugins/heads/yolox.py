"""The YOLOX head, which the first release of YOLOv6 shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sightd.core.records import Floats, Size
from sightd.plugins.heads.arithmetic import corners
from sightd.plugins.heads.checks import check_classes, wrong_outputs
from sightd.plugins.heads.table_head import BOX_FIELDS, OBJECTNESS, TableHead
from sightd.plugins.heads.tables import Strides, anchorless_tables
from sightd.plugins.protocols import Blob


@dataclass(frozen=True)
class YoloxOptions:
    decoded: bool = False
    """True if the graph gives centres and sides in pixels."""
    logits: bool = False
    """True where the graph leaves out the sigmoids."""
    strides: Strides = ()


class YoloxHead(TableHead):
    Options: ClassVar[type] = YoloxOptions
    takes_windows = True

    def __init__(self, options: YoloxOptions, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        self._decoded = options.decoded
        tables = anchorless_tables(blobs, size, options.strides, decoded=options.decoded)
        if not tables:
            raise wrong_outputs("YOLOX", "one (cells, 5 + classes), or such a grid for each stride", blobs)
        for table in tables:
            check_classes(table.blob, table.fields, BOX_FIELDS, classes)
        super().__init__(tables, slice(BOX_FIELDS, None), OBJECTNESS, logits=options.logits)

    def _boxes(self, rows: Floats, geometry: Floats) -> Floats:
        if self._decoded:
            return corners(rows[:, :2], rows[:, 2:4])
        return corners((rows[:, :2] + geometry[:, :2]) * geometry[:, 2:], np.exp(rows[:, 2:4]) * geometry[:, 2:])
