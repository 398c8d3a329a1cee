"""A pipeline's results as messages."""

from sightd.core.messages import Message, box_field, detections_message
from sightd.core.records import Detection, DetectionResult
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.runner import FrameResult
from sightd.plugins.pipeline.scene import DebugNote, Sighting


def result_message(result: FrameResult, rules: CameraRules) -> Message:
    """The `detections` message. Whoever publishes it sets `seq` and `age_ms`."""
    scene = result.scene
    found = [Detection(seen.label, int(seen.class_id), float(seen.score), seen.box) for seen in scene.sightings]
    findings = DetectionResult(found, result.invalid_boxes)
    content = detections_message(
        camera=rules.name,
        seq=0,
        frame=result.changes.number,
        time=result.changes.wall_time,
        age=0,
        size=scene.size,
        findings=findings,
    )
    for fields, sighting in zip(content["detections"], scene.sightings, strict=True):
        fields |= _track_fields(sighting)
        if rules.zones:
            fields["zones"] = sighting.zones
    return content | ({"skipped": True} if scene.skipped else {})


def explanation_fields(result: FrameResult) -> Message:
    return {
        "rejected": [_note_fields(note) for note in result.scene.rejected],
        "remarks": [_note_fields(note) for note in result.scene.remarks],
        "motion": [box_field(box) for box in result.scene.motion],
        "windows": [box_field(view) for view in result.scene.windows.views] if result.scene.windows else [],
        "crops": [[int(edge) for edge in crop] for crop in result.crops],
    }


def place_fields(rules: CameraRules) -> Message:
    zones = {name: [list(point) for point in zone.points] for name, zone in rules.zones.items()}
    lines = {name: [list(point) for point in line.points] for name, line in rules.lines.items()}
    return ({"zones": zones} if zones else {}) | ({"lines": lines} if lines else {})


def _track_fields(sighting: Sighting) -> Message:
    track = sighting.track
    return {
        **({"track": track.id} if track else {}),
        **({"tentative": True} if track and not track.confirmed else {}),
        **({"held": True} if sighting.held else {}),
    }


def _note_fields(note: DebugNote) -> Message:
    about = note.sighting
    box = {"label": about.label, "score": round(float(about.score), 4), "box": box_field(about.box)} if about else {}
    return {**box, "rule": note.rule, "reason": note.reason}
