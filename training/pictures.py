"""Holds a whole data set on the device, where the batches are made."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from training.cars import render_cars
from training.data import Dataset, Example

MAX_BOXES = 40
_BACKGROUND_WEIGHT = 0.6
_RARITY_POWER = 0.38
# From above, a vehicle can point anywhere.
_VEHICLES, _VEHICLE_TURN_SHARE, _TURN_SHARE = {"car", "truck", "bus"}, 0.12, 0.015
_RENDERED_SHARE, _RENDERED_AT_ONCE = 0.06, 100


class Pictures(NamedTuple):
    pixels: Tensor
    """The bytes, shaped (picture, 3, side, side). Each picture is stretched to a square."""
    boxes: Tensor
    """The corners as fractions, shaped (picture, box, 4)."""
    categories: Tensor
    """The categories, shaped (picture, box), with -1 where there is no box."""
    weights: Tensor
    """How often each picture is drawn. Those with a rare label are drawn more often."""
    turn_share: Tensor
    """How often each picture is turned by any angle."""
    rendered: Tensor


def load_pictures(dataset: Dataset, side: int, device: torch.device) -> Pictures:
    count = len(dataset.examples)
    pixels = torch.empty((count, 3, side, side), dtype=torch.uint8, device=device)
    boxes, categories = np.zeros((count, MAX_BOXES, 4), np.float32), np.full((count, MAX_BOXES), -1)

    def load(index: int, example: Example) -> None:
        image = Image.fromarray(example.read())
        square = np.array(image.resize((side, side), Image.Resampling.BILINEAR))
        pixels[index] = torch.from_numpy(square).permute(2, 0, 1)
        single = [box for box in example.boxes if not box.is_crowd]
        labelled_first = sorted(single, key=lambda box: dataset.label_of_category[box.category] < 0)
        for slot, box in enumerate(labelled_first[:MAX_BOXES]):
            boxes[index, slot], categories[index, slot] = np.divide(box.corners, image.size * 2), box.category

    with ThreadPoolExecutor() as threads:
        list(threads.map(load, range(count), dataset.examples))
    names = ({dataset.categories[box.category] for box in example.boxes} for example in dataset.examples)
    turn_share = np.float32([_VEHICLE_TURN_SHARE if held & _VEHICLES else _TURN_SHARE for held in names])
    arrays = boxes, categories, _weights(dataset), turn_share, np.zeros(count, bool)
    return Pictures(pixels, *(torch.from_numpy(array).to(device) for array in arrays))


def with_rendered_cars(pictures: Pictures, dataset: Dataset, count: int) -> Pictures:
    """Adds pictures of cars from above, which are drawn on photos that hold no label."""
    labelled = pictures.categories.new_tensor([*dataset.label_of_category, -1])[pictures.categories] >= 0
    empty = (~labelled.any(1)).nonzero().flatten()
    if "car" not in dataset.categories or not len(empty):
        raise SystemExit('--rendered-cars needs a category "car", and some pictures that hold no label')
    photos = empty[torch.randint(len(empty), (count,))].split(_RENDERED_AT_ONCE)
    parts = (render_cars(pictures.pixels[chosen] / 255) for chosen in photos)
    pixels, corners, is_car = map(torch.cat, zip(*(((rgb * 255).byte(), *rest) for rgb, *rest in parts), strict=True))
    categories = pictures.categories.new_full((count, MAX_BOXES), -1)
    categories[is_car, 0] = dataset.categories.index("car")
    weights = (_RENDERED_SHARE * pictures.weights.sum() / count).expand(count)
    boxes = corners[:, None].expand(-1, MAX_BOXES, -1)
    added = pixels, boxes, categories, weights, torch.zeros_like(weights), torch.ones_like(is_car)
    return Pictures(*map(torch.cat, zip(pictures, added, strict=True)))


def _weights(dataset: Dataset) -> np.ndarray:
    held = [{dataset.label_of_category[box.category] for box in example.boxes} - {-1} for example in dataset.examples]
    pictures_with = Counter(label for labels in held for label in labels)
    if absent := [name for label, name in enumerate(dataset.labels) if not pictures_with[label]]:
        raise SystemExit(f"no picture holds the label {absent[0]!r}")
    commonest = max(pictures_with.values())
    weights = [
        max(((commonest / pictures_with[label]) ** _RARITY_POWER for label in labels), default=_BACKGROUND_WEIGHT)
        for labels in held
    ]
    return np.float32(weights)
