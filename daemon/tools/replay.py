"""Runs a configuration's files as fast as they go, on their own clock, so that every run gives the same messages."""

import contextlib
import heapq
import itertools
import logging
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sightd.config.schema import Camera
from sightd.core.errors import SightdError
from sightd.core.messages import Message, message
from sightd.core.records import DetectionResult, Frame, TimedFrame
from sightd.daemon.cameras.analysis import stage_specs
from sightd.daemon.configuration import ResolvedConfig, camera_for, resolve_config
from sightd.daemon.inference.loading import load_detector
from sightd.daemon.tools.replay_sources import drawing_paths, replayable_cameras, timed_frames
from sightd.imaging.drawing import video_writer
from sightd.imaging.overlay import Overlay
from sightd.imaging.scaler import Scaler
from sightd.models.frame_detector import FrameDetector
from sightd.plugins.pipeline.events import EventTable
from sightd.plugins.pipeline.runner import InferenceRequest, Pipeline
from sightd.plugins.pipeline.scene import DebugNote, Sighting
from sightd.plugins.pipeline.serialize import explanation_fields, result_message
from sightd.plugins.registry import STAGES

log = logging.getLogger(__name__)

# Detectors give dozens of boxes below this, on nothing at all.
_FAINTEST_EXPLAINED = 0.2


@dataclass
class ReplayCounts:
    frames: int = 0
    skipped: int = 0
    crops: int = 0
    failure: str | None = None


@dataclass
class Replay:
    """No output is opened, so the history and the subscribers of a running daemon hear nothing of it."""

    path: Path
    cameras: Sequence[str] = ()
    source: str | None = None
    explain: bool = False
    draw: Path | None = None
    counts: dict[str, ReplayCounts] = field(default_factory=dict)

    def messages(self) -> Generator[Message, None, None]:
        """Those of all cameras, in the order of their times."""
        stand_in = None if self.source is None else camera_for(self.source)
        # A file that is replaced or left out need not be there.
        resolved = resolve_config(self.path, needs_files=not (stand_in or self.cameras), stand_in=stand_in)
        cameras = replayable_cameras(resolved.config.cameras, self.cameras, stand_in)
        inputs = [Path(camera.address) for camera in (*resolved.config.cameras, *cameras)]
        drawings = drawing_paths(self.draw, cameras, inputs) if self.draw else {}
        detectors, seq = _load_models(resolved, cameras), itertools.count(1)
        with contextlib.ExitStack() as stack:
            plays = []
            for camera in cameras:
                counts = self.counts[camera.name] = ReplayCounts()
                player = _Player(camera, detectors[camera.name], counts, explain=self.explain)
                plays.append(stack.enter_context(contextlib.closing(player.play(drawings.get(camera.name)))))
            for content in heapq.merge(*plays, key=lambda content: content["time"]):
                yield content | {"seq": next(seq)} if "seq" in content else content


def _load_models(resolved: ResolvedConfig, cameras: Sequence[Camera]) -> Mapping[str, FrameDetector]:
    detectors: dict[str, FrameDetector] = {}
    for card in resolved.cards:
        if names := [camera.name for camera in cameras if resolved.card_of(camera) == card]:
            with resolved.blame_model(card):
                detectors |= dict.fromkeys(names, load_detector(card, replace(resolved.config.engine, gpu_tuning=0)))
    return detectors


class _Player:
    def __init__(self, camera: Camera, detector: FrameDetector, counts: ReplayCounts, *, explain: bool) -> None:
        self._camera, self._detector, self._counts, self._explain = camera, detector, counts, explain
        self._pipeline = Pipeline(camera.rules, stage_specs(camera), self._stop_at_fault)
        self._events = EventTable(camera.name, run="replay")
        self._left_out: list[DebugNote] = []

    def play(self, drawing: Path | None) -> Generator[Message, None, None]:
        """A file that fails takes its camera offline, and the others go on."""
        time, overlay, scaler, append = 0.0, Overlay(self._camera.rules), Scaler(), None
        with contextlib.ExitStack() as stack:
            for timed in self._frames():
                if not self._counts.frames:
                    yield self._state("online", timed.time)
                time, (content, *events) = timed.time, self._analyse(timed)
                if drawing:
                    append = append or stack.enter_context(video_writer(drawing))
                    rgb = scaler.scale(timed.frame, timed.frame.format.upright_size)
                    append(overlay.draw(rgb, content, events), time)
                yield from (content, *events)
        state = "offline" if self._counts.failure else "ended"
        yield from self._events.end_all(state, time)
        yield self._state(state, time) | ({"reason": self._counts.failure} if self._counts.failure else {})

    def _frames(self) -> Iterator[TimedFrame]:
        try:
            yield from timed_frames(self._camera)
        except SightdError as error:
            log.error("%s: %s", self._camera.name, error)
            self._counts.failure = str(error)

    def _analyse(self, timed: TimedFrame) -> list[Message]:
        size, is_classifier = timed.frame.format.upright_size, self._detector.card.head == "classifier"
        result = self._pipeline.process(
            timed, self._detect, None if is_classifier else self._detector.input.nominal_size(size)
        )
        assert result is not None
        self._counts.frames += 1
        self._counts.skipped += result.scene.skipped
        self._counts.crops += len(result.crops)
        content = result_message(result, self._camera.rules)
        if self._explain:
            result.scene.rejected += self._left_out
            result.scene.rejected.sort(key=lambda note: -note.sighting.score if note.sighting else 0)
            content |= explanation_fields(result)
        return [content, *self._events.apply(result.changes)]

    def _detect(self, frame: Frame, request: InferenceRequest) -> DetectionResult:
        decode = self._detector.infer(frame, crop=request.crop)
        result = decode(request.threshold, request.labels)
        # Decoded apart, so that explaining changes no result.
        if self._explain:
            self._left_out = self._left_out if request.crop else []
            faint = decode(min(request.threshold, _FAINTEST_EXPLAINED), request.labels).detections
            unwanted = decode(self._camera.rules.threshold, None).detections
            for found in dict.fromkeys([*unwanted, *faint]):
                if found not in result.detections:
                    sighting = Sighting(found.label, found.class_id, found.score, found.box)
                    self._left_out.append(self._pipeline.why_left_out(sighting))
        return result

    def _state(self, state: str, time: float) -> Message:
        return message("camera", camera=self._camera.name, seq=0, time=round(time, 3), state=state)

    def _stop_at_fault(self, stage: str, call: Callable[[], object]) -> None:
        try:
            call()
        except Exception as cause:
            raise SightdError(f'{self._camera.name}: "{stage}" failed: {STAGES.explain(cause)}') from None
