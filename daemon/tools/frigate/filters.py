"""Frigate's `objects.filters` for a model.

Frigate believes an object once the median of its scores reaches `threshold`. The default of 0.7 suits its own model,
and others score the same people far lower. So the model is shown the built-in photos, which works for any weights.
"""

import itertools
from collections.abc import Collection, Iterator

import numpy as np
from PIL import Image, ImageOps

from sightd.core.records import Frame
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.pictures import read_picture
from sightd.models.frame_detector import FrameDetector
from sightd.plugins.sources.demo import SAMPLES

_DEFAULT_THRESHOLD, _DEFAULT_MIN_SCORE = 0.7, 0.5
# Frigate reads no detection below this.
_FLOOR = 0.4
# The photos are easy. In crops of COCO like Frigate's, three in four of the people that a model finds reach about
# the lower quartile of its scores on the photos, less this margin.
_MARGIN = 0.2
_MIN_LEAD = 0.05
_LOWEST_SCORE = 0.2
_PHOTOS_OF_PEOPLE = ("astronaut.jpg", "camera.jpg")
_CROP_SIDE, _PHOTO_SIDES, _BACKGROUND = 320, (80, 112, 160, 224, 320), (114, 114, 114)
_USUAL_LABELS = ("person", "car", "bus", "truck", "motorcycle", "bicycle", "cat", "dog", "bird")


def object_filters(detector: FrameDetector, labels: Collection[str]) -> dict[str, dict[str, float]]:
    """`labels` are those that Frigate gets. Returns nothing for a model that finds no people, or that suits it."""
    if not (scores := _scores_of_people(detector)):
        return {}
    threshold = round(max(float(np.quantile(scores, 0.25)) - _MARGIN, _FLOOR + _MIN_LEAD), 2)
    if threshold >= _DEFAULT_THRESHOLD:
        return {}
    min_score = round(max(threshold - (_DEFAULT_THRESHOLD - _DEFAULT_MIN_SCORE), _FLOOR), 2)
    # Filters for all of COCO would fill pages.
    listed = labels if len(labels) <= len(_USUAL_LABELS) else [label for label in _USUAL_LABELS if label in labels]
    return {label: {"min_score": min_score, "threshold": threshold} for label in listed}


def _scores_of_people(detector: FrameDetector) -> list[float]:
    if not (people := [label for label in detector.card.labels if label.lower() == "person"]):
        return []
    results = (detector.detect(crop, _LOWEST_SCORE, people).detections for crop in _crops())
    return [max(found.score for found in detections) for detections in results if detections]


def _crops() -> Iterator[Frame]:
    """One person in the middle, as Frigate sends them: near and far, and in colour and in grey as at night."""
    for name, side in itertools.product(_PHOTOS_OF_PEOPLE, _PHOTO_SIDES):
        photo = Image.fromarray(read_picture(SAMPLES / name)).resize((side, side))
        for view in (photo, ImageOps.mirror(photo).convert("L")):
            crop = Image.new("RGB", (_CROP_SIDE, _CROP_SIDE), _BACKGROUND)
            crop.paste(view, ((_CROP_SIDE - side) // 2,) * 2)
            yield frame_from_rgb(np.asarray(crop))
