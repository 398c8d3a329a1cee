"""Videos at a chosen rate, set into a larger frame, and taken through stages with a real detector."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from sightd.backends.options import compile_options
from sightd.core.records import Bytes, Frame, FrameFormat
from sightd.core.rules import CameraRules
from sightd.imaging.scaler import Scaler
from sightd.imaging.video import read_video
from sightd.models.cards.resolve import resolve_card
from sightd.models.frame_detector import FrameDetector
from sightd.plugins.pipeline.runner import Outcome, Pipeline, drive
from sightd.plugins.protocols import Stage
from sightd.plugins.registry import STAGES

Shot = tuple[int, float, Frame]
"""A frame with its number and time."""


def load_detector(model: str) -> FrameDetector:
    return FrameDetector(resolve_card(model), None, "auto", compile_options(1))


def shots_of(video: Path, every: int = 1) -> Iterator[Shot]:
    return ((number, it.offset, it.frame) for number, it in enumerate(read_video(video)) if number % every == 0)


def set_into(shots: Iterator[Shot], surround: Bytes, corner: tuple[int, int]) -> Iterator[Shot]:
    """Unscaled, at `corner` of the RGB picture `surround`. Each frame is valid until the next."""
    canvas, scaler, (left, top) = np.array(surround), Scaler(), corner
    large = Frame(FrameFormat("rgb24", canvas.shape[1], canvas.shape[0]), (canvas.reshape(len(canvas), -1),))
    for number, time, frame in shots:
        width, height = frame.format.upright_size
        canvas[top : top + height, left : left + width] = scaler.scale(frame, (width, height))
        yield number, time, large


def default_stage(name: str, rules: CameraRules) -> Stage:
    return STAGES.load(name)(STAGES.load(name).Options(), rules)


def default_pipeline(stages: Sequence[str], rules: CameraRules) -> Pipeline:
    return Pipeline(rules, [(name, partial(default_stage, name)) for name in stages])


def analyse(pipeline: Pipeline, detector: FrameDetector, shot: Shot) -> Outcome:
    number, time, frame = shot
    steps = pipeline.steps(frame, number, time, time, detector.size)
    return drive(steps, lambda look: detector.detect(frame, look.threshold, look.labels, crop=look.crop))
