"""Models that sightd runs but never downloads, because their licence is copyleft."""

import re

from sightd.core.errors import ModelError

_ULTRALYTICS = re.compile(r"yolo-?v?(5|8|9|10|11|12|26)-?([tnsmblxce])u?(-cls)?(\.pt)?", re.IGNORECASE)


def refuse_copyleft(name: str) -> None:
    """Raises an error that says how to export the model, if the name is one of Ultralytics'."""
    if match := _ULTRALYTICS.fullmatch(name):
        generation, size, task = int(match[1]), match[2].lower(), (match[3] or "").lower()
        # Ultralytics' package knows YOLOv5 only in its retrained form, with a "u".
        model = f"yolo{'v' * (generation <= 10)}{generation}{size}{'u' * (generation == 5)}{task}"
        raise ModelError(
            f"sightd does not download {model}, as Ultralytics offers it under AGPL-3.0. Export it on any computer:\n"
            f"  pip install ultralytics && yolo export model={model}.pt format=onnx\n"
            f"and then name {model}.onnx as the model"
        )
