"""The SSD head, which does the work of ncnn's DetectionOutput layer. Class ids leave out the background."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sightd.core.options import Positive
from sightd.core.records import Floats, Size
from sightd.plugins.heads.arithmetic import corners
from sightd.plugins.heads.checks import check_classes, wrong_outputs
from sightd.plugins.heads.table_head import TableHead
from sightd.plugins.heads.tables import Part, Table
from sightd.plugins.protocols import Blob

_LAYOUT = "offsets (boxes x 4), scores (boxes x (1 + classes)) and priors (2, boxes x 4) or (boxes, 4), in this order"


@dataclass(frozen=True)
class SsdOptions:
    variances: tuple[Positive, Positive, Positive, Positive] = (0.1, 0.1, 0.2, 0.2)
    """The variances to use for priors that have none."""
    classes_first: bool = False
    """Whether the scores are (1 + classes, boxes), as MXNet has them."""


class SsdHead(TableHead):
    Options: ClassVar[type] = SsdOptions

    def __init__(self, options: SsdOptions, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        counts = [math.prod(blob.shape) for blob in blobs]
        boxes = counts[0] // 4
        if len(blobs) != 3 or counts[0] % 4 or counts[1] % boxes or counts[2] not in (4 * boxes, 8 * boxes):
            raise wrong_outputs("SSD", _LAYOUT, blobs)
        offsets, scores, priors = blobs
        check_classes(scores, counts[1] // boxes, 1, classes)

        def by_box(array: Floats) -> Floats:
            return array.reshape(1, boxes, -1)

        parts = [
            Part(scores, (lambda array: array.reshape(-1, boxes).T[None]) if options.classes_first else by_box),
            Part(offsets, by_box),
            Part(priors, lambda array: array.reshape(-1, boxes, 4)[:1]),
        ]
        if counts[2] == 8 * boxes:
            parts.append(Part(priors, lambda array: array.reshape(2, boxes, 4)[1:]))
        self._variances = np.array(options.variances, np.float32)
        self._size = np.array(size, np.float32)
        table = Table(tuple(parts), 1 + classes + 4 * (len(parts) - 1), np.empty((boxes, 0), np.float32))
        super().__init__([table], slice(1, 1 + classes), None, logits=False)

    def _boxes(self, rows: Floats, geometry: Floats) -> Floats:
        fields = rows[:, self._classes.stop :]
        offsets = fields[:, :4] * (fields[:, 8:] if fields.shape[1] > 8 else self._variances)
        near, far = fields[:, 4:6] * self._size, fields[:, 6:8] * self._size
        return corners((near + far) / 2 + offsets[:, :2] * (far - near), np.exp(offsets[:, 2:]) * (far - near))
