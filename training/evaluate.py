"""Measures each label's accuracy on COCO-format data, through `sightd.Detector` and pycocotools, without PyTorch."""

import argparse
from typing import NamedTuple

from PIL import Image

import sightd
from sightd.cli.arguments import size_or_fit
from sightd.models.evaluation.annotations import GroundTruthBox
from sightd.models.evaluation.box_scoring import ClassScore, score_boxes
from sightd.models.evaluation.method import MIN_SCORE
from training.data import Dataset, add_data_arguments, dataset_from

DEFAULT_THRESHOLD = 0.4


class Accuracy(NamedTuple):
    """A label's accuracy at an IoU of 0.5. Precision and recall are at the default threshold."""

    boxes: int
    average_precision: float
    precision: float
    recall: float


def evaluate(detector: sightd.Detector, dataset: Dataset, *, grey: bool = False) -> dict[str, Accuracy]:
    """`detector` should have the threshold `MIN_SCORE`. Labels with no box in the data are left out."""
    labels, truths, results = list(dataset.labels), [], []
    if lacking := [label for label in labels if label not in detector.labels]:
        raise SystemExit(
            f"the model has no label {lacking[0]!r}; give --label with some of {', '.join(detector.labels)}"
        )
    for example in dataset.examples:
        owned = ((dataset.label_of_category[box.category], box) for box in example.boxes)
        truths.append([GroundTruthBox(labels[label], box.corners, box.is_crowd) for label, box in owned if label >= 0])
        rgb = example.read()
        results.append(detector.detect(Image.fromarray(rgb).convert("L").convert("RGB") if grey else rgb))
    scores = score_boxes(truths, results, {label: label for label in labels})
    return {label: _accuracy(scores[label]) for label in labels if label in scores}


def _accuracy(score: ClassScore) -> Accuracy:
    right, wrong = (sum(score >= DEFAULT_THRESHOLD for score in scores) for scores in (score.right, score.wrong))
    return Accuracy(score.boxes, score.ap50, right / max(right + wrong, 1), right / score.boxes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_arguments(parser)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--size", type=size_or_fit, help="the network's input: WIDTHxHEIGHT, or fit")
    parser.add_argument("--grey", action="store_true", help="take the colour out of the pictures")
    arguments = parser.parse_args()
    try:
        detector = sightd.Detector(arguments.model, threshold=MIN_SCORE, size=arguments.size)
        accuracies = evaluate(detector, dataset_from(arguments), grey=arguments.grey)
    except sightd.SightdError as error:
        raise SystemExit(str(error)) from None
    print(
        f"| label | boxes | AP@0.5 | precision at {DEFAULT_THRESHOLD} | recall at {DEFAULT_THRESHOLD} |\n"
        + "|---" * 5
        + "|"
    )
    for label, accuracy in accuracies.items():
        print("| {} | {} | {:.3f} | {:.2f} | {:.2f} |".format(label, *accuracy))


if __name__ == "__main__":
    main()
