"""What a pipeline made of a frame, as messages."""

from sightd.core.messages import Message, box_field, detections_message
from sightd.core.records import Detection, DetectionResult
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.runner import Outcome
from sightd.plugins.pipeline.scene import DebugNote, Sighting


def outcome_message(outcome: Outcome, rules: CameraRules, *, seq: int, frame: int, time: float, age: float) -> Message:
    scene = outcome.scene
    found = [Detection(it.label, int(it.class_id), float(it.score), it.box) for it in scene.sightings]
    findings = DetectionResult(found, outcome.invalid_boxes)
    content = detections_message(
        camera=rules.name, seq=seq, frame=frame, time=time, age=age, size=scene.size, findings=findings
    )
    for fields, sighting in zip(content["detections"], scene.sightings, strict=True):
        fields |= _marks(sighting)
        if rules.zones:
            fields["zones"] = sighting.zones
    return content | ({"skipped": True} if scene.skipped else {})


def explanation_fields(outcome: Outcome) -> Message:
    return {
        "rejected": [_remark_fields(it) for it in outcome.scene.rejected],
        "remarks": [_remark_fields(it) for it in outcome.scene.remarks],
        "motion": [box_field(box) for box in outcome.scene.motion],
        "crops": [[int(edge) for edge in crop] for crop in outcome.crops],
    }


def place_fields(rules: CameraRules) -> Message:
    zones = {name: [list(point) for point in zone.points] for name, zone in rules.zones.items()}
    lines = {name: [list(point) for point in line.points] for name, line in rules.lines.items()}
    return ({"zones": zones} if zones else {}) | ({"lines": lines} if lines else {})


def _marks(sighting: Sighting) -> Message:
    track = sighting.track
    return {
        **({"track": track.id} if track else {}),
        **({"tentative": True} if track and not track.confirmed else {}),
        **({"held": True} if sighting.held else {}),
    }


def _remark_fields(remark: DebugNote) -> Message:
    about = remark.sighting
    box = {"label": about.label, "score": round(float(about.score), 4), "box": box_field(about.box)} if about else {}
    return {**box, "rule": remark.rule, "reason": remark.reason}
