"""Accuracy on COCO pictures, through `sightd.Detector`."""

import argparse
import contextlib
import functools
import io
from pathlib import Path
from typing import NamedTuple

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import sightd
from sightd.imaging.pictures import read_picture
from sightd.models.catalogue import CATALOGUE

THRESHOLD = 0.01


class Accuracy(NamedTuple):
    person: float
    """AP@0.5."""
    mean: float
    """mAP@0.5, over the pictures' categories."""
    strict_mean: float
    """mAP@0.5:0.95."""


@functools.cache
def accuracy_of(model: str, folder: Path) -> Accuracy:
    """On a folder that holds `instances.json` and `images/`. Labels that COCO lacks are left out."""
    detector = sightd.Detector(model, threshold=THRESHOLD)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(folder / "instances.json")
        categories = {category["name"]: category["id"] for category in truth.cats.values()}
        results = []
        for image in truth.imgs.values():
            for found in detector.detect(read_picture(folder / "images" / image["file_name"])):
                left, top, right, bottom = found.box
                box = [left, top, right - left, bottom - top]
                results.append(
                    {
                        "image_id": image["id"],
                        "category_id": categories.get(found.label, -1),
                        "bbox": box,
                        "score": found.score,
                    }
                )
        truth.dataset.setdefault("info", {})
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    person = evaluation.eval["precision"][0, :, evaluation.params.catIds.index(categories["person"]), 0, -1].mean()
    return Accuracy(float(person), float(evaluation.stats[1]), float(evaluation.stats[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="a folder with instances.json and images/")
    parser.add_argument(
        "models", nargs="*", default=["starter", "yolov3-tiny", "yolo-fastest-1.1", "yolo-fastest-1.1-xl"]
    )
    arguments = parser.parse_args()
    print("| model | person AP@0.5 | mAP@0.5 | mAP@0.5:0.95 |\n|---|---|---|---|")
    for model in arguments.models:
        person, *means = (f"{value:.3f}" for value in accuracy_of(model, arguments.coco))
        # A mean over all of COCO says nothing of a model with other labels.
        print("|", " | ".join([model, person, *(means if model in CATALOGUE else ["", ""])]), "|")


if __name__ == "__main__":
    main()
