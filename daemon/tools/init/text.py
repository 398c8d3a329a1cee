"""Writes a draft as YAML, with comments that show a new user what to change."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from sightd.core.errors import printable
from sightd.daemon.tools.init.draft import CameraDraft, Draft
from sightd.models.catalogue.recommend import Estimate
from sightd.plugins.sources.demo import ADDRESS as BUILT_IN

_LABELS_SHOWN = 8
_BUILT_IN_CAMERA = (
    "  camera1:    # no camera was found, so this is the built-in one",
    f"    source: {BUILT_IN}    # or picamera2:0, /dev/video0, rtsp://user:password@host/path, a video file",
    "    loop: true    # for the built-in camera and for files only",
)
_ALERTS = "  # notify: {urls: ['ntfys://HOST/TOPIC'], labels: [person]}    # alerts with a picture on your phone"
_OFFERED = {
    "history": 'keeps events and counts, for "sightd events"',
    "snapshots": "keeps each event's best picture",
    "clips": "keeps a video of each event",
}
_CAMERA_EXAMPLES = (
    "    # zones: {porch: [[0.1, 0.5], [0.6, 0.5], [0.6, 1], [0.1, 1]]}    # in fractions of the frame",
    "    # lines: {gate: [[0.8, 0], [0.8, 1]]}    # crossings are counted",
)


def config_text(draft: Draft, model: Estimate, labels: Sequence[str], fps: float) -> str:
    more = f" and {len(labels) - _LABELS_SHOWN} more" if len(labels) > _LABELS_SHOWN else ""
    cameras = [line for camera in draft.cameras for line in _camera(camera)]
    lines = [
        '# After a change, try this file with "sightd check".',
        "",
        f"# Finds {', '.join(labels[:_LABELS_SHOWN])}{more}.",
        f'# It should keep about {model.fps:.3g} frames a second here. "sightd models list" shows the others.',
        f"model: {model.rating.model}",
        "",
        "# For each camera that does not set its own.",
        f"fps: {fps:g}    # at most this many frames a second are analysed",
        "threshold: 0.4    # raise it for fewer false alarms, lower it to miss less",
        "# labels: [person]    # report only these",
        "",
        "cameras:",
        *(cameras or (*_BUILT_IN_CAMERA, *_CAMERA_EXAMPLES)),
        "",
        "outputs:",
        '  socket:    # for "sightd watch" and your own programs',
        *_block(draft.outputs, "  "),
        *(() if "notify" in draft.outputs else (_ALERTS,)),
        *(f"  # {name}:    # {purpose}" for name, purpose in _OFFERED.items() if name not in draft.outputs),
    ]
    return "\n".join(lines) + "\n"


def _camera(camera: CameraDraft) -> Iterator[str]:
    yield f"  {_inline(camera.name)}:    # {printable(camera.description, ' ')}"
    yield from _block({"source": camera.address, **camera.keys}, "    ")
    if "zones" not in camera.keys:
        yield from _CAMERA_EXAMPLES


def _block(keys: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, dict):
            yield f"{indent}{_inline(key)}:"
            yield from _block(value, indent + "  ")
        else:
            yield f"{indent}{_inline(key)}: {_inline(value)}"


def _inline(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:g}"
    text = str(value)
    if re.fullmatch(r"[\w/][\w/.-]*(:[\w/.-]+)*", text) and text.lower() != "null":
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).rstrip("\n")
