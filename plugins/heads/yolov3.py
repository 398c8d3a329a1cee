"""The head of YOLOv3 and YOLOv4. A score is sigmoid(objectness) * sigmoid(class), for every class, as in darknet.

ncnn's own output layer has another formula, which measures worse: for logits of 6 and -3 it gives 0.950, not 0.047.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Gt, Le, MinLen

from sightd.core.errors import ModelError
from sightd.core.records import Floats, Size
from sightd.plugins.heads.anchors import AnchorOptions, anchor_grid, anchored_boxes, with_anchors
from sightd.plugins.heads.checks import wrong_outputs
from sightd.plugins.heads.table_head import BOX_FIELDS, OBJECTNESS, TableHead
from sightd.plugins.heads.tables import coarsest_first
from sightd.plugins.protocols import Blob


@dataclass(frozen=True)
class Yolov3Options(AnchorOptions):
    scale_x_y: Annotated[tuple[Annotated[float, Gt(0), Le(16)], ...], MinLen(1)] = (1.0,)
    """There is one value, or one for each output."""
    new_coords: bool = False
    """Whether the graph has applied the sigmoids, and a side is (2t)^2 anchors."""


class Yolov3Head(TableHead):
    Options: ClassVar[type] = Yolov3Options
    takes_windows = True

    def __init__(self, options: Yolov3Options, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        if any(len(blob.shape) != 3 for blob in blobs):
            raise wrong_outputs("YOLOv3", "grids of (anchors x (5 + classes), height, width)", blobs)
        blobs = coarsest_first(blobs)
        options.check_one_for_each_output(blobs)
        scales_x_y = options.scale_x_y * len(blobs) if len(options.scale_x_y) == 1 else options.scale_x_y
        if len(scales_x_y) != len(blobs):
            problem = f"scale_x_y has {len(scales_x_y)} values; give one, or one for each of {len(blobs)} outputs"
            raise ModelError(problem, "scale_x_y")
        tables = [
            with_anchors(anchor_grid("YOLOv3", blob, size, len(sides) // 2, classes), sides, scale_x_y)
            for blob, sides, scale_x_y in zip(blobs, options.anchors, scales_x_y, strict=True)
        ]
        super().__init__(tables, slice(BOX_FIELDS, None), OBJECTNESS, logits=not options.new_coords)

    def _boxes(self, rows: Floats, geometry: Floats) -> Floats:
        factors = np.exp(rows[:, 2:4]) if self._logits else np.square(2 * rows[:, 2:4])
        return anchored_boxes(self._probabilities(rows[:, :2]), factors, geometry)
