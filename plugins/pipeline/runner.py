"""Takes one camera's frames through its stages. Whoever drives it runs the detector, here or in a worker."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass

from sightd.core import limits
from sightd.core.messages import Message
from sightd.core.records import Box, DetectionResult, Frame, Rectangle, Size
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.events import EventBook
from sightd.plugins.pipeline.scene import DebugNote, Looks, Scene, Sighting
from sightd.plugins.protocols import Stage

StageMaker = Callable[[CameraRules], Stage]
FaultHandler = Callable[[str, Exception], None]


@dataclass(frozen=True)
class Look:
    """One inference. A crop may be refused with None; the whole frame may not."""

    threshold: float
    labels: tuple[str, ...] | None
    crop: Rectangle | None = None


@dataclass(frozen=True)
class Outcome:
    scene: Scene
    events: list[Message]
    crops: list[Rectangle]
    invalid_boxes: int


Steps = Generator[Look, DetectionResult | None, Outcome]


class Continuity:
    """What outlives a camera's stages, so that ids and counts go on after a reconnect or a reload."""

    def __init__(self, camera: str, run: str) -> None:
        self.events = EventBook(camera, run)
        self.track_ids = itertools.count(1)


class Pipeline:
    """`on_fault` hears of a stage's exception, after which the frame goes on to the next stage."""

    def __init__(
        self,
        rules: CameraRules,
        makers: Sequence[tuple[str, StageMaker]],
        continuity: Continuity | None = None,
        on_fault: FaultHandler | None = None,
    ) -> None:
        self.rules, self._makers, self._on_fault = rules, makers, on_fault
        self.continuity = continuity or Continuity(rules.name, "")
        self._size: Size | None = None
        self._look_again, self._last_boxes = True, list[Box]()
        self._restart()

    def steps(
        self, frame: Frame, number: int, time: float, wall_time: float, network_size: Size | None = None
    ) -> Steps:
        size, book = frame.format.upright_size, self.continuity.events
        ended = self.interrupt("resized", wall_time) if self._size not in (None, size) else []
        self._size = size
        new_id = self.continuity.track_ids.__next__
        scene = Scene(frame, time, book, new_id, network_size, must_look=self._look_again, last_boxes=self._last_boxes)
        for name, stage in self._stages:
            if prepare := getattr(stage, "prepare", None):
                with self._guarding(name):
                    prepare(scene)

        # Until the detector has answered, it may yet be lost with its worker.
        self._look_again, crops = True, list[Rectangle]()
        if scene.must_look:
            scene.skipped = False
        if not scene.skipped:
            self._findings = (yield Look(self._least_score, self.rules.labels)) or DetectionResult([])
        scene.sightings = self._sightings(self._findings)
        book.begin_frame(number, time, wall_time)
        for name, stage in self._stages:
            with self._guarding(name):
                if looks := stage.process(scene):
                    yield from self._take_looks(looks, crops)

        for weak in [it for it in scene.sightings if it.weak]:
            scene.reject(weak, "threshold", self._too_weak(weak))
        scene.sightings.sort(key=lambda it: -it.score)
        held_back = (it.sighting for it in scene.rejected if it.sighting and it.sighting.track)
        self._look_again, self._last_boxes = scene.look_again, [it.box for it in (*scene.sightings, *held_back)]
        return Outcome(scene, ended + book.end_frame(scene.tracks), crops, self._findings.invalid_boxes)

    def interrupt(self, reason: str, wall_time: float) -> list[Message]:
        """Ends every event, and forgets the scene."""
        if self._size:
            self._restart()
        return self.continuity.events.end_all(reason, wall_time)

    def why_left_out(self, sighting: Sighting) -> DebugNote:
        """For a box that the detector was not even asked for."""
        if (labels := self.rules.labels) and sighting.label not in labels:
            return DebugNote("labels", f"{sighting.label} is not among {', '.join(labels)}", sighting)
        if sighting.score < self.rules.threshold_for(sighting.label):
            return DebugNote("threshold", self._too_weak(sighting), sighting)
        return DebugNote("limit", f"a frame has at most {limits.MAX_DETECTIONS} boxes", sighting)

    def _too_weak(self, sighting: Sighting) -> str:
        # Rounded down, so that it never seems to equal the threshold.
        shown = int(sighting.score * 1000) / 1000
        return f"its score {shown:.3f} is under {self.rules.threshold_for(sighting.label):g}"

    def _restart(self) -> None:
        self._stages: list[tuple[str, Stage]] = []
        for name, make in self._makers:
            with self._guarding(name):
                self._stages.append((name, make(self.rules)))
        floors = (getattr(stage, "least_score", 1.0) for _, stage in self._stages)
        self._least_score = min([self.rules.lowest_threshold, *floors])
        self._size, self._findings, self._look_again = None, DetectionResult([]), True
        self._last_boxes = []

    def _take_looks(self, looks: Looks, crops: list[Rectangle]) -> Generator[Look, DetectionResult | None, None]:
        found: list[Sighting] | None = None
        with contextlib.suppress(StopIteration):
            while True:
                crop = looks.send(found)
                findings = yield Look(self._least_score, self.rules.labels, crop)
                found = None if findings is None else self._sightings(findings)
                crops += [] if findings is None else [crop]

    def _sightings(self, findings: DetectionResult) -> list[Sighting]:
        threshold_for = self.rules.threshold_for
        return [
            # In the detector's own precision, where a score that equals the threshold passes.
            Sighting(it.label, it.class_id, it.score, it.box, weak=it.score < threshold_for(it.label) - 1e-7)
            for it in findings.detections
        ]

    @contextlib.contextmanager
    def _guarding(self, stage: str) -> Iterator[None]:
        try:
            yield
        except Exception as cause:
            if self._on_fault is None:
                raise
            self._on_fault(stage, cause)


def drive(steps: Steps, detect: Callable[[Look], DetectionResult | None]) -> Outcome:
    """For a detector in this process."""
    answer = None
    while True:
        try:
            look = steps.send(answer)
        except StopIteration as stop:
            outcome: Outcome = stop.value
            return outcome
        answer = detect(look)
