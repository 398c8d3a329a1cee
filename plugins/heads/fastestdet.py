"""The FastestDet head: one grid of objectness, box and softmaxed classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sightd.core.records import Floats, Size
from sightd.plugins.heads.arithmetic import corners, sigmoid
from sightd.plugins.heads.checks import check_classes, wrong_outputs
from sightd.plugins.heads.table_head import BOX_FIELDS, TableHead
from sightd.plugins.heads.tables import grid_table
from sightd.plugins.protocols import Blob

_OBJECTNESS_POWER = 0.6


@dataclass(frozen=True)
class FastestdetOptions:
    pass


class FastestdetHead(TableHead):
    Options: ClassVar[type] = FastestdetOptions

    def __init__(self, options: FastestdetOptions, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        if len(blobs) != 1 or len(blobs[0].shape) != 3:
            raise wrong_outputs("FastestDet", "one grid of (5 + classes, height, width)", blobs)
        table = grid_table(blobs[0], size)
        check_classes(table.blob, table.fields, BOX_FIELDS, classes)
        self._size = np.array(size, np.float32)
        super().__init__([table], slice(BOX_FIELDS, None), objectness=0, logits=False)

    def _boxes(self, rows: Floats, geometry: Floats) -> Floats:
        return corners((geometry[:, :2] + np.tanh(rows[:, 1:3])) * geometry[:, 2:], sigmoid(rows[:, 3:5]) * self._size)

    def _scores(self, rows: Floats) -> Floats:
        """Uses the maker's formula only for a cell's best class, since it would lift a second best of 0.12 to 0.4."""
        classes = rows[:, self._classes]
        best = np.arange(len(rows)), classes.argmax(axis=1)
        scores = super()._scores(rows)
        scores[best] = rows[:, 0] ** _OBJECTNESS_POWER * classes[best] ** (1 - _OBJECTNESS_POWER)
        return scores

    def _floor(self, threshold: float) -> float:
        # The floor is a little low, so that no score at the threshold is lost to rounding.
        return float(0.999 * threshold ** (1 / _OBJECTNESS_POWER))
