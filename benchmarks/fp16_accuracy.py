"""How far fp16 arithmetic moves mAP@0.5: `sightd eval` at both precisions, on a Cortex-A76 under qemu."""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness.report import print_heading, print_row
from tests.rigs.support.arm64 import arm_python, cross_build, install_for_arm, programs_needed
from tests.support.building import require_programs

MAX_CHANGE = 0.005


def write_sample(coco: Path, count: int, path: Path) -> int:
    """Annotations for the first pictures alone, and how many those are."""
    truth = json.loads((coco / "instances.json").read_text())
    truth["images"] = truth["images"][:count]
    kept = {image["id"] for image in truth["images"]}
    truth["annotations"] = [box for box in truth["annotations"] if box["image_id"] in kept]
    path.write_text(json.dumps(truth))
    return len(kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="a folder with instances.json and images/")
    parser.add_argument("models", nargs="*", default=["yolo-fastest-1.1"])
    parser.add_argument("--pictures", type=int, default=128, help="a picture takes about 40 s for each GFLOP")
    arguments = parser.parse_args()
    require_programs(*programs_needed())

    changes = []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        work = Path(folder)
        python = arm_python(cross_build(work), work / "site")
        install_for_arm(work / "site", "--no-deps", "pycocotools")
        pictures = write_sample(arguments.coco, arguments.pictures, work / "sample.json")

        def score(model: str, precision: str) -> float:
            files = arguments.coco.absolute() / "images", work / "sample.json"
            options = "--model", model, "--precision", precision, "--threads", "1", "--json"
            report, log = python("cortex-a76", "-m", "sightd", "eval", *files, *options, timeout=None)
            if "overflows fp16" in log:
                sys.exit(f"{model} fell back to fp32, so this would compare nothing")
            return float(json.loads(report)["map50"])

        scores = {
            model: [pool.submit(score, model, precision) for precision in ("fp32", "fp16")]
            for model in arguments.models
        }
        print_heading("model", "pictures", "mAP@0.5 in fp32", "in fp16", "change")
        for model, futures in scores.items():
            single, half = (future.result() for future in futures)
            print_row([model, str(pictures), f"{single:.4f}", f"{half:.4f}", f"{half - single:+.4f}"])
            changes.append(abs(half - single))
    if max(changes) > MAX_CHANGE:
        sys.exit(f"fp16 moved mAP@0.5 by more than {MAX_CHANGE}")


if __name__ == "__main__":
    main()
