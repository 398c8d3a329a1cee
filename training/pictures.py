"""Holds a whole data set on the device, where the batches are made."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from training.data import Dataset, Example

MAX_BOXES = 40
_BACKGROUND_WEIGHT = 0.6
_RARITY_POWER = 0.35


class Pictures(NamedTuple):
    pixels: Tensor
    """The bytes, shaped (picture, 3, side, side). Each picture is stretched to a square."""
    boxes: Tensor
    """The corners as fractions, shaped (picture, box, 4)."""
    categories: Tensor
    """The categories, shaped (picture, box), with -1 where there is no box."""
    cumulative_share: Tensor
    """The cumulative sampling probability. Pictures with a rare label are drawn more often."""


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
    arrays = boxes, categories, _cumulative_share(dataset)
    return Pictures(pixels, *(torch.from_numpy(array).to(device) for array in arrays))


def _cumulative_share(dataset: Dataset) -> np.ndarray:
    held = [{dataset.label_of_category[box.category] for box in example.boxes} - {-1} for example in dataset.examples]
    pictures_with = Counter(label for labels in held for label in labels)
    if absent := [name for label, name in enumerate(dataset.labels) if not pictures_with[label]]:
        raise SystemExit(f"no picture holds the label {absent[0]!r}")
    commonest = max(pictures_with.values())
    weights = [
        max(((commonest / pictures_with[label]) ** _RARITY_POWER for label in labels), default=_BACKGROUND_WEIGHT)
        for labels in held
    ]
    return (np.cumsum(weights) / sum(weights)).astype(np.float32)
