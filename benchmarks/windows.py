"""The engine's time with the `windows` stage and without it, on the same frames, as one thread's CPU time."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.harness.footage import DefaultPipeline, NumberedFrame, load_detector
from benchmarks.harness.mot import Identified, idf1, read_truth
from benchmarks.harness.report import describe_machine, print_heading, print_row
from sightd.config.pipeline_reader import DEFAULT_STAGES
from sightd.core.labels import default_event_labels
from sightd.core.records import DetectionResult, Frame, FrameFormat, Size
from sightd.core.rules import CameraRules
from sightd.daemon.cameras.capture import RateLimit
from sightd.daemon.inference.closer_look import closer_input
from sightd.imaging.scaler import Scaler
from sightd.imaging.video import read_video
from sightd.plugins.pipeline.runner import InferenceRequest


class Run:
    """One video through one pipeline. The model is loaded anew, so every size is planned within the time."""

    def __init__(self, model: str, stages: list[str]) -> None:
        self._detector = detector = load_detector(model)
        labels = detector.card.labels
        rules = CameraRules(model_labels=labels, event_labels=frozenset(default_event_labels(labels)))
        self._pipeline = DefaultPipeline(stages, replace(rules, has_closer_look=True))
        self._scaler, self._sizes = Scaler(), set[Size]()
        self.engine = self.planned = self.total = 0.0
        """Seconds: in the engine, there if every size were planned already, and in the whole pipeline."""
        self.people: list[Identified] = []

    @property
    def visits(self) -> int:
        return sum(event["kind"] == "visit" and event["phase"] == "start" for event in self._pipeline.messages)

    def analyse(self, numbered: NumberedFrame) -> None:
        spec, size, started = self._detector.input, numbered[2].format.upright_size, time.thread_time()
        scene = self._pipeline.analyse(numbered, self._detect, spec.nominal_size(size), spec.grid(size)).scene
        self.total += time.thread_time() - started
        self.people.append(
            [(seen.track.id, seen.box) for seen in scene.sightings if seen.track and seen.label == "person"]
        )

    def _detect(self, frame: Frame, request: InferenceRequest) -> DetectionResult:
        detector = self._detector
        spec = closer_input(detector.card, detector.input) if request.purpose == "closer look" else detector.input
        picture, region = spec.select(frame, request.crop, request.windows)
        # The camera's process resizes the frame, so that is not the engine's time.
        picture = self._resized(picture, (region.placement.width, region.placement.height))
        sizes = {(x1 - x0, y1 - y0) for x0, y0, x1, y1 in region.windows} or {region.placement.canvas}
        times = []
        for _ in range(1 if sizes <= self._sizes else 2):
            started = time.thread_time()
            result = detector.run(picture, region)(request.threshold, request.labels)
            times.append(time.thread_time() - started)
        self._sizes |= sizes
        self.engine, self.planned, self.total = (
            self.engine + times[0],
            self.planned + times[-1],
            self.total - sum(times[1:]),
        )
        return result

    def _resized(self, frame: Frame, size: Size) -> Frame:
        pixels = self._detector.input.preprocessing.pixel_format
        return Frame(FrameFormat(pixels, *size), (self._scaler.scale(frame, size, pixels).reshape(size[1], -1),))


def due_frames(video: Path, fps: float) -> Iterator[NumberedFrame]:
    limit = RateLimit(fps)
    for number, timed in enumerate(read_video(video)):
        if limit.seconds_until_due(timed.offset) < timed.interval / 2:
            limit.count_frame(timed.offset)
            yield number, timed.offset, timed.frame


def compare(model: str, video: Path, fps: float) -> list[str]:
    off, on = Run(model, [stage for stage in DEFAULT_STAGES if stage != "windows"]), Run(model, list(DEFAULT_STAGES))
    numbers = []
    for numbered in due_frames(video, fps):
        numbers.append(numbered[0])
        off.analyse(numbered)
        on.analyse(numbered)
    ratios = off.engine / on.engine, off.planned / on.planned, off.total / on.total
    identities = ""
    if video.with_suffix(".gt.txt").exists():
        truth = read_truth(video)
        identities = ", ".join(f"{idf1([truth.get(n, {}) for n in numbers], run.people):.3f}" for run in (off, on))
    return [str(len(numbers)), *(f"{ratio:.2f}" for ratio in ratios), f"{off.visits}, {on.visits}", identities]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+", help="one with a NAME.gt.txt is also scored, by py-motmetrics")
    parser.add_argument("--models", nargs="+", default=["starter", "nanodet-plus-m-416"], metavar="MODEL")
    parser.add_argument("--fps", type=float, default=5)
    arguments = parser.parse_args()
    print(describe_machine())
    gains = "engine, times less", "once planned", "whole pipeline"
    print_heading("model", "video", "frames", *gains, "visits: off, on", "IDF1: off, on")
    for model in arguments.models:
        for video in arguments.videos:
            print_row([Path(model).stem, video.stem, *compare(model, video, arguments.fps)])


if __name__ == "__main__":
    main()
