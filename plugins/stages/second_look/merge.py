"""Joins what the crops showed with what the whole frame showed."""

import math
from collections.abc import Sequence

import numpy as np

from sightd.core import limits
from sightd.core.overlap import area, overlaps_among, table
from sightd.core.records import Box, Rectangle
from sightd.plugins.pipeline.planner import is_cut
from sightd.plugins.pipeline.scene import Scene, Sighting

RULE = "second_look"
NEAR_IOU = 0.25  # Boxes that overlap by more may show one object.
_LARGE_AREA = 36 * 36  # In the network's pixels. The whole frame shows an object of this size well enough.
_SAME_IOU, _SAME_IOU_IF_OTHER_LABEL, _PART_SHARE = 0.45, 0.75, 0.7


def is_large(box: Box, scene: Scene) -> bool:
    assert scene.network_size
    return area(box) * math.prod(scene.network_size) >= _LARGE_AREA * math.prod(scene.size)


def crop_problem(box: Box, crop: Rectangle, scene: Scene) -> str | None:
    if is_cut(box, crop, scene.size):
        return "it is cut by the edge of the crop at {},{} to {},{}".format(*crop)
    span = max((box[2] - box[0]) / (crop[2] - crop[0]), (box[3] - box[1]) / (crop[3] - crop[1]))
    if span > 0.75 and is_large(box, scene):
        return f"it spans {span:.0%} of a crop, and an object of that size is judged in the whole frame"
    return None


def merge(scene: Scene, results: Sequence[Sequence[Sighting]]) -> list[Sighting]:
    """Adds the crops' sightings to the scene, rejects the duplicates, and returns the additions that remain.

    Boxes from one inference are never compared: the detector has already told them apart.
    """
    entries = [(source, sighting) for source, found in enumerate([scene.sightings, *results]) for sighting in found]
    large = {sighting for sighting in scene.sightings if is_large(sighting.box, scene)}
    # Strong boxes beat weak ones. Then the whole frame wins for large objects, and a crop for small ones.
    entries.sort(key=lambda entry: (entry[1].weak, entry[1] not in large, entry[0] == 0, -entry[1].score))
    sightings = [sighting for _, sighting in entries]
    overlap, inside = overlaps_among(table((sighting.box for sighting in sightings), 4))
    sources, classes = np.array([(source, sighting.class_id) for source, sighting in entries]).reshape(-1, 2).T
    # The whole frame may give a loose box around something small that a crop shows sharply.
    small = np.array([source == 0 and sighting not in large for source, sighting in entries])
    loose = small[:, None] & ((overlap > NEAR_IOU) | (inside.T > _PART_SHARE) & (overlap > 0.1))
    # Something far smaller is not a part of a large object, but stands far behind it.
    part = (inside > _PART_SHARE) & (overlap > 0.03)
    alike = (classes == classes[:, None]) & ((overlap > _SAME_IOU) | part | loose)
    rivals = (sources != sources[:, None]) & (alike | (overlap > _SAME_IOU_IF_OTHER_LABEL))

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
    return [sighting for (source, sighting), stays in zip(entries, kept, strict=True) if source and stays]
