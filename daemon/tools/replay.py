"""Runs a configuration's files as fast as they go, on their own clock, so that every run gives the same messages."""

import contextlib
import heapq
import itertools
import logging
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sightd.config.schema import Camera
from sightd.core.errors import SightdError
from sightd.core.messages import Message, message
from sightd.core.records import DetectionResult, Frame
from sightd.daemon.cameras.analysis import make_pipeline, network_size
from sightd.daemon.configuration import ResolvedConfig, camera_for, resolve_config
from sightd.daemon.inference.loading import load_detector
from sightd.daemon.tools.replay_sources import Moment, drawing_paths, moments_of, replayable_cameras
from sightd.imaging.drawing import video_writer
from sightd.imaging.overlay import Overlay
from sightd.imaging.scaler import Scaler
from sightd.models.cards.card import ModelCard
from sightd.models.frame_detector import FrameDetector
from sightd.plugins.pipeline.runner import Continuity, Look, Outcome, drive
from sightd.plugins.pipeline.scene import DebugNote, Sighting
from sightd.plugins.pipeline.serialize import explanation_fields, outcome_message
from sightd.plugins.registry import STAGES

log = logging.getLogger(__name__)

# Detectors give dozens of boxes below this, on nothing at all.
_FAINTEST_EXPLAINED = 0.2


@dataclass(frozen=True)
class ReplayChoices:
    cameras: Sequence[str] = ()
    source: str | None = None
    explain: bool = False
    draw: Path | None = None


@dataclass
class Tally:
    frames: int = 0
    skipped: int = 0
    crops: int = 0
    failure: str | None = None


@dataclass
class Replay:
    """No output is opened, so the history and the subscribers of a running daemon hear nothing of it."""

    path: Path
    choices: ReplayChoices
    tallies: dict[str, Tally] = field(default_factory=dict)

    def messages(self) -> Generator[Message, None, None]:
        """Those of all cameras, in the order of their times."""
        stand_in = None if self.choices.source is None else camera_for(self.choices.source)
        # A file that is replaced or left out need not be there.
        setup = resolve_config(self.path, needs_files=not (stand_in or self.choices.cameras), stand_in=stand_in)
        cameras = replayable_cameras(setup.config.cameras, self.choices.cameras, stand_in)
        inputs = [Path(it.address) for it in (*setup.config.cameras, *cameras)]
        drawings = drawing_paths(self.choices.draw, cameras, inputs) if self.choices.draw else {}
        detectors, seq = _load_models(setup, cameras), itertools.count(1)
        with contextlib.ExitStack() as stack:
            plays = []
            for camera in cameras:
                tally = self.tallies[camera.name] = Tally()
                player = _Player(setup, camera, detectors[camera.name], tally, explain=self.choices.explain)
                plays.append(stack.enter_context(contextlib.closing(player.play(drawings.get(camera.name)))))
            for content in heapq.merge(*plays, key=lambda it: it["time"]):
                yield content | {"seq": next(seq)} if "seq" in content else content


def _load_models(setup: ResolvedConfig, cameras: Sequence[Camera]) -> Mapping[str, FrameDetector]:
    cards: list[ModelCard] = []
    loaded: list[FrameDetector] = []
    for card in map(setup.card_of, cameras):
        if card not in cards:
            try:
                loaded.append(load_detector(card, replace(setup.config.engine, gpu_tuning=0)))
            except SightdError as error:
                raise setup.blame_model(error, card) from None
            cards.append(card)
    return {camera.name: loaded[cards.index(setup.card_of(camera))] for camera in cameras}


class _Player:
    def __init__(
        self, setup: ResolvedConfig, camera: Camera, detector: FrameDetector, tally: Tally, *, explain: bool
    ) -> None:
        self._engine, self._camera, self._detector = setup.config.engine, camera, detector
        self._tally, self._explain = tally, explain
        self._pipeline = make_pipeline(camera, Continuity(camera.name, run="replay"), self._stop_at_fault)
        self._left_out: list[DebugNote] = []

    def play(self, drawing: Path | None) -> Generator[Message, None, None]:
        """A file that fails takes its camera offline, and the others go on."""
        time, overlay, scaler, append = 0.0, Overlay(self._camera.rules), Scaler(), None
        with contextlib.ExitStack() as stack:
            for moment in self._moments():
                if not self._tally.frames:
                    yield self._state("online", moment.time)
                time, (content, *events) = moment.time, self._analyse(moment)
                if drawing:
                    append = append or stack.enter_context(video_writer(drawing))
                    rgb = scaler.scale(moment.frame, moment.frame.format.upright_size)
                    append(overlay.draw(rgb, content, events), time)
                yield from (content, *events)
        state = "offline" if self._tally.failure else "ended"
        yield from self._pipeline.interrupt(state, time)
        yield self._state(state, time) | ({"reason": self._tally.failure} if self._tally.failure else {})

    def _moments(self) -> Iterator[Moment]:
        try:
            yield from moments_of(self._camera)
        except SightdError as error:
            log.error("%s: %s", self._camera.name, error)
            self._tally.failure = str(error)

    def _analyse(self, moment: Moment) -> list[Message]:
        frame = moment.frame
        network = network_size(self._detector.card, self._engine, frame.format.upright_size)
        steps = self._pipeline.steps(frame, moment.number, moment.time, moment.time, network)
        outcome = drive(steps, lambda look: self._detect(frame, look))
        self._count(outcome)
        content = outcome_message(outcome, self._camera.rules, seq=0, frame=moment.number, time=moment.time, age=0)
        if self._explain:
            scene = outcome.scene
            scene.rejected = sorted(
                scene.rejected + self._left_out, key=lambda it: -it.sighting.score if it.sighting else 0
            )
            content |= explanation_fields(outcome)
        return [content, *outcome.events]

    def _detect(self, frame: Frame, look: Look) -> DetectionResult:
        decode = self._detector.infer(frame, crop=look.crop)
        findings = decode(look.threshold, look.labels)
        # Decoded apart, so that explaining changes no result.
        if self._explain:
            self._left_out = self._left_out if look.crop else []
            faint = decode(min(look.threshold, _FAINTEST_EXPLAINED), look.labels).detections
            unwanted = decode(self._camera.rules.threshold, None).detections
            for found in dict.fromkeys([*unwanted, *faint]):
                if found not in findings.detections:
                    sighting = Sighting(found.label, found.class_id, found.score, found.box)
                    self._left_out.append(self._pipeline.why_left_out(sighting))
        return findings

    def _count(self, outcome: Outcome) -> None:
        self._tally.frames += 1
        self._tally.skipped += outcome.scene.skipped
        self._tally.crops += len(outcome.crops)

    def _state(self, state: str, time: float) -> Message:
        return message("camera", camera=self._camera.name, seq=0, time=round(time, 3), state=state)

    def _stop_at_fault(self, stage: str, cause: Exception) -> None:
        raise SightdError(f'{self._camera.name}: "{stage}" failed: {STAGES.explain(cause)}') from None
