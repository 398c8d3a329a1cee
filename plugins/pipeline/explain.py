"""Why a frame gave the boxes that it did, for `replay --explain` and the page."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from sightd.core.messages import Message
from sightd.core.records import Detection, DetectionResult
from sightd.plugins.pipeline.runner import FrameResult, InferenceRequest, Pipeline
from sightd.plugins.pipeline.scene import Sighting
from sightd.plugins.pipeline.serialize import explanation_fields

# Detectors give dozens of boxes below this, on nothing at all.
_FAINTEST = 0.2


def decode_with_left_out(
    decode: Callable[[float, Collection[str] | None], DetectionResult],
    threshold: float,
    labels: Collection[str] | None,
    explain_at: float | None,
) -> DetectionResult:
    """With `explain_at`, the camera's threshold, it also gives the faint boxes and those of other labels.

    They are decoded apart, so that explaining changes no result.
    """
    result = decode(threshold, labels)
    if explain_at is None:
        return result
    others = (*decode(explain_at, None).detections, *decode(min(threshold, _FAINTEST), labels).detections)
    return replace(result, left_out=tuple(found for found in dict.fromkeys(others) if found not in result.detections))


class Explainer:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._left_out: Sequence[Detection] = ()

    def note(self, request: InferenceRequest, result: DetectionResult) -> None:
        """What was left out of a frame holds for the skipped frames after it too."""
        self._left_out = (*(() if request.purpose == "frame" else self._left_out), *result.left_out)

    def fields(self, result: FrameResult) -> Message:
        unasked = (Sighting(found.label, found.class_id, found.score, found.box) for found in self._left_out)
        result.scene.rejected += map(self._pipeline.why_left_out, unasked)
        result.scene.rejected.sort(key=lambda note: -note.sighting.score if note.sighting else 0)
        return explanation_fields(result)
