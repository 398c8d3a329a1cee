"""Takes one camera's frames through its stages and its detector. `run` and `replay` both use it."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from sightd.core import limits
from sightd.core.labels import is_among
from sightd.core.records import Box, Detection, DetectionResult, Frame, Rectangle, Size, TimedFrame
from sightd.core.rules import CameraRules
from sightd.imaging.network_input import WindowGrid
from sightd.imaging.pixel_kernels import NumpyPixelKernels, PixelKernels
from sightd.plugins.pipeline.recorder import EndAll, EventRecorder, FrameChanges
from sightd.plugins.pipeline.scene import DebugNote, Scene, Sighting
from sightd.plugins.protocols import Stage

Purpose = Literal["frame", "crop", "closer look"]
_CLOSER_LOOK_MIN_SCORE = 0.1


@dataclass(frozen=True)
class InferenceRequest:
    threshold: float
    labels: tuple[str, ...] | None
    crop: Rectangle | None = None
    purpose: Purpose = "frame"
    windows: tuple[Rectangle, ...] = ()
    """The parts of the network's input to run, if not all of it."""


Detect = Callable[[Frame, InferenceRequest], DetectionResult | None]
"""Blocks for one inference. It returns None for a crop that there is no time for, and for a frame to be dropped."""


@dataclass(frozen=True)
class StageSpec:
    name: str
    make: Callable[[Any, CameraRules], Stage]
    options: Any = None


@dataclass(frozen=True)
class FrameResult:
    scene: Scene
    changes: FrameChanges
    crops: list[Rectangle]
    invalid_boxes: int


class StageGuard(Protocol):
    def __call__(self, stage: str, call: Callable[[], object], /) -> object:
        """Makes each call into a stage. If it swallows an exception, the frame goes on to the next stage."""


