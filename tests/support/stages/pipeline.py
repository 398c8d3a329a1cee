"""Stages in a real pipeline, with a scripted or a real detector."""

from dataclasses import dataclass

import numpy as np

from sightd.core.records import Detection, DetectionResult, TimedFrame
from sightd.core.rules import CameraRules
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.pipeline.events import EventTable
from sightd.plugins.pipeline.runner import Pipeline, StageSpec
from sightd.plugins.pipeline.scene import Scene
from sightd.plugins.registry import STAGES

BLACK = frame_from_rgb(np.zeros((480, 640, 3), np.uint8))
CLASS_IDS = {
    "Pedestrian": 80,
    "cell phone": 67,
    "chair": 56,
    "person": 0,
    "bicycle": 1,
    "car": 2,
    "truck": 7,
    "cat": 15,
    "dog": 16,
}


@dataclass
class AnalysedFrame:
    scene: Scene
    events: list
    crops: list


class LocalPipeline(Pipeline):
    """A pipeline with an event table of its own, as in a replay."""

    def __init__(self, rules, specs):
        super().__init__(rules, specs)
        self.events = EventTable(rules.name, "")

    def analyse(self, frame, time, detect, network_size=(320, 320)):
        """`detect` takes the request alone."""
        timed = TimedFrame(frame, round(time * 1000), time, time)
        result = self.process(timed, lambda _, request: detect(request), network_size)
        return result and AnalysedFrame(result.scene, self.events.apply(result.changes), result.crops)

    def reload(self, rules, specs=None):
        """Returns the ends that the supervisor would publish: those of removed stages and zones."""
        self.reconfigure(rules, self._specs if specs is None else specs)
        stages = {spec.name for spec in self._specs}
        return self.events.end_all(
            "reloaded", 0, lambda event: event.stage not in stages or event.zone not in (None, *rules.zones)
        )

    def interrupt(self, reason, time):
        self.reset()
        return self.events.end_all(reason, time)


def specs_of(*stages):
    """A stage is a name, a name with its options, or a function that makes one from the rules."""

    def spec(stage):
        if callable(stage):
            return StageSpec(f"own {id(stage)}", lambda _, rules: stage(rules))
        name, options = (stage, {}) if isinstance(stage, str) else stage
        plugin = STAGES.load(name)
        return StageSpec(name, plugin, plugin.Options(**options))

    return [spec(stage) for stage in stages]


def pipeline_of(*stages, **rules):
    return LocalPipeline(CameraRules(**rules), specs_of(*stages))


def found(box, label="person", score=0.8):
    return Detection(label, CLASS_IDS[label], score, tuple(map(float, box)))


def show(pipeline, time, detections=(), frame=BLACK, look_closer=lambda: None):
    """Analyses one frame, in which the detector finds these boxes. It has no time for crops."""

    def detect(request):
        if request.purpose == "closer look":
            return None if (seen := look_closer()) is None else DetectionResult(seen)
        wanted = (box for box in detections if not request.labels or box.label in request.labels)
        return None if request.crop else DetectionResult([box for box in wanted if box.score >= request.threshold])

    return pipeline.analyse(frame, time, detect)


def show_to(detector, pipeline, time, frame):
    """Analyses one frame with a real `FrameDetector`."""

    def detect(request):
        return detector.detect(frame, request.threshold, request.labels, crop=request.crop)

    return pipeline.analyse(frame, time, detect, detector.size)
