"""Recall and precision for people in a video that is set, unscaled, into a still 2560x1440 frame."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import lap
import numpy as np
from PIL import Image

from benchmarks.harness.footage import (
    DefaultPipeline,
    NumberedFrame,
    cached_detect,
    load_detector,
    read_frames,
    set_into,
)
from benchmarks.harness.models import positive
from benchmarks.harness.mot import Truth, read_truth
from benchmarks.harness.report import print_heading, print_row
from sightd.config.pipeline_reader import DEFAULT_STAGES
from sightd.core.overlap import ious
from sightd.core.records import Box, Bytes
from sightd.core.rules import CameraRules
from sightd.models.frame_detector import FrameDetector

LARGE = (2560, 1440)
RULES = CameraRules(threshold=0.4, labels=("person",))
ALONE = ("motion", "second_look")
Method = Callable[[NumberedFrame], tuple[list[Box], int]]
"""The people in a frame, and the inferences that it took."""


@dataclass(frozen=True)
class Score:
    recall: float
    precision: float
    mean_inferences: float
    max_inferences: int


def score(method: Method, frames: Iterator[NumberedFrame], truth: Truth, corner: tuple[int, int]) -> Score:
    hits = reported = present = 0
    inferences = []
    for numbered in frames:
        boxes, count = method(numbered)
        people = [tuple(np.add(box, corner * 2)) for box in truth.get(numbered[0], {}).values()]
        if boxes and people:
            matching = ious(boxes, people) >= 0.5
            hits -= round(lap.lapjv(-matching.astype(float), extend_cost=True)[0])
        reported, present = reported + len(boxes), present + len(people)
        inferences.append(count)
    return Score(hits / present, hits / max(reported, 1), float(np.mean(inferences)), max(inferences))


def staged(detector: FrameDetector, stages: Sequence[str]) -> Method:
    pipeline = DefaultPipeline(stages, RULES)

    def method(numbered: NumberedFrame) -> tuple[list[Box], int]:
        result = pipeline.analyse(numbered, cached_detect(detector), detector.size)
        return [sighting.box for sighting in result.scene.sightings], len(result.crops) + (not result.scene.skipped)

    return method


def tiled(detector: FrameDetector) -> Method:
    """The whole frame and overlapping tiles of twice the network's size, joined by the usual suppression."""

    def method(numbered: NumberedFrame) -> tuple[list[Box], int]:
        frame, (width, height) = numbered[2], (2 * side for side in detector.size)
        lefts, tops = (
            np.linspace(0, whole - side, int(np.ceil((whole - side) / (0.8 * side))) + 1).astype(int).tolist()
            for whole, side in zip(frame.format.upright_size, (width, height), strict=True)
        )
        crops = [None, *((left, top, left + width, top + height) for left in lefts for top in tops)]
        found = [
            detection for crop in crops for detection in detector.detect(frame, 0.4, RULES.labels, crop=crop).detections
        ]
        kept: list[Box] = []
        for detection in sorted(found, key=lambda detection: -detection.score):
            if not (ious([detection.box], kept) > 0.45).any():
                kept.append(detection.box)
        return kept, len(crops)

    return method


def surround_of(name: str) -> Bytes:
    if name in ("grey", "black"):
        return np.full((*LARGE[::-1], 3), 114 if name == "grey" else 0, np.uint8)
    return np.asarray(Image.open(name).convert("RGB").resize(LARGE))


def main() -> None:
    methods = {
        "own-size": lambda detector: staged(detector, ()),
        "whole-frame": lambda detector: staged(detector, ()),
        "tiles": tiled,
        "second-look": lambda detector: staged(detector, ALONE),
        "default-pipeline": lambda detector: staged(detector, DEFAULT_STAGES),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="with its MOTChallenge truth beside it, as NAME.gt.txt")
    parser.add_argument("--model", default="yolo-fastest-1.1-xl")
    parser.add_argument("--every", type=positive, default=1, help="analyse one frame in this many")
    parser.add_argument("--corner", type=int, nargs=2, default=(896, 432), metavar=("LEFT", "TOP"))
    parser.add_argument("--surround", default="grey", help="grey, black or a picture")
    parser.add_argument("--methods", nargs="+", choices=methods, default=list(methods))
    arguments = parser.parse_args()
    for path in (arguments.video, arguments.video.with_suffix(".gt.txt")):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    size = next(read_frames(arguments.video))[2].format.upright_size
    if not all(0 <= start <= whole - side for start, whole, side in zip(arguments.corner, LARGE, size, strict=True)):
        parser.error("at that corner the {}x{} video does not fit into {}x{}".format(*size, *LARGE))
    detector, truth = load_detector(arguments.model), read_truth(arguments.video)
    print_heading("method", "recall", "precision", "inferences a frame", "at most")
    for name in arguments.methods:
        frames, corner = read_frames(arguments.video, arguments.every), (0, 0)
        if name != "own-size":
            corner = tuple(arguments.corner)
            frames = set_into(frames, surround_of(arguments.surround), corner)
        result = score(methods[name](detector), frames, truth, corner)
        print_row(
            [
                name,
                f"{result.recall:.3f}",
                f"{result.precision:.3f}",
                f"{result.mean_inferences:.2f}",
                result.max_inferences,
            ]
        )


if __name__ == "__main__":
    main()
