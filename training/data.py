"""Reads pictures and boxes in COCO's format, and groups their categories into labels."""

import argparse
import gzip
import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sightd.core.errors import SightdError
from sightd.core.records import Bytes
from sightd.imaging.pictures import read_picture

Labels = dict[str, tuple[str, ...]]
"""Each label of the model, with the categories that it stands for."""

STARTER_LABELS: Labels = {
    "person": ("person",),
    "car": ("car",),
    "truck": ("truck", "bus"),
    "bike": ("bicycle", "motorcycle"),
    "cat": ("cat",),
    "dog": ("dog",),
    "bird": ("bird",),
    "animal": ("horse", "sheep", "cow", "bear", "elephant", "zebra", "giraffe"),
}


@dataclass(frozen=True)
class Box:
    corners: tuple[float, float, float, float]
    """Left, top, right and bottom, in pixels."""
    category: int
    is_crowd: bool


@dataclass(frozen=True)
class Example:
    path: Path
    listed_size: tuple[int, int] | None
    boxes: list[Box]

    def read(self) -> Bytes:
        """Reads the picture upright, as sightd itself does and as labelling tools show it."""
        try:
            rgb = read_picture(self.path)
        except SightdError as error:
            raise SystemExit(str(error)) from None
        if self.listed_size not in (None, size := rgb.shape[1::-1]):
            sizes = "{}x{} when upright, but its boxes were drawn on {}x{}".format(*size, *self.listed_size)
            raise SystemExit(f"{self.path} is {sizes}; was it resized or turned afterwards?")
        return rgb


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    labels: Labels
    categories: list[str]
    label_of_category: list[int]
    """A category that belongs to no label has -1."""

    @property
    def classes(self) -> list[tuple[str, ...]]:
        """The categories of each class that is trained: the labels, and then every other category alone.

        The others are not exported. They give the features more to learn from, such as what a chair is.
        """
        others = (name for name, label in zip(self.categories, self.label_of_category, strict=True) if label < 0)
        return [*self.labels.values(), *((name,) for name in dict.fromkeys(others))]


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("annotations", type=Path, help="a COCO instances file, .json or .json.gz")
    parser.add_argument("images", type=Path, help="the folder of its pictures")
    parser.add_argument("--split", help='use only the images whose "split" field has this value')
    parser.add_argument(
        "--label",
        action="append",
        metavar="NAME[=CATEGORY,...]",
        help="a label and the categories that it stands for; repeat for each (default: the starter's)",
    )


def dataset_from(arguments: argparse.Namespace, default: Labels = STARTER_LABELS) -> Dataset:
    written = [text.partition("=") for text in arguments.label or ()]
    labels = {name.strip(): tuple(map(str.strip, (members or name).split(","))) for name, _, members in written}
    return read_dataset(arguments.annotations, arguments.images, labels or default, arguments.split)


def read_dataset(annotations: Path, images: Path, labels: Labels, split: str | None = None) -> Dataset:
    try:
        data = annotations.read_bytes()
        dataset = _parse(
            json.loads(gzip.decompress(data) if annotations.suffix == ".gz" else data), images, labels, split
        )
    except (OSError, EOFError, ValueError, TypeError) as cause:
        raise SystemExit(f"{annotations}: {cause}") from None
    except KeyError as key:
        raise SystemExit(f"{annotations}: {key} is missing; is it a COCO instances file?") from None
    if missing := next((example.path for example in dataset.examples if not example.path.is_file()), None):
        raise SystemExit(f"{annotations} lists {missing}, which does not exist")
    return dataset


def _parse(coco: dict[str, Any], images: Path, labels: Labels, split: str | None) -> Dataset:
    categories = [category["name"] for category in coco["categories"]]
    label_of_category = _label_of_category(categories, labels)
    # Tools disagree on whether an id is a number or text.
    index_of_category = {str(category["id"]): index for index, category in enumerate(coco["categories"])}
    examples = {str(image["id"]): _example(image, images) for image in coco["images"]}
    empty = 0
    for number, annotation in enumerate(coco["annotations"], 1):
        for key, known in (("image_id", examples), ("category_id", index_of_category)):
            if str(annotation[key]) not in known:
                raise ValueError(f"annotation {number} has the {key} {annotation[key]!r}, which is not listed")
        if corners := _corners(annotation["bbox"], number):
            is_crowd = annotation.get("iscrowd") in (1, "1")
            box = Box(corners, index_of_category[str(annotation["category_id"])], is_crowd)
            examples[str(annotation["image_id"])].boxes.append(box)
        else:
            empty += 1
    if empty:
        print(f"leaving out {empty} empty boxes", file=sys.stderr)
    chosen = [examples[str(image["id"])] for image in coco["images"] if split in (None, image.get("split"))]
    if not chosen:
        raise ValueError(f"no image has the split {split!r}" if split else "it lists no images")
    return Dataset(chosen, labels, categories, label_of_category)


def _label_of_category(names: list[str], labels: Labels) -> list[int]:
    label_of_name: dict[str, int] = {}
    for index, members in enumerate(labels.values()):
        for name in members:
            if name not in names:
                raise ValueError(f"there is no category {name!r}; give --label with some of {', '.join(names)}")
            if label_of_name.setdefault(name, index) != index:
                raise ValueError(f"the category {name!r} is in two labels; keep it in one")
    return [label_of_name.get(name, -1) for name in names]


def _example(image: dict[str, Any], folder: Path) -> Example:
    size = (int(image["width"]), int(image["height"])) if image.get("width") and image.get("height") else None
    return Example(folder / image["file_name"].replace("\\", "/"), size, [])


def _corners(bbox: Any, number: int) -> tuple[float, float, float, float] | None:
    try:
        left, top, width, height = map(float, bbox or (0, 0, 0, 0))
    except (TypeError, ValueError):
        raise ValueError(f"annotation {number} needs the bbox [left, top, width, height], not {bbox!r}") from None
    is_empty = min(width, height) <= 0 or not math.isfinite(left + top + width + height)
    return None if is_empty else (left, top, left + width, top + height)
