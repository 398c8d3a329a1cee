"""sightd's tracker and its peers, each from the same shots to the boxes that it reports."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks.harness.footage import DefaultPipeline, detect_among
from benchmarks.harness.mot import Identified, Shot
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.runner import StageSpec
from sightd.plugins.stages.track.options import TrackOptions
from sightd.plugins.stages.track.stage import TrackStage

THRESHOLD = CameraRules().threshold
_NORFAIR_PATIENCE = 3.0
"""Seconds, as sightd's default."""


def sightd(shots: Sequence[Shot], *, confirmed_only: bool = False, flow: bool = False) -> Iterator[Identified]:
    pipeline = DefaultPipeline(["track"], CameraRules())
    pipeline.reconfigure(pipeline.rules, [StageSpec("track", TrackStage, TrackOptions(flow=flow))])
    for shot in shots:
        sightings = pipeline.analyse((0, shot.time, shot.frame), detect_among(shot.detections)).scene.sightings
        yield [
            (sighting.track.id, sighting.box)
            for sighting in sightings
            if sighting.track and (sighting.track.confirmed or not confirmed_only)
        ]


def bytetrack(shots: Sequence[Shot]) -> Iterator[Identified]:
    import supervision

    # Its default match of 0.8 is too strict for these rates.
    tracker = supervision.ByteTrack(
        track_activation_threshold=THRESHOLD,
        minimum_matching_threshold=0.9,
        frame_rate=round(rate_of(shots)),
    )
    for shot in shots:
        rows = np.array([(*detection.box, detection.score) for detection in shot.detections]).reshape(-1, 5)
        yield [(track.external_track_id, tuple(track.tlbr)) for track in tracker.update_with_tensors(rows)]


def norfair(shots: Sequence[Shot]) -> Iterator[Identified]:
    import norfair

    frames = round(_NORFAIR_PATIENCE * rate_of(shots))
    tracker = norfair.Tracker("iou", distance_threshold=0.8, hit_counter_max=frames, initialization_delay=1)
    for shot in shots:
        boxes = [
            norfair.Detection(np.reshape(detection.box, (2, 2)))
            for detection in shot.detections
            if detection.score >= THRESHOLD
        ]
        # It also returns the objects that it only predicts, which would count against it.
        seen = [track for track in tracker.update(boxes) if any(track.last_detection is box for box in boxes)]
        yield [(track.id, tuple(track.last_detection.points.ravel())) for track in seen]


def rate_of(shots: Sequence[Shot]) -> float:
    return (len(shots) - 1) / (shots[-1].time - shots[0].time)


TRACKERS = {
    "sightd": sightd,
    "sightd, confirmed only": partial(sightd, confirmed_only=True),
    "sightd, flow": partial(sightd, flow=True),
    "ByteTrack": bytetrack,
    "Norfair": norfair,
}
