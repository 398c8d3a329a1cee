"""Takes one camera's recorded frames through its pipeline, with its models in this process."""

import contextlib
import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sightd.config.schema import Camera
from sightd.core.errors import SightdError
from sightd.core.messages import Message, message
from sightd.core.records import DetectionResult, Frame, TimedFrame
from sightd.daemon.cameras.analysis import stage_specs
from sightd.daemon.cameras.preparation import load_pixel_kernels
from sightd.daemon.configuration import ResolvedConfig
from sightd.daemon.inference.closer_look import closer_input
from sightd.daemon.inference.loading import load_detector
from sightd.imaging.drawing import video_writer
from sightd.imaging.overlay import Overlay
from sightd.imaging.scaler import Scaler
from sightd.models.frame_detector import FrameDetector
from sightd.plugins.pipeline.events import EventTable
from sightd.plugins.pipeline.explain import Explainer, decode_with_left_out
from sightd.plugins.pipeline.runner import InferenceRequest, Pipeline
from sightd.plugins.pipeline.serialize import result_message
from sightd.plugins.registry import STAGES

log = logging.getLogger(__name__)


@dataclass
class ReplayCounts:
    frames: int = 0
    skipped: int = 0
    crops: int = 0
    failure: str | None = None


class Models(NamedTuple):
    detector: FrameDetector
    closer_look: FrameDetector | None


def load_models(resolved: ResolvedConfig, cameras: Sequence[Camera]) -> dict[str, Models]:
    """Returns each camera's models by its name. Cameras share those that they have in common."""
    cards = {camera.name: (resolved.card_of(camera), resolved.closer_cards.get(camera.name)) for camera in cameras}
    loaded: list[FrameDetector] = []
    for card in resolved.engine_cards:
        if any(card in pair for pair in cards.values()):
            with resolved.blame_model(card):
                loaded.append(load_detector(card, replace(resolved.config.engine, gpu_tuning=0)))

    def detector_of(card: object) -> FrameDetector:
        return next(detector for detector in loaded if detector.card == card)

    return {
        name: Models(detector_of(own), detector_of(closer) if closer else None) for name, (own, closer) in cards.items()
    }


class Player:
    def __init__(self, camera: Camera, models: Models, *, explain: bool = False) -> None:
        self._camera, self._explain, self.counts = camera, explain, ReplayCounts()
        self._detector, self._closer_look = models
        self._pipeline = Pipeline(
            camera.rules, stage_specs(camera), self._stop_at_fault, load_kernels=load_pixel_kernels
        )
        self._events = EventTable(camera.name, run="replay")
        self._explainer = Explainer(self._pipeline)

    def play(self, frames: Iterable[TimedFrame], drawing: Path | None = None) -> Generator[Message, None, None]:
        """A file that fails takes its camera offline, and the others go on."""
        time, overlay, scaler, append = 0.0, Overlay(self._camera.rules), Scaler(), None
        with contextlib.ExitStack() as stack:
            for timed in self._until_failure(frames):
                if not self.counts.frames:
                    yield self._state("online", timed.time)
                time, (content, *events) = timed.time, self._analyse(timed)
                if drawing:
                    append = append or stack.enter_context(video_writer(drawing))
                    rgb = scaler.scale(timed.frame, timed.frame.format.upright_size)
                    append(overlay.draw(rgb, content, events), time)
                yield from (content, *events)
        state = "offline" if self.counts.failure else "ended"
        yield from self._events.end_all(state, time)
        yield self._state(state, time) | ({"reason": self.counts.failure} if self.counts.failure else {})

    def _until_failure(self, frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
        try:
            yield from frames
        except SightdError as error:
            log.error("%s: %s", self._camera.name, error)
            self.counts.failure = str(error)

    def _analyse(self, timed: TimedFrame) -> list[Message]:
        size, is_classifier = timed.frame.format.upright_size, self._detector.card.head == "classifier"
        spec = self._detector.input
        result = self._pipeline.process(
            timed, self._detect, None if is_classifier else spec.nominal_size(size), spec.grid(size)
        )
        assert result is not None
        self.counts.frames += 1
        self.counts.skipped += result.scene.skipped
        self.counts.crops += len(result.crops)
        content = result_message(result, self._camera.rules)
        if self._explain:
            content |= self._explainer.fields(result)
        return [content, *self._events.apply(result.changes)]

    def _detect(self, frame: Frame, request: InferenceRequest) -> DetectionResult:
        if request.purpose == "closer look" and (closer := self._closer_look):
            spec = closer_input(closer.card, closer.input)
            return closer.run(*spec.select(frame, request.crop))(request.threshold, None)
        decode = self._detector.run(*self._detector.input.select(frame, request.crop, request.windows))
        explain_at = self._camera.rules.threshold if self._explain else None
        result = decode_with_left_out(decode, request.threshold, request.labels, explain_at)
        self._explainer.note(request, result)
        return result

    def _state(self, state: str, time: float) -> Message:
        return message("camera", camera=self._camera.name, seq=0, time=round(time, 3), state=state)

    def _stop_at_fault(self, stage: str, call: Callable[[], object]) -> None:
        try:
            call()
        except Exception as cause:
            raise SightdError(f'{self._camera.name}: "{stage}" failed: {STAGES.explain(cause)}') from None
