"""Reads a COCO annotation file, as COCO and labelling tools write it."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from sightd.core.errors import SightdError, SourceError, excerpt
from sightd.core.records import Size
from sightd.models.evaluation.json_values import JsonObject, read_json
from sightd.models.evaluation.pictures import Picture, check_count, indented_lines, locate, picture_at

log = logging.getLogger(__name__)

T = TypeVar("T")

_MEANING = 'a detector\'s truth, which is a COCO file with "images", "annotations" and "categories"'


class GroundTruthBox(NamedTuple):
    category: str
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, in pixels."""
    is_crowd: bool = False


@dataclass(frozen=True)
class Annotations:
    pictures: list[Picture]
    boxes: list[list[GroundTruthBox]]
    """There is one list for each picture."""
    categories: list[str]


def read_annotations(path: Path, folder: Path) -> Annotations:
    """Every picture that it lists must be in `folder`."""
    top = read_json(path, _MEANING)
    if lacking := [key for key in ("images", "annotations", "categories") if key not in top.values]:
        raise SightdError(f'{path} has no "{lacking[0]}"; expected {_MEANING}')
    categories = _by_id(top.objects("categories"), lambda category: category.text("name").strip())
    images = _by_id(top.objects("images"), lambda image: image)
    check_count(len(images), path)

    boxes: dict[str, list[GroundTruthBox]] = {key: [] for key in images}
    boxless = 0
    for annotation in top.objects("annotations"):
        siblings = _look_up(annotation, "image_id", boxes, "images")
        category = _look_up(annotation, "category_id", categories, "categories")
        if annotation.has("bbox"):
            siblings.append(GroundTruthBox(category, _corners(annotation), _is_crowd(annotation)))
        else:
            boxless += 1
    _check_boxes([box for siblings in boxes.values() for box in siblings], path)
    if boxless:
        log.warning('%s: leaving out %d annotation(s) with no "bbox"', path, boxless)
    pictures = _pictures(list(images.values()), folder, path)
    return Annotations(pictures, list(boxes.values()), list(dict.fromkeys(categories.values())))


def _by_id(items: list[JsonObject], value_of: Callable[[JsonObject], T]) -> dict[str, T]:
    values: dict[str, T] = {}
    for item in items:
        if (key := item.text("id")) in values:
            raise SightdError(f"{item.place}: the id {excerpt(key)} is used twice")
        values[key] = value_of(item)
    return values


def _look_up(annotation: JsonObject, key: str, listed: dict[str, T], section: str) -> T:
    if annotation.text(key) not in listed:
        raise annotation.wrong(key, f'the id of one of the "{section}"')
    return listed[annotation.text(key)]


def _corners(annotation: JsonObject) -> tuple[float, float, float, float]:
    x, y, width, height = annotation.four_numbers("bbox", "[left, top, width, height]")
    # A box that was dragged up or to the left has a negative side.
    return min(x, x + width), min(y, y + height), max(x, x + width), max(y, y + height)


def _is_crowd(annotation: JsonObject) -> bool:
    return annotation.has("iscrowd") and annotation.number("iscrowd") != 0


def _check_boxes(boxes: list[GroundTruthBox], path: Path) -> None:
    if all(box.is_crowd for box in boxes):
        raise SightdError(f"{path} has no box to score against")
    if all(max(box.box) <= 2 for box in boxes):
        raise SightdError(f'{path} seems to give its boxes in fractions; a COCO "bbox" is in pixels')


def _listed_size(image: JsonObject) -> Size | None:
    width, height = (round(image.number(key)) if image.has(key) else 0 for key in ("width", "height"))
    return (width, height) if width and height else None


def _pictures(images: list[JsonObject], folder: Path, path: Path) -> list[Picture]:
    if not os.path.isdir(folder):
        raise SourceError(f"{folder} is not a folder")
    pictures, missing = [], []
    written_as: dict[Path, str] = {}
    for image in images:
        written = image.text("file_name")
        if (found := locate(written, folder)) is None:
            missing.append(written.rpartition("/")[2].partition("?")[0] if "://" in written else written)
        elif found in written_as:
            raise SightdError(f"{image.place}: {excerpt(written)} and {excerpt(written_as[found])} are both {found}")
        else:
            written_as[found] = written
            pictures.append(picture_at(found, folder, _listed_size(image)))
    if missing:
        problem = f"{folder} lacks {len(missing):,} of the {len(images):,} pictures that {path} lists"
        advice = "" if pictures else "; name the folder that holds them"
        raise SourceError(f"{problem}{advice}:{indented_lines(missing)}")
    return pictures
