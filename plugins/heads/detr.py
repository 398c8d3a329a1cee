"""The head of DETR, RT-DETR, D-FINE and RF-DETR, whose queries each give a box as shares of the input's sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sightd.core.records import Floats, Size
from sightd.plugins.heads.arithmetic import sigmoid, softmax
from sightd.plugins.heads.boxes import BoxesOptions, ScoredBoxes, boxes_and_scores
from sightd.plugins.heads.checks import check_classes, wrong_outputs
from sightd.plugins.heads.tables import Part
from sightd.plugins.protocols import Blob

COCO_ID_COUNT = 91
"""Some models have a column for each of COCO's category ids, of which 80 are in use."""
_COCO_IDS = np.delete(np.arange(COCO_ID_COUNT), (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83))


@dataclass(frozen=True)
class DetrOptions:
    logits: bool = True
    """False where the graph has made probabilities of them."""
    softmax: bool = False
    """True if the classes exclude each other, and the last column stands for no object, as in the first DETR."""


class DetrHead(ScoredBoxes):
    Options: ClassVar[type] = DetrOptions

    def __init__(self, options: DetrOptions, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        if len(blobs) == 1 and len(blobs[0].shape) == 2:
            boxes, scores, first = blobs[0], blobs[0], 4
        elif (pair := boxes_and_scores(blobs)) and pair[0].shape[0] == pair[1].shape[0]:
            (boxes, scores), first = pair, 0
        else:
            raise wrong_outputs("DETR", "(queries, 4) with (queries, classes), or one (queries, 4 + classes)", blobs)
        others = first + options.softmax
        by_coco_id = scores.shape[1] - others == COCO_ID_COUNT != classes
        check_classes(scores, scores.shape[1], scores.shape[1] - len(_COCO_IDS) if by_coco_id else others, classes)
        columns = _COCO_IDS if by_coco_id else slice(classes)

        def probabilities(array: Floats) -> Floats:
            values = array[:, first:]
            return ((softmax if options.softmax else sigmoid)(values) if options.logits else values)[None, :, columns]

        placed = Part(boxes, lambda array: array.reshape(1, len(array), -1)[:, :, :4])
        super().__init__(Part(scores, probabilities), placed, classes, BoxesOptions(True, True), size)
