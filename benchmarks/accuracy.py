"""COCO mAP of catalogue models, through `sightd.Detector`."""

import argparse
import contextlib
import io
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import sightd
from sightd.imaging.pictures import read_picture

THRESHOLD = 0.01


def mean_average_precision(model: str, folder: Path, backend: str = "auto") -> tuple[float, float]:
    """mAP@0.5 and mAP@0.5:0.95 on a folder that holds `instances.json` and `images/`."""
    detector = sightd.Detector(model, backend, THRESHOLD)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(folder / "instances.json")
        categories = {category["name"]: category["id"] for category in truth.cats.values()}
        results = []
        for image in truth.imgs.values():
            for found in detector.detect(read_picture(folder / "images" / image["file_name"])):
                left, top, right, bottom = found.box
                box = [left, top, right - left, bottom - top]
                results.append(
                    {"image_id": image["id"], "category_id": categories[found.label], "bbox": box, "score": found.score}
                )
        truth.dataset.setdefault("info", {})
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[1]), float(evaluation.stats[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="a folder with instances.json and images/")
    parser.add_argument("models", nargs="*", default=["yolov3-tiny", "yolo-fastest-1.1", "yolo-fastest-1.1-xl"])
    arguments = parser.parse_args()
    print("| model | mAP@0.5 | mAP@0.5:0.95 |\n|---|---|---|")
    for model in arguments.models:
        print("| {} | {:.3f} | {:.3f} |".format(model, *mean_average_precision(model, arguments.coco)))


if __name__ == "__main__":
    main()
