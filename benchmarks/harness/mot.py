"""Videos with MOTChallenge truth, a detector's boxes on them, and IDF1."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sightd.backends.options import compile_options
from sightd.core.records import Box, Detection, Frame
from sightd.imaging.video import read_video
from sightd.models.cards.resolve import resolve_card
from sightd.models.frame_detector import FrameDetector

MIN_IOU = 0.5
MIN_SCORE = 0.1

Identified = list[tuple[int, Box]]
"""The objects of one frame."""
Truth = dict[int, dict[int, Box]]
"""Boxes by frame, counted from 0, and by person."""


@dataclass(frozen=True)
class Shot:
    time: float
    frame: Frame
    detections: list[Detection]
    truth: dict[int, Box]


def read_truth(video: Path) -> Truth:
    """From the file beside it, without the boxes that are marked as not counted."""
    truth: Truth = {}
    rows = np.loadtxt(video.with_suffix(".gt.txt"), delimiter=",", ndmin=2).tolist()
    for number, identity, x, y, width, height, counted, *_ in rows:
        if counted:
            truth.setdefault(int(number) - 1, {})[int(identity)] = x, y, x + width, y + height
    return truth


def read_shots(video: Path, model: str, steps: Sequence[int] = (1,), threads: int = 1) -> dict[int, Shot]:
    """The people in each frame whose number is a multiple of a step. The truth is beside the video."""
    detector = FrameDetector(resolve_card(model), None, "auto", compile_options(threads))
    truth = read_truth(video)
    shots = {}
    for number, timed in enumerate(read_video(video)):
        if any(number % step == 0 for step in steps):
            people = detector.detect(timed.frame, MIN_SCORE, ("person",)).detections
            shots[number] = Shot(timed.offset, timed.frame, people, truth.get(number, {}))
    return shots


def idf1(truths: Iterable[dict[int, Box]], tracked: Iterable[Identified]) -> float:
    import motmetrics

    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for truth, found in zip(truths, tracked, strict=True):
        # Its own iou_matrix calls a function that NumPy 2 has removed.
        ious = motmetrics.distances.boxiou(_corner_and_size([*truth.items()])[:, None], _corner_and_size(found)[None])
        distances = np.where(ious >= MIN_IOU, 1 - ious, np.nan)
        accumulator.update(list(truth), [track for track, _ in found], distances)
    return float(motmetrics.metrics.create().compute(accumulator, metrics=["idf1"])["idf1"].iloc[0])


def _corner_and_size(objects: Identified) -> np.ndarray:
    return np.array([(x0, y0, x1 - x0, y1 - y0) for _, (x0, y0, x1, y1) in objects]).reshape(-1, 4)