class Pipeline:
    def __init__(
        self,
        rules: CameraRules,
        specs: Sequence[StageSpec],
        guard: StageGuard = lambda _, call: call(),
        first_track_id: int = 1,
        load_kernels: Callable[[], PixelKernels] = NumpyPixelKernels,
    ) -> None:
        self._load_kernels = load_kernels
        self.rules, self._specs, self._guard = rules, specs, guard
        self._track_ids = itertools.count(first_track_id)
        self._events = EventRecorder()
        self.reset()

    def reset(self) -> None:
        """Makes every stage anew, and so forgets the tracks. The caller ends their events."""
        self._stages: list[tuple[StageSpec, Stage]] = []
        self._size: Size | None = None
        self._detected = DetectionResult([])
        self._last_boxes: list[Box] = []
        self._events.changes.clear()
        self.reconfigure(self.rules, self._specs)

    def reconfigure(self, rules: CameraRules, specs: Sequence[StageSpec]) -> None:
        """Keeps each stage that is unchanged or has a `reconfigure` method, and makes the others anew."""
        previous = {spec.name: (spec, stage) for spec, stage in self._stages}
        rules_changed, self.rules, self._specs, self._stages = rules != self.rules, rules, specs, []

        def add(spec: StageSpec) -> None:
            old_spec, stage = previous.get(spec.name, (None, None))
            if rules_changed or spec != old_spec:
                if reconfigure := getattr(stage, "reconfigure", None):
                    reconfigure(spec.options, rules)
                else:
                    stage = None
            self._stages.append((spec, spec.make(spec.options, rules) if stage is None else stage))

        for spec in specs:
            self._call(spec.name, add, spec)
        floors = (getattr(stage, "least_score", 1.0) for _, stage in self._stages)
        self._min_score = min([rules.lowest_threshold, *floors])
        self._must_detect = True
        self._must_see: list[Box] | None = None
        """None for the whole frame."""

    def process(
        self,
        timed: TimedFrame,
        detect: Detect,
        network_size: Size | None = None,
        grid: WindowGrid | None = None,
        *,
        may_be_last: bool = False,
    ) -> FrameResult | None:
        """Returns None if `detect` has dropped the frame."""
        frame, crops = timed.frame, list[Rectangle]()
        self._check_size(frame.format.upright_size)

        def detect_crop(crop: Rectangle) -> list[Sighting] | None:
            if (
                found := detect(frame, InferenceRequest(self._min_score, self.rules.wanted_labels, crop, "crop"))
            ) is None:
                return None
            crops.append(crop)
            return self._sightings(found)

        def look_closer(crop: Rectangle) -> list[Detection] | None:
            found = detect(frame, InferenceRequest(_CLOSER_LOOK_MIN_SCORE, None, crop, "closer look"))
            return found.detections if found else None

        scene = Scene(frame, timed.time, self._events, self._track_ids.__next__, network_size, detect_crop)
        scene.look_closer = look_closer if network_size and self.rules.has_closer_look else None
        scene.must_look, scene.last_boxes, scene.may_be_last = self._must_detect, self._last_boxes, may_be_last
        scene.must_see = [(0, 0, *scene.size)] if self._must_see is None else list(self._must_see)
        scene.grid, scene.last_found, scene.load_kernels = grid, self._detected.detections, self._load_kernels
        self._run_stages("prepare", scene)
        if scene.must_look or not scene.skipped:
            # Should this frame be dropped, the next one must not be skipped.
            scene.skipped, self._must_detect = False, True
            if (found := self._detect(scene, detect)) is None:
                return None
            self._detected = found
        else:
            scene.windows = None
        scene.sightings = self._sightings(self._detected, scene.windows.kept if scene.windows else ())
        self._run_stages("process", scene)
        self._finish(scene)
        changes, self._events.changes = self._events.changes, []
        recorded = FrameChanges(timed.number, timed.time, timed.wall_time, changes, list(scene.tracks))
        return FrameResult(scene, recorded, crops, self._detected.invalid_boxes)

    def why_left_out(self, sighting: Sighting) -> DebugNote:
        """Explains a box that the detector was not even asked for."""
        if (labels := self.rules.labels) and not is_among(sighting.label, labels):
            return DebugNote("labels", f"{sighting.label} is not among {', '.join(labels)}", sighting)
        if sighting.score < self.rules.threshold_for(sighting.label):
            return DebugNote("threshold", self._too_weak(sighting), sighting)
        return DebugNote("limit", f"a frame has at most {limits.MAX_DETECTIONS} boxes", sighting)

    def _detect(self, scene: Scene, detect: Detect) -> DetectionResult | None:
        request = InferenceRequest(self._min_score, self.rules.wanted_labels)
        if windows := scene.windows:
            if (found := detect(scene.frame, replace(request, windows=windows.rectangles))) is None:
                return None
            whole, cut = windows.news_among(found.detections)
            if not (strong := [seen for seen in self._sightings(DetectionResult(cut)) if not seen.weak]):
                return DetectionResult(windows.joined(whole), found.invalid_boxes)
            scene.remark("windows", "a window shows only a part of it, so the detector sees the whole frame", strong[0])
            scene.windows = None
        return detect(scene.frame, request)

    def _check_size(self, size: Size) -> None:
        if self._size not in (None, size):
            self.reset()
            self._events.changes.append(EndAll("resized"))
        self._size = size

    def _run_stages(self, method: str, scene: Scene) -> None:
        for spec, stage in self._stages:
            if bound := getattr(stage, method, None):
                self._call(spec.name, bound, scene)

    def _call(self, stage: str, function: Callable[[Any], object], argument: object) -> None:
        self._events.stage = stage
        self._guard(stage, lambda: function(argument))

    def _finish(self, scene: Scene) -> None:
        for sighting in scene.sightings:
            if sighting.weak:
                scene.reject(sighting, "threshold", self._too_weak(sighting))
        scene.sightings.sort(key=lambda sighting: -sighting.score)
        held_back = (note.sighting for note in scene.rejected if note.sighting and note.sighting.track)
        self._last_boxes = [sighting.box for sighting in (*scene.sightings, *held_back)]
        self._must_detect = scene.look_again
        self._must_see = None if scene.look_again and not scene.look_at else scene.look_at

    def _too_weak(self, sighting: Sighting) -> str:
        # Rounded down, so that it never seems to equal the threshold.
        shown = int(sighting.score * 1000) / 1000
        return f"its score {shown:.3f} is under {self.rules.threshold_for(sighting.label):g}"

    def _sightings(self, result: DetectionResult, kept: Collection[Detection] = ()) -> list[Sighting]:
        threshold_for, kept = self.rules.threshold_for, set(kept)
        return [
            Sighting(
                *(found.label, found.class_id, found.score, found.box),
                # In the detector's own precision, where a score that equals the threshold passes.
                weak=found.score < threshold_for(found.label) - 1e-7,
                kept=found in kept,
            )
            for found in result.detections
        ]
