"""Scores a detector on COCO annotations."""

import logging
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from sightd.core.errors import SightdError, SourceError, excerpt
from sightd.core.records import Detection
from sightd.imaging.pictures import list_pictures
from sightd.models.evaluation.annotations import read_annotations
from sightd.models.evaluation.box_scoring import require_pycocotools, score_boxes
from sightd.models.evaluation.categories import pair_names

log = logging.getLogger(__name__)

_MAX_NAMED = 8


class DetectorTruth:
    """Checks the annotations before the run, so that no long run is wasted."""

    def __init__(self, path: Path, folder: Path, labels: Sequence[str]) -> None:
        require_pycocotools()
        annotations = read_annotations(path, folder)
        self.pictures, self._boxes = annotations.pictures, annotations.boxes
        present = {box.category for boxes in self._boxes for box in boxes if not box.is_crowd}
        # Keep only categories with boxes: Roboflow adds an empty one, named after the project and often like a real
        # one.
        self._categories = [name for name in annotations.categories if name in present]
        self._category_of = pair_names(labels, self._categories)
        if not self._category_of:
            raise SightdError(
                f"no label of the model ({_abbreviate(labels)}) names a category with boxes in {path} "
                f'({_abbreviate(self._categories)}); rename the categories, or the "labels" in a model card'
            )
        known = self._category_of | pair_names(labels, annotations.categories)
        self._unmatched_labels = [label for label in dict.fromkeys(labels) if label not in known]
        self._mention_unlisted(path, folder)

    def score(self, found: Sequence[Sequence[Detection]]) -> dict[str, Any]:
        scores = score_boxes(self._boxes, found, self._category_of)
        label_of = {category: label for label, category in self._category_of.items()}
        return {
            "map50": fmean(score.ap50 for score in scores.values()),
            "map": fmean(score.ap for score in scores.values()),
            "classes": [
                {"category": name, "label": label_of[name], "boxes": score.boxes, "ap50": score.ap50, "ap": score.ap}
                for name in self._categories
                if (score := scores.get(name))
            ],
            "unmatched_labels": self._unmatched_labels,
            "unmatched_categories": [name for name in self._categories if name not in label_of],
        }

    def _mention_unlisted(self, path: Path, folder: Path) -> None:
        try:
            unlisted = set(list_pictures(folder)) - {picture.path for picture in self.pictures}
        except SourceError:
            return  # All the pictures are in subfolders.
        if unlisted:
            names = _abbreviate(sorted(picture.name for picture in unlisted))
            log.warning("leaving out %d picture(s) that %s does not list: %s", len(unlisted), path, names)


def _abbreviate(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(map(excerpt, names[:_MAX_NAMED])) + more
