"""A recorder's class ids and their names: Frigate's default ones, or those of a file in either of its forms."""

import re
from pathlib import Path

from sightd.core.errors import ConfigError, excerpt
from sightd.core.files import read_text

MAX_BYTES = 1 << 20
MAX_ID = 65_535

# COCO's 91 original categories (the COCO Consortium, CC BY 4.0). Frigate calls the eighth, a truck, a car.
FRIGATE_LABELS = dict(enumerate((
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "car", "boat", "traffic light",
    "fire hydrant", "street sign", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep",
    "cow", "elephant", "bear", "zebra", "giraffe", "hat", "backpack", "umbrella", "shoe", "eye glasses",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite", "baseball bat",
    "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle", "plate", "wine glass", "cup", "fork",
    "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange", "broccoli", "carrot", "hot dog", "pizza",
    "donut", "cake", "chair", "couch", "potted plant", "bed", "mirror", "dining table", "window", "desk", "toilet",
    "door", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone", "microwave", "oven", "toaster", "sink",
    "refrigerator", "blender", "book", "clock", "vase", "scissors", "teddy bear", "hair drier", "toothbrush",
    "hair brush",
)))  # fmt: skip

_FORMS = 'a label map has one label a line, or an id and a label on every line, as in "17 dog"'


def read_label_map(path: Path) -> dict[int, str]:
    """Without ids, a label's id is its line's number from 0. Blank lines count, as they do for Frigate."""
    lines = {
        number: " ".join(line.split())
        for number, line in enumerate(read_text(path, MAX_BYTES, ConfigError).split("\n"), 1)
        if line.strip()
    }
    if not lines:
        raise ConfigError(f"{path} names no labels; {_FORMS}")
    # A label may begin with a digit, but not most of them.
    has_ids = 2 * sum(bool(re.match(r"\W?\d+\b", line)) for line in lines.values()) > len(lines)
    has_ids = has_ids or bool(re.match(r"\d+ ", lines.get(1, "")))
    labels: dict[int, str] = {}
    for number, line in lines.items():
        if not line.isprintable():
            raise ConfigError(f"{path}:{number}: holds control characters; {_FORMS}")
        class_id, label = number - 1, line
        if has_ids:
            if not (parts := re.fullmatch(r"(\d{1,20}) (.+)", line)):
                raise ConfigError(f"{path}:{number}: {excerpt(line)} is not an id, a space and a label; {_FORMS}")
            class_id, label = int(parts[1]), parts[2]
        if class_id > MAX_ID:
            raise ConfigError(f"{path}:{number}: the id {class_id} is above the limit of {MAX_ID:,}")
        if labels.setdefault(class_id, label) != label:
            raise ConfigError(f"{path}:{number}: the id {class_id} is {excerpt(labels[class_id])} already")
    return labels
