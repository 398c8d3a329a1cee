"""Accuracy on COCO pictures, as `sightd eval` measures it."""

import argparse
import functools
from pathlib import Path
from typing import NamedTuple

from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.catalogue.ratings import RATINGS
from sightd.models.evaluation.evaluate import evaluate


class Accuracy(NamedTuple):
    person: float
    """AP@0.5."""
    mean: float
    """mAP@0.5, over the pictures' categories that the model has a label for."""
    strict_mean: float
    """mAP@0.5:0.95."""


@functools.cache
def accuracy_of(model: str, folder: Path) -> Accuracy:
    """On a folder that holds `instances.json` and `images/`. Labels that COCO lacks are left out."""
    report = evaluate(model, folder / "images", folder / "instances.json")
    (person,) = (scores["ap50"] for scores in report["classes"] if scores["category"] == "person")
    return Accuracy(person, report["map50"], report["map"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="a folder with instances.json and images/")
    parser.add_argument("models", nargs="*", default=[rating.model for rating in RATINGS if rating.measured])
    arguments = parser.parse_args()
    print("| model | person AP@0.5 | mAP@0.5 | mAP@0.5:0.95 |\n|---|---|---|---|")
    for model in arguments.models:
        person, *means = (f"{value:.3f}" for value in accuracy_of(model, arguments.coco))
        # A mean over a few labels cannot be set beside one over all of COCO's.
        print("|", " | ".join([model, person, *(means if model in CATALOGUE else ["", ""])]), "|")


if __name__ == "__main__":
    main()
