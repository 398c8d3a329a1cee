"""From a head's candidates to detections in the picture's pixels."""

import functools
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Detection, DetectionResult
from sightd.imaging.letterbox import Placement
from sightd.models.cards.card import ModelCard
from sightd.plugins.heads.suppression import suppress
from sightd.plugins.protocols import Candidates

# Messages round to this, and must never show a box with no width.
_THINNEST_BOX = 0.02


def postprocess(
    candidates: Candidates,
    placement: Placement,
    card: ModelCard,
    labels: Collection[str] | None = None,
    origin: tuple[int, int] = (0, 0),
) -> DetectionResult:
    """With `labels`, only those are kept. `origin` is where the picture lies in a larger one."""
    if not len(candidates.scores):
        return DetectionResult([], candidates.invalid)
    boxes = placement.to_picture(candidates.boxes) + np.array(origin * 2, np.float32)
    wanted = (boxes[:, 2:] - boxes[:, :2] >= _THINNEST_BOX).all(axis=1)
    if labels is not None:
        wanted &= np.array([label in labels for label in card.labels])[candidates.class_ids]
    by_label = replace(candidates, class_ids=_first_ids(card.labels)[candidates.class_ids])
    kept = np.array(suppress(by_label, np.flatnonzero(wanted), card.nms_iou), np.intp)
    rows = zip(candidates.class_ids[kept].tolist(), candidates.scores[kept].tolist(), boxes[kept].tolist(), strict=True)
    detections = [Detection(card.labels[class_id], class_id, score, tuple(box)) for class_id, score, box in rows]
    return DetectionResult(detections, candidates.invalid)


@functools.lru_cache
def _first_ids(labels: tuple[str, ...]) -> NDArray[np.intp]:
    """Classes that share a name are suppressed as one. Frigate's label files call a truck a car, for example."""
    first: dict[str, int] = {}
    return np.array([first.setdefault(label, class_id) for class_id, label in enumerate(labels)], np.intp)
