"""The messages on the socket, as docs/socket.md describes them."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from sightd.core.records import Findings, Size

VERSION = 1

Message = dict[str, Any]
CameraState = Literal["connecting", "online", "offline", "ended"]


def message(kind: str, **fields: object) -> Message:
    return {"v": VERSION, "type": kind, **fields}


def detections_message(
    *,
    camera: str,
    seq: int,
    frame: int,
    time: float,
    age: float,
    size: Size,
    findings: Findings,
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
                "box": [round(edge, 2) for edge in found.box],
            }
            for found in findings.detections
        ],
        **({"invalid_boxes": findings.invalid_boxes} if findings.invalid_boxes else {}),
    )


def to_json(content: Message) -> str:
    """One line of strict JSON, in ASCII so that no reader's encoding matters."""
    return json.dumps(content, separators=(",", ":"), allow_nan=False)
