"""The head of models whose graphs give finished boxes: end-to-end YOLOs, YOLO-NAS, and DETRs with postprocessing."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from sightd.core import limits
from sightd.core.records import Floats, Size
from sightd.plugins.heads.arithmetic import corners, top_indices
from sightd.plugins.heads.checks import check_classes, wrong_outputs
from sightd.plugins.heads.table_head import TableHead
from sightd.plugins.heads.tables import Part, Table
from sightd.plugins.protocols import Blob, Candidates, LabelCountError

_LAYOUTS = (
    "one (boxes, 6) of corners, score and class; (boxes, 4) with (boxes,) each of scores and classes; "
    "or (boxes, 4) with (boxes, classes)"
)
_ROW_FIELDS = 6


@dataclass(frozen=True)
class BoxesOptions:
    centres: bool = False
    """True if a box is its centre and its sides. Otherwise it is x0, y0, x1, y1."""
    normalised: bool = False
    """True if a box is in shares of the input's sides. Otherwise it is in pixels."""
    classes: Annotated[int, Ge(0), Le(limits.MAX_CHANNELS)] = 0
    """How many classes a graph that gives class ids has, or 0 for as many as there are labels."""


def boxes_and_scores(blobs: Sequence[Blob]) -> tuple[Blob, Blob] | None:
    """Finds (boxes, 4), and a matrix of their scores. With four classes, the names or the order tell which."""
    pairs = [
        (boxes, scores)
        for boxes, scores in ([tuple(blobs), tuple(reversed(blobs))] if len(blobs) == 2 else [])
        if _is_boxes(boxes) and len(scores.shape) == 2 and boxes.shape[0] in scores.shape
    ]
    return max(pairs, key=lambda pair: "box" in pair[0].name.lower(), default=None)


def listed_boxes(blobs: Sequence[Blob]) -> tuple[Blob, Blob, Blob] | None:
    """Finds (boxes, 4), and vectors of their scores and classes. Unless their names tell, scores follow the boxes."""
    for index, boxes in enumerate(blobs if len(blobs) == 3 else ()):
        others = [blobs[(index + 1) % 3], blobs[(index + 2) % 3]]
        if _is_boxes(boxes) and all(blob.shape in (boxes.shape[:1], (boxes.shape[0], 1)) for blob in others):
            scores, class_ids = sorted(others, key=lambda blob: "score" not in blob.name.lower())
            return boxes, scores, class_ids
    return None


def is_rows(blobs: Sequence[Blob]) -> bool:
    return len(blobs) == 1 and blobs[0].shape[1:] == (_ROW_FIELDS,)


def _is_boxes(blob: Blob) -> bool:
    return blob.shape[1:] in ((4,), (1, 4))


def in_pixels(boxes: Floats, options: BoxesOptions, size: Size) -> Floats:
    boxes = corners(boxes[:, :2], boxes[:, 2:]) if options.centres else boxes
    return boxes * np.array(size * 2, np.float32) if options.normalised else boxes


class ScoredBoxes(TableHead):
    """Decodes boxes that have a probability for each class."""

    def __init__(self, scores: Part, boxes: Part, classes: int, options: BoxesOptions, size: Size) -> None:
        self._options, self._size = options, size
        geometry = np.empty((boxes.blob.shape[0], 0), np.float32)
        super().__init__([Table((scores, boxes), classes + 4, geometry)], slice(classes), None, logits=False)

    def _boxes(self, rows: Floats, geometry: Floats) -> Floats:
        return in_pixels(rows[:, -4:], self._options, self._size)


class BoxesHead:
    Options: ClassVar[type] = BoxesOptions

    def __init__(self, options: BoxesOptions, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        self._options, self._size, self._classes = options, size, classes
        self._decode: Callable[[Mapping[str, Floats], float], Candidates] = self._decode_rows
        if pair := boxes_and_scores(blobs):
            boxes, scores = pair
            boxes_first = scores.shape[0] == boxes.shape[0]
            check_classes(scores, math.prod(scores.shape) // boxes.shape[0], 0, classes)
            by_box = Part(scores, lambda array: (array if boxes_first else array.T)[None])
            placed = Part(boxes, lambda array: array.reshape(1, -1, 4))
            self._decode = ScoredBoxes(by_box, placed, classes, options, size).decode
        elif parts := blobs if is_rows(blobs) else listed_boxes(blobs):
            self._parts = parts
            if options.classes not in (0, classes):
                problem = f"the model has {options.classes} classes, but there are {classes} labels"
                raise LabelCountError(f"{problem}; give {options.classes} labels", options.classes)
        else:
            raise wrong_outputs("boxes", _LAYOUTS, blobs)

    def decode(self, outputs: Mapping[str, Floats], threshold: float) -> Candidates:
        return self._decode(outputs, threshold)

    def _decode_rows(self, outputs: Mapping[str, Floats], threshold: float) -> Candidates:
        rows = np.hstack([outputs[blob.name].reshape(blob.shape[0], -1) for blob in self._parts])
        with np.errstate(all="ignore"):
            rows = rows[~(rows[:, 4] < threshold)]
            if len(rows) > limits.MAX_CANDIDATES:
                rows = rows[top_indices(rows[:, 4], limits.MAX_CANDIDATES)]
            boxes, class_ids = in_pixels(rows[:, :4], self._options, self._size), rows[:, 5]
            valid = np.isfinite(rows).all(axis=1) & np.isfinite(boxes).all(axis=1)
            valid &= (boxes[:, 2:] > boxes[:, :2]).all(axis=1) & (class_ids >= 0) & (class_ids < self._classes)
        invalid = int(np.count_nonzero(~valid))
        return Candidates(boxes[valid], rows[valid, 4], class_ids[valid].astype(np.intp), invalid)
