"""Average precision, by pycocotools."""

import contextlib
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from sightd.core.errors import SightdError
from sightd.core.records import Detection
from sightd.models.evaluation.annotations import GroundTruthBox

_MAX_BOXES_PER_PICTURE = 100


class ClassScore(NamedTuple):
    boxes: int
    """The number of true boxes, without crowds."""
    ap50: float
    ap: float
    """The mean AP over IoU thresholds from 0.5 to 0.95."""
    right: list[float]
    """The scores of the detections that match a true box, at an IoU of 0.5."""
    wrong: list[float]


def require_pycocotools() -> None:
    try:
        import pycocotools.cocoeval  # noqa: F401
    except (ImportError, ValueError) as cause:  # NumPy raises ValueError for a module built against another version.
        raise SightdError(f"mAP needs pycocotools ({cause}); install it with: pip install 'sightd[eval]'") from None


def score_boxes(
    truth: Sequence[Sequence[GroundTruthBox]], found: Sequence[Sequence[Detection]], category_of: Mapping[str, str]
) -> dict[str, ClassScore]:
    """Takes each picture's boxes, and each label's category. Scores those categories that have a box."""
    from pycocotools.cocoeval import COCOeval

    present = {box.category for boxes in truth for box in boxes if not box.is_crowd}
    numbers = {name: number for number, name in enumerate(sorted(present.intersection(category_of.values())))}
    if not numbers:
        return {}
    true_rows = (
        _row(picture, numbers[box.category], box.box, iscrowd=box.is_crowd)
        for picture, boxes in enumerate(truth)
        for box in boxes
        if box.category in numbers
    )
    found_rows = (
        _row(picture, numbers[category_of[detection.label]], detection.box, score=detection.score)
        for picture, boxes in enumerate(found)
        for detection in boxes
        if category_of.get(detection.label) in numbers
    )
    with contextlib.redirect_stdout(io.StringIO()):
        scoring = COCOeval(_index(true_rows), _index(found_rows), "bbox")
        scoring.params.imgIds, scoring.params.maxDets = list(range(len(truth))), [_MAX_BOXES_PER_PICTURE]
        # Keep only the first range, which is all sizes. The others would take four times as long.
        scoring.params.areaRng, scoring.params.areaRngLbl = scoring.params.areaRng[:1], ["all"]
        scores = {}
        # Score one category at a time, as COCOeval keeps an entry per picture and category: 400,000 for COCO's
        # validation set.
        for name, number in tqdm(numbers.items(), "scoring", unit=" categories", leave=False, delay=1, disable=None):
            scoring.params.catIds = [number]
            scoring.evaluate()
            scoring.accumulate()
            scores[name] = _class_score(scoring)
    return scores


def _row(picture: int, category: int, box: tuple[float, float, float, float], **more: float) -> dict[str, Any]:
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    return {
        "image_id": picture,
        "category_id": category,
        "bbox": [left, top, width, height],
        "area": width * height,
        **more,
    }


def _index(rows: Iterable[dict[str, Any]]) -> Any:
    from pycocotools.coco import COCO

    coco = COCO()
    # The ids start at 1, since pycocotools takes a match with the id 0 for no match.
    coco.dataset = {"categories": [], "annotations": [{"id": number, **row} for number, row in enumerate(rows, 1)]}
    coco.createIndex()
    return coco


def _class_score(scoring: Any) -> ClassScore:
    boxes, right, wrong = 0, [], []
    for picture in filter(None, scoring.evalImgs):
        boxes += int(np.sum(picture["gtIgnore"] == 0))
        scores, counted = np.array(picture["dtScores"]), ~picture["dtIgnore"][0].astype(bool)
        right += scores[counted & (picture["dtMatches"][0] > 0)].tolist()
        wrong += scores[counted & (picture["dtMatches"][0] == 0)].tolist()
    by_overlap = scoring.eval["precision"]
    return ClassScore(boxes, float(by_overlap[0].mean()), float(by_overlap.mean()), right, wrong)
