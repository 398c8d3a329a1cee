"""Stages in a real pipeline, with a scripted or a real detector."""

from functools import partial

import numpy as np

from sightd.core.records import Detection, DetectionResult
from sightd.core.rules import CameraRules
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.pipeline.runner import Pipeline, drive
from sightd.plugins.registry import STAGES

BLACK = frame_from_rgb(np.zeros((480, 640, 3), np.uint8))
CLASS_IDS = {"person": 0, "bicycle": 1, "car": 2, "truck": 7, "cat": 15, "dog": 16}


def pipeline_of(*stages, **rules):
    """A stage is a name, a name with its options, or a function that makes one from the rules."""

    def maker(stage):
        if callable(stage):
            return "own", stage
        name, options = (stage, {}) if isinstance(stage, str) else stage
        plugin = STAGES.load(name)
        return name, partial(plugin, plugin.Options(**options))

    return Pipeline(CameraRules(**rules), [maker(stage) for stage in stages])


def found(box, label="person", score=0.8):
    return Detection(label, CLASS_IDS[label], score, tuple(map(float, box)))


def show(pipeline, time, detections=(), frame=BLACK):
    """One frame, in which the detector finds these if it is asked. It has no time for crops."""

    def detect(look):
        return None if look.crop else DetectionResult([it for it in detections if it.score >= look.threshold])

    return drive(pipeline.steps(frame, round(time * 1000), time, time, (320, 320)), detect)


def show_to(detector, pipeline, time, frame):
    """One frame, with a real `FrameDetector`."""
    steps = pipeline.steps(frame, round(time * 1000), time, time, detector.size)
    return drive(steps, lambda look: detector.detect(frame, look.threshold, look.labels, crop=look.crop))
