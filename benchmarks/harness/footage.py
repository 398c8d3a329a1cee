"""Videos at a chosen rate, set into a larger frame, and taken through stages with a real detector."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sightd.backends.options import compile_options
from sightd.core.messages import Message
from sightd.core.records import Bytes, Detection, DetectionResult, Frame, FrameFormat, Size, TimedFrame
from sightd.core.rules import CameraRules
from sightd.imaging.network_input import WindowGrid
from sightd.imaging.scaler import Scaler
from sightd.imaging.video import read_video
from sightd.models.cards.resolve import resolve_card
from sightd.models.frame_detector import FrameDetector
from sightd.plugins.pipeline.events import EventTable
from sightd.plugins.pipeline.runner import Detect, FrameResult, Pipeline, StageSpec
from sightd.plugins.protocols import Stage
from sightd.plugins.registry import STAGES

NumberedFrame = tuple[int, float, Frame]
"""A frame with its number and time."""


def load_detector(model: str) -> FrameDetector:
    return FrameDetector(resolve_card(model), None, "auto", compile_options(1))


def read_frames(video: Path, every: int = 1) -> Iterator[NumberedFrame]:
    return (
        (number, decoded.offset, decoded.frame)
        for number, decoded in enumerate(read_video(video))
        if number % every == 0
    )


def set_into(frames: Iterator[NumberedFrame], surround: Bytes, corner: tuple[int, int]) -> Iterator[NumberedFrame]:
    """Pastes each frame, unscaled, at `corner` of the RGB picture `surround`. Each frame is valid until the next."""
    canvas, scaler, (left, top) = np.array(surround), Scaler(), corner
    large = Frame(FrameFormat("rgb24", canvas.shape[1], canvas.shape[0]), (canvas.reshape(len(canvas), -1),))
    for number, time, frame in frames:
        width, height = frame.format.upright_size
        canvas[top : top + height, left : left + width] = scaler.scale(frame, (width, height))
        yield number, time, large


def default_stage(name: str, rules: CameraRules) -> Stage:
    return STAGES.load(name)(STAGES.load(name).Options(), rules)


class DefaultPipeline(Pipeline):
    """The named stages with their default options. `messages` collects their events."""

    def __init__(self, stages: Sequence[str], rules: CameraRules) -> None:
        super().__init__(rules, [StageSpec(name, STAGES.load(name), STAGES.load(name).Options()) for name in stages])
        self.events, self.messages = EventTable(rules.name, run=""), list[Message]()

    def analyse(
        self, numbered: NumberedFrame, detect: Detect, network_size: Size | None = None, grid: WindowGrid | None = None
    ) -> FrameResult:
        number, time, frame = numbered
        result = self.process(TimedFrame(frame, number, time, time), detect, network_size, grid)
        self.messages += self.events.apply(result.changes)
        return result


def cached_detect(detector: FrameDetector) -> Detect:
    """Caches its inferences, so that several pipelines can share them. Make a new one for each frame."""
    infer = functools.cache(lambda frame, crop: detector.infer(frame, crop=crop))
    return lambda frame, request: infer(frame, request.crop)(request.threshold, request.labels)


def detect_among(detections: Sequence[Detection]) -> Detect:
    """Stands in for a detector that finds these."""
    return lambda _, request: DetectionResult([found for found in detections if found.score >= request.threshold])
