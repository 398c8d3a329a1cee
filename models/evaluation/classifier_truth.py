"""Scores a classifier on a list with one expected class id a line, in the pictures' order."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sightd.core.errors import SightdError, excerpt
from sightd.core.files import read_text
from sightd.core.records import Detection
from sightd.models.evaluation.method import MAX_CLASS_LIST_BYTES
from sightd.models.evaluation.pictures import pictures_in


class ClassifierTruth:
    def __init__(self, path: Path, folder: Path, labels: Sequence[str]) -> None:
        self.pictures = pictures_in(folder)
        self._class_ids = read_class_ids(path, len(labels))
        if len(self._class_ids) != len(self.pictures):
            raise SightdError(
                f"{path} has {len(self._class_ids):,} class id(s), but {folder} has {len(self.pictures):,} picture(s); "
                "give one line for each picture, in the order of their names"
            )

    def score(self, found: Sequence[Sequence[Detection]]) -> dict[str, Any]:
        answers = [results[0].class_id if results else None for results in found]
        wrong = [
            {"picture": picture.name, "expected": expected, "found": answer}
            for picture, expected, answer in zip(self.pictures, self._class_ids, answers, strict=True)
            if answer != expected
        ]
        return {"top1": (len(answers) - len(wrong)) / len(answers), "wrong": wrong}


def read_class_ids(path: Path, classes: int) -> list[int]:
    """Reads one class id a line, and skips blank lines."""
    class_ids = []
    for number, line in enumerate(read_text(path, MAX_CLASS_LIST_BYTES, SightdError).split("\n"), 1):
        if not (written := line.strip()):
            continue
        if not re.fullmatch(r"[+-]?[0-9]{1,18}", written):
            found = "JSON, as for a detector" if written.startswith("{") else excerpt(written)
            raise SightdError(
                f"{path}:{number}: expected a class id, found {found}; a classifier's truth has one whole number a line"
            )
        if not 0 <= (class_id := int(written)) < classes:
            advice = "; does the list count from 1?" if class_id == classes else ""
            raise SightdError(f"{path}:{number}: the model has the classes 0 to {classes - 1}, not {class_id}{advice}")
        class_ids.append(class_id)
    return class_ids
