"""Each label's accuracy on COCO-format data, through `sightd.Detector` and pycocotools. Needs no PyTorch."""

import argparse
import contextlib
import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import sightd
from sightd.cli.arguments import size_or_fit
from training.data import Dataset, add_data_arguments, dataset_from

LEAST_SCORE = 0.01
USUAL_THRESHOLD = 0.4


class Accuracy(NamedTuple):
    """All at an overlap of 0.5. Precision and recall are at the usual threshold."""

    boxes: int
    average_precision: float
    precision: float
    recall: float


def evaluate(detector: sightd.Detector, dataset: Dataset, *, grey: bool = False) -> dict[str, Accuracy]:
    """`detector` should have the threshold `LEAST_SCORE`. Labels with no box in the data are left out."""
    labels, truths, results = list(dataset.labels), [], []
    if lacking := [label for label in labels if label not in detector.labels]:
        raise SystemExit(
            f"the model has no label {lacking[0]!r}; give --label with some of {', '.join(detector.labels)}"
        )
    for number, example in enumerate(dataset.examples):
        for box in example.boxes:
            truths.append(
                _record(number, dataset.label_of_category[box.category], box.corners, iscrowd=int(box.is_crowd))
            )
        rgb = example.read()
        for found in detector.detect(Image.fromarray(rgb).convert("L").convert("RGB") if grey else rgb):
            if found.label in labels:
                results.append(_record(number, labels.index(found.label), found.box, score=found.score))

    with contextlib.redirect_stdout(io.StringIO()):
        scoring = COCOeval(*(_coco(records, dataset) for records in (truths, results)), "bbox")
        scoring.params.iouThrs, scoring.params.maxDets = np.array([0.5]), [100]
        scoring.params.areaRng, scoring.params.areaRngLbl = scoring.params.areaRng[:1], ["all"]
        scoring.evaluate()
        scoring.accumulate()
    accuracies = {label: _accuracy(scoring, index) for index, label in enumerate(labels)}
    return {label: accuracy for label, accuracy in accuracies.items() if accuracy.boxes}


def _record(image: int, label: int, corners: tuple[float, ...], **more: float) -> dict[str, Any]:
    width, height = corners[2] - corners[0], corners[3] - corners[1]
    return {
        "image_id": image,
        "category_id": label,
        "bbox": [*corners[:2], width, height],
        "area": width * height,
        **more,
    }


def _coco(records: list[dict[str, Any]], dataset: Dataset) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(len(dataset.examples))],
        "categories": [{"id": label} for label in range(len(dataset.labels))],
        "annotations": [{"id": number, **record} for number, record in enumerate(records, 1)],
    }
    coco.createIndex()
    return coco


def _accuracy(scoring: COCOeval, label: int) -> Accuracy:
    boxes = reported = right = 0
    for image in scoring.evalImgs:
        if image and image["category_id"] == label:
            counted = (np.array(image["dtScores"]) >= USUAL_THRESHOLD) & ~image["dtIgnore"][0].astype(bool)
            boxes += int(np.sum(image["gtIgnore"] == 0))
            reported += int(counted.sum())
            right += int(np.sum(counted & (image["dtMatches"][0] > 0)))
    average_precision = float(scoring.eval["precision"][0, :, label].mean())
    return Accuracy(boxes, average_precision, right / max(reported, 1), right / max(boxes, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_arguments(parser)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--size", type=size_or_fit, help="the network's input: WIDTHxHEIGHT, or fit")
    parser.add_argument("--grey", action="store_true", help="take the colour out of the pictures")
    arguments = parser.parse_args()
    try:
        detector = sightd.Detector(arguments.model, threshold=LEAST_SCORE, size=arguments.size)
        accuracies = evaluate(detector, dataset_from(arguments), grey=arguments.grey)
    except sightd.SightdError as error:
        raise SystemExit(str(error)) from None
    print(
        f"| label | boxes | AP@0.5 | precision at {USUAL_THRESHOLD} | recall at {USUAL_THRESHOLD} |\n"
        + "|---" * 5
        + "|"
    )
    for label, accuracy in accuracies.items():
        print("| {} | {} | {:.3f} | {:.2f} | {:.2f} |".format(label, *accuracy))


if __name__ == "__main__":
    main()
