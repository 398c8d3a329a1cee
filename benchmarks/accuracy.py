"""Accuracy on COCO pictures, by the method of `sightd eval`."""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightd.backends.options import compile_options
from sightd.core.records import Detection
from sightd.models.cards.labels import COCO_LABELS
from sightd.models.cards.resolve import resolve_card
from sightd.models.catalogue.ratings import RATINGS
from sightd.models.evaluation.annotations import read_annotations
from sightd.models.evaluation.box_scoring import score_boxes
from sightd.models.evaluation.categories import pair_names
from sightd.models.evaluation.runner import Runner
from sightd.plugins.heads.suppression import suppress
from sightd.plugins.protocols import Candidates

_GROUPS = {
    "person": ("person",),
    "vehicle": ("car", "truck", "bus", "motorcycle", "bicycle", "bike", "vehicle"),
    "animal": (*COCO_LABELS[COCO_LABELS.index("bird") : COCO_LABELS.index("giraffe") + 1], "animal"),
}
_GROUP_OF = {label: group for group, labels in _GROUPS.items() for label in labels}


class Accuracy(NamedTuple):
    person: float
    """AP@0.5."""
    vehicle: float
    """AP@0.5 with all vehicles as one class, so that models with different labels can be compared."""
    animal: float
    mean: float
    """mAP@0.5, over the pictures' categories that the model has a label for."""
    strict_mean: float
    """mAP@0.5:0.95."""


@functools.cache
def accuracy_of(model: str, folder: Path) -> Accuracy:
    """On a folder that holds `instances.json` and `images/`."""
    card, annotations = resolve_card(model), read_annotations(folder / "instances.json", folder / "images")
    results = Runner(card, None, "auto", compile_options()).run(annotations.pictures)
    found = [results[picture.name].detections for picture in annotations.pictures]
    classes = score_boxes(annotations.boxes, found, pair_names(card.labels, annotations.categories)).values()
    truth = [[box._replace(category=_GROUP_OF.get(box.category, "")) for box in boxes] for boxes in annotations.boxes]
    groups = score_boxes(truth, [_one_box_each(boxes, card.nms_iou) for boxes in found], _GROUP_OF)
    means = np.mean([(score.ap50, score.ap) for score in classes], axis=0).tolist()
    return Accuracy(*(groups[group].ap50 for group in _GROUPS), *means)


def _one_box_each(detections: Sequence[Detection], nms_iou: float) -> list[Detection]:
    """A van that is found as both a car and a truck is one vehicle."""
    grouped = [found for found in detections if found.label in _GROUP_OF]
    candidates = Candidates(
        np.array([found.box for found in grouped], np.float32),
        np.array([found.score for found in grouped], np.float32),
        np.array([list(_GROUPS).index(_GROUP_OF[found.label]) for found in grouped], np.intp),
    )
    return [grouped[index] for index in suppress(candidates, np.arange(len(grouped)), nms_iou)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="a folder with instances.json and images/")
    parser.add_argument("models", nargs="*", default=[rating.model for rating in RATINGS if rating.measured])
    arguments = parser.parse_args()
    print("| model | people | vehicles | animals | mAP@0.5 | mAP@0.5:0.95 |\n|---|---|---|---|---|---|")
    for model in arguments.models:
        figures = [f"{value:.3f}" for value in accuracy_of(model, arguments.coco)]
        # A mean over a few labels cannot be set beside one over all of COCO's.
        shown = figures if resolve_card(model).labels == COCO_LABELS else [*figures[:3], "", ""]
        print("|", " | ".join([model, *shown]), "|")


if __name__ == "__main__":
    main()
