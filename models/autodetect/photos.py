"""Test pictures made of the built-in photos, and a measure of how well a model finds what they show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from sightd.core.overlap import iou
from sightd.core.records import Box, Bytes, Detection, Frame
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.pictures import read_picture
from sightd.plugins.sources.demo import SAMPLES


class _Photo(NamedTuple):
    name: str
    label: str
    box: Box
    """In fractions of the photo."""


_ASTRONAUT = _Photo("astronaut", "person", (0.03, 0.02, 0.72, 1))
_CAMERAMAN = _Photo("camera", "person", (0, 0.13, 0.59, 1))
_CAT = _Photo("chelsea", "cat", (0, 0, 0.92, 1))

_SIDE = 512
_BACKGROUND = (114, 114, 114)
# Left, top and longest side. A wrong colour order or scale shows most in small, hard subjects.
_PLACES = ((8, 8, 290), (316, 8, 188), (316, 214, 140), (8, 316, 188), (214, 372, 120), (372, 390, 104))
# The cameraman is grey, and so says nothing of the colour order.
_COLLAGES = (
    (_ASTRONAUT, _CAT, _ASTRONAUT, _CAMERAMAN, _CAT, _ASTRONAUT),
    (_CAT, _ASTRONAUT, _CAT, _ASTRONAUT, _ASTRONAUT, _CAT),
    (_CAMERAMAN, _CAT, _ASTRONAUT, _CAT, _CAT, _ASTRONAUT),
)
_MIN_IOU = 0.5
_BOXES_PER_SUBJECT = 4
_IMAGENET_CLASSES = {_CAT: range(281, 286), _CAMERAMAN: range(872, 873)}


@dataclass(frozen=True)
class Collage:
    frame: Frame
    subjects: Sequence[tuple[str, Box]]

    def merit(self, detections: Sequence[Detection]) -> float:
        """The subjects' mean of score times IoU. Scores count only by their lead over the clutter of other boxes."""
        most = _BOXES_PER_SUBJECT * len(self.subjects)
        clutter = detections[most].score if len(detections) > most else 0
        total = 0.0
        for label, box in self.subjects:
            matches = (
                (found.score, iou(found.box, box)) for found in detections[:most] if found.label.lower() == label
            )
            total += max(((score - clutter) * overlap for score, overlap in matches if overlap >= _MIN_IOU), default=0)
        return total / len(self.subjects)


@dataclass(frozen=True)
class Portrait:
    frame: Frame
    class_ids: Sequence[int]

    def merit(self, detections: Sequence[Detection]) -> float:
        return sum(found.score for found in detections if found.class_id in self.class_ids)


def collages(labels: Sequence[str]) -> list[Collage]:
    """Returns pictures for a detector. Only the subjects that it has a label for count."""
    known, pictures = {label.lower() for label in labels}, []
    for photos in _COLLAGES:
        canvas, subjects = Image.new("RGB", (_SIDE, _SIDE), _BACKGROUND), []
        for photo, (left, top, side) in zip(photos, _PLACES, strict=True):
            small = ImageOps.contain(Image.fromarray(_read(photo)), (side, side))
            canvas.paste(small, (left, top))
            if photo.label in known:
                subjects.append((photo.label, np.multiply(photo.box, small.size * 2) + np.array((left, top) * 2)))
        pictures.append(Collage(frame_from_rgb(np.asarray(canvas)), [(name, tuple(box)) for name, box in subjects]))
        mirrored = [(name, (_SIDE - x1, y0, _SIDE - x0, y1)) for name, (x0, y0, x1, y1) in subjects]
        pictures.append(Collage(frame_from_rgb(np.asarray(ImageOps.mirror(canvas))), mirrored))
    return pictures


def portraits(classes: int) -> list[Portrait]:
    """Returns pictures for a classifier of ImageNet's cats and tripod. A 1001st class is a background, at the start."""
    return [
        Portrait(frame_from_rgb(_read(photo)), [class_id + classes - 1000 for class_id in class_ids])
        for photo, class_ids in _IMAGENET_CLASSES.items()
    ]


def _read(photo: _Photo) -> Bytes:
    return read_picture(SAMPLES / f"{photo.name}.jpg")
