"""Joins what the crops showed with what the whole frame showed."""

from collections.abc import Sequence

import numpy as np

from sightd.core import limits
from sightd.core.overlap import overlaps_among, table
from sightd.core.records import Box, Rectangle, Size
from sightd.plugins.pipeline.scene import Scene, Sighting

RULE = "second_look"
NEAR = 0.25
"""Boxes that overlap by more may show one object."""
_GOOD_AREA = 36 * 36
"""In the network's pixels. The whole frame shows an object of this size well enough."""
_EDGE = 0.008
_SAME = 0.45
_SAME_BY_ANOTHER_NAME = 0.75
_PART = 0.7


def is_large(box: Box, frame: Size, network: Size) -> bool:
    return (box[2] - box[0]) * (box[3] - box[1]) * network[0] * network[1] >= _GOOD_AREA * frame[0] * frame[1]


def is_cut(box: Box, crop: Rectangle, frame: Size) -> bool:
    """Whether it reaches an edge of the crop that is not also the frame's."""
    for axis, side in enumerate(frame):
        start, end = crop[axis], crop[axis + 2]
        near = 2 + _EDGE * (end - start)
        if (start > 0 and box[axis] < start + near) or (end < side and box[axis + 2] > end - near):
            return True
    return False


def flaw_of(box: Box, crop: Rectangle, frame: Size, network: Size) -> str | None:
    if is_cut(box, crop, frame):
        return "it is cut by the edge of the crop at {},{} to {},{}".format(*crop)
    span = max((box[2] - box[0]) / (crop[2] - crop[0]), (box[3] - box[1]) / (crop[3] - crop[1]))
    if span > 0.75 and is_large(box, frame, network):
        return f"it spans {span:.0%} of a crop, and an object of that size is judged in the whole frame"
    return None


def merge(scene: Scene, network: Size, views: Sequence[Sequence[Sighting]]) -> list[Sighting]:
    """Adds the views' sightings to the scene, rejects the doubles, and returns the additions that remain.

    Boxes from one view are never compared: the detector has already told them apart.
    """
    entries = [(view, it) for view, found in enumerate([scene.sightings, *views]) for it in found]
    large = {it for it in scene.sightings if is_large(it.box, scene.size, network)}
    # Strong before weak; then the look that suits the object's size; then the score.
    entries.sort(key=lambda entry: (entry[1].weak, entry[1] not in large, entry[0] == 0, -entry[1].score))
    sightings = [it for _, it in entries]
    overlap, inside = overlaps_among(table((it.box for it in sightings), 4))
    sources, classes = np.array([view for view, _ in entries]), np.array([it.class_id for it in sightings])
    # Besides doubles and parts: the whole frame's loose box around what a crop shows sharply.
    loose = np.array([view == 0 and it not in large for view, it in entries])[:, None] & (
        (overlap > NEAR) | (inside.T > _PART) & (overlap > 0.1)
    )
    # Something far smaller is no part of a large object, but stands far behind it.
    part = (inside > _PART) & (overlap > 0.03)
    alike = (classes == classes[:, None]) & ((overlap > _SAME) | part | loose)
    rivals = (sources != sources[:, None]) & (alike | (overlap > _SAME_BY_ANOTHER_NAME))

    scene.sightings, kept = list(sightings), np.zeros(len(sightings), np.bool_)
    room = limits.MAX_DETECTIONS
    for index, sighting in enumerate(sightings):
        if (better := rivals[index] & kept).any():
            other = int(better.argmax())
            where = "a crop" if sources[other] else "the whole frame"
            reason = f"{inside[index, other]:.0%} of it lies in a {sightings[other].label} that {where} shows better"
            scene.reject(sighting, RULE, reason)
        elif not room:
            scene.reject(sighting, RULE, f"the frame already has {limits.MAX_DETECTIONS} better boxes")
        else:
            kept[index], room = True, room - 1
    return [it for (view, it), stays in zip(entries, kept, strict=True) if view and stays]
