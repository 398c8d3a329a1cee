"""Reads a truth file, which says how many visits each of some clips should give."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sightd.config.document import Document
from sightd.config.tree import Entry

_EXAMPLE = "door.mp4: {person: 2, vehicle: [0, 1]}"


@dataclass(frozen=True)
class ClipTruth:
    name: str
    path: Path
    visits: Mapping[str, tuple[int, float]]
    """The least and the most, by label or group."""


def read_truth(path: Path) -> list[ClipTruth]:
    document, clips = Document(path), []
    for name, entry in document.mapping(document.root).items():
        if name == "version":
            continue
        if not (clip := document.folder / name).is_file():
            document.report(entry, f"there is no file {clip}")
        visits = {label: _read_range(document, counts) for label, counts in document.mapping(entry).items()}
        clips.append(ClipTruth(name, clip, visits))
    if not clips:
        document.report(document.root, f'name at least one clip, as in "{_EXAMPLE}"')
    document.raise_problems()
    return clips


def _read_range(document: Document, entry: Entry) -> tuple[int, float]:
    values = [item.value for item in entry.as_list()]
    counts = [int(value) for value in values if isinstance(value, str) and re.fullmatch("[0-9]{1,9}", value)]
    if len(counts) == len(values) and len(counts) in (1, 2) and counts[0] <= counts[-1]:
        return counts[0], counts[-1]
    if len(counts) == 1 and values[1:] == [None]:
        return counts[0], math.inf
    document.report(entry, "expected a number of visits, or [least, most], where the most may be null")
    return 0, 0
