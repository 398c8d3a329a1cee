"""The messages on the socket, as docs/socket.md describes them."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from sightd.core.records import Box, DetectionResult, Size

VERSION = 1

Message = dict[str, Any]
CameraState = Literal["connecting", "online", "offline", "ended"]

_EVENT_VERBS = {
    ("visit", "start"): "arrived",
    ("visit", "end"): "left",
    ("zone", "start"): "entered",
    ("zone", "end"): "left",
    ("loiter", "start"): "loiters in",
    ("loiter", "end"): "stopped loitering in",
}


def message(kind: str, /, **fields: object) -> Message:
    return {"v": VERSION, "type": kind, **fields}


def box_field(box: Box) -> list[float]:
    return [round(float(edge), 2) for edge in box]


def detections_message(
    *,
    camera: str,
    seq: int,
    frame: int,
    time: float,
    age: float,
    size: Size,
    findings: DetectionResult,
) -> Message:
    return message(
        "detections",
        camera=camera,
        seq=seq,
        frame=frame,
        time=round(time, 3),
        age_ms=round(age * 1000),
        width=size[0],
        height=size[1],
        detections=[
            {
                "label": found.label,
                "class_id": found.class_id,
                "score": round(found.score, 4),
                "box": box_field(found.box),
            }
            for found in findings.detections
        ],
        **({"invalid_boxes": findings.invalid_boxes} if findings.invalid_boxes else {}),
    )


def open_events(hello: Message) -> list[Message]:
    """The events that a `hello` lists as open, for all cameras."""
    return [event for camera in hello["cameras"].values() for event in camera.get("events", ())]


def describe_event(event: Message) -> str:
    """Describes an event for people, without its camera and time."""
    who, kind, phase = f"{event['label']} #{event['track']}", event["kind"], event["phase"]
    if kind == "line":
        return f"{who} crossed line {event['line']} going {event['direction']} ({event['count']} so far)"
    if phase == "update":
        return f"the {kind} of #{event['track']} is that of a {event['label']}"
    what = _EVENT_VERBS.get((kind, phase), f"{kind} {phase}") + (f" zone {event['zone']}" if "zone" in event else "")
    return f"{who} {what}" + (f" after {event['duration']:.1f} s ({event['reason']})" if phase == "end" else "")


def describe_problems(status: Message) -> list[str]:
    """Describes for people what a `status` says is wrong with the state and the outputs."""
    problems = {"the state is not saved": status.get("state_problem")}
    problems |= {f'the output "{name}" fails': output["problem"] for name, output in status.get("outputs", {}).items()}
    return [f"{what}: {reason}" for what, reason in problems.items() if reason]


def to_json(content: Message) -> str:
    """Returns one line of strict JSON, in ASCII so that no reader's encoding matters."""
    return json.dumps(content, separators=(",", ":"), allow_nan=False)
