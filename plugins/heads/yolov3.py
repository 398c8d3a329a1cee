"""The YOLOv3 head. A score is sigmoid(objectness) * sigmoid(class), for every class, as in darknet."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sightd.core import limits
from sightd.core.errors import ModelError
from sightd.core.options import Positive
from sightd.core.records import Floats, Size
from sightd.plugins.protocols import Blob, Candidates

BOX_FIELDS = 5
"""x, y, width, height and objectness come before the classes."""


@dataclass(frozen=True)
class Yolov3Options:
    anchors: tuple[tuple[Positive, ...], ...] = ()
    """For each output, coarsest grid first: width, height, width, height... in the network's pixels."""

    def __post_init__(self) -> None:
        if any(not sides or len(sides) % 2 for sides in self.anchors):
            raise ValueError("anchors: each output needs pairs of width and height")


def coarsest_first(blobs: Sequence[Blob]) -> list[Blob]:
    return sorted(blobs, key=lambda blob: math.prod(blob.shape) // blob.shape[blob.channel_axis])


class Yolov3Head:
    Options: ClassVar[type] = Yolov3Options

    def __init__(self, options: Yolov3Options, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        self._blobs = coarsest_first(blobs)
        self._anchors = [np.array(sides, np.float32).reshape(-1, 2) for sides in options.anchors]
        self._size = np.array(size, np.float32)
        found = ", ".join(f"{blob.name} {blob.shape}" for blob in self._blobs)
        if any(len(blob.shape) != 3 for blob in blobs):
            raise ModelError(f"a YOLOv3 head reads grids of (anchors x (5 + classes), height, width), not {found}")
        if len(self._anchors) != len(blobs):
            raise ModelError(
                f"the graph has {len(blobs)} outputs ({found}), but anchors are given for {len(self._anchors)}",
                "anchors",
            )
        for blob, anchors in zip(self._blobs, self._anchors, strict=True):
            channels = blob.shape[blob.channel_axis]
            has = f"the output {blob.name} {blob.shape} has {channels} channels"
            fitting, spare = divmod(channels - len(anchors) * BOX_FIELDS, len(anchors))
            if spare or fitting < 1:
                problem = f"{has}, which is not {len(anchors)} anchors x (5 + classes)"
                raise ModelError(f"{problem}; the anchors are wrong, or this is no YOLOv3 detector", "anchors")
            if fitting != classes:
                needed = len(anchors) * (BOX_FIELDS + classes)
                problem = f"{has}, but {len(anchors)} anchors and {classes} labels need {needed}"
                raise ModelError(f"{problem}; give {fitting} labels", "labels")

    def decode(self, outputs: Mapping[str, Floats], threshold: float) -> Candidates:
        with np.errstate(all="ignore"):
            parts = [
                self._decode_grid(np.moveaxis(outputs[blob.name], blob.channel_axis, 0), anchors, threshold)
                for blob, anchors in zip(self._blobs, self._anchors, strict=True)
            ]
        return Candidates(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.class_ids for part in parts]),
            sum(part.invalid for part in parts),
        )

    def _decode_grid(self, grid: Floats, anchors: Floats, threshold: float) -> Candidates:
        _, rows, columns = grid.shape
        fields = grid.reshape(len(anchors), -1, rows, columns)
        # No score exceeds its objectness, so most cells end here, before any exp. NaN goes on, to be counted.
        cells = np.flatnonzero(~(fields[:, 4] < _logit(threshold)))
        if len(cells) > limits.MAX_CANDIDATES:
            objectness = fields[:, 4].reshape(-1)[cells]
            cells = np.sort(cells[np.argpartition(-objectness, limits.MAX_CANDIDATES)[: limits.MAX_CANDIDATES]])
        anchor, row, column = np.unravel_index(cells, (len(anchors), rows, columns))
        raw = fields[anchor, :, row, column]

        corner = np.stack([column, row], axis=1).astype(np.float32)
        centre = (corner + _sigmoid(raw[:, :2])) * (self._size / np.array([columns, rows], np.float32))
        half = np.exp(raw[:, 2:4]) * anchors[anchor] / 2
        boxes = np.concatenate([centre - half, centre + half], axis=1)
        valid = (
            np.isfinite(raw).all(axis=1) & np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        )

        scores = _sigmoid(raw[:, 4:5]) * _sigmoid(raw[:, BOX_FIELDS:])
        box, class_id = np.nonzero((scores >= threshold) & valid[:, None])
        return Candidates(boxes[box], scores[box, class_id], class_id, int(np.count_nonzero(~valid)))


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logits)), np.float32)


def _logit(probability: float) -> float:
    """Rounded down a little, so that no score at the threshold is lost."""
    probability = min(probability, 0.9999)
    return math.log(probability / (1 - probability)) - 1e-3 if probability > 0 else -math.inf
