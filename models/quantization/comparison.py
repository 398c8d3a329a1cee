"""Compares a quantized model with its original, on pictures."""

import statistics
import time
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from sightd.core.overlap import iou
from sightd.core.records import Detection
from sightd.models.frame_detector import FrameDetector
from sightd.models.quantization.samples import Sample

# A score just above a threshold may fall just below it, and that is no disagreement.
_CONFIDENT, _FOUND = 0.4, 0.25
_MIN_IOU = 0.5
_TIMED_RUNS = 9


def compare(original: FrameDetector, quantized: FrameDetector, samples: Sequence[Sample]) -> dict[str, Any]:
    """Each confident result of either model is looked for in the other's. A classifier's result is its best class."""
    classifies = original.card.head == "classifier"
    results, differences = 0, list[float]()
    for sample in tqdm(samples, "comparing", unit=" pictures", disable=None):
        decoders = (detector.run(*sample) for detector in (original, quantized))
        found = [
            decode(0, None).detections[:1] if classifies else decode(_FOUND, None).detections for decode in decoders
        ]
        for ours, theirs in (found, found[::-1]):
            confident = [result for result in ours if classifies or result.score >= _CONFIDENT]
            results += len(confident)
            differences += (
                abs(result.score - other.score) for result in confident if (other := _match(result, theirs))
            )
    # They take turns, so that a change of load or of clock speed meets both.
    rounds = [(_milliseconds(original, samples[0]), _milliseconds(quantized, samples[0])) for _ in range(_TIMED_RUNS)]
    float_ms, int8_ms = map(statistics.median, zip(*rounds, strict=True))
    return {
        "compared_pictures": len(samples),
        "results": results,
        "agreement": round(len(differences) / results, 4) if results else None,
        "score_difference": round(statistics.fmean(differences), 4) if differences else None,
        "backend": quantized.backend,
        "float_ms": round(float_ms, 2),
        "int8_ms": round(int8_ms, 2),
        "speedup": round(float_ms / int8_ms, 2),
    }


def _milliseconds(detector: FrameDetector, sample: Sample) -> float:
    started = time.perf_counter()
    detector.run(*sample)
    return 1000 * (time.perf_counter() - started)


def _match(result: Detection, others: Sequence[Detection]) -> Detection | None:
    near = (other for other in others if other.label == result.label and iou(other.box, result.box) >= _MIN_IOU)
    return max(near, key=lambda other: iou(other.box, result.box), default=None)
