import json

import pytest
from PIL import Image

from tests.support.toy import LABELS, cell_box, scene


@pytest.fixture
def squares(tmp_path):
    """A COCO instances file and its pictures, with one coloured square in each."""
    images, annotations = [], []
    for number in range(6):
        Image.fromarray(scene(LABELS[number % 3], number % 4, 1)).save(tmp_path / f"{number}.png")
        left, top, right, bottom = cell_box(number % 4, 1)
        images.append({"id": number, "file_name": f"{number}.png", "width": 256, "height": 128})
        annotations.append(
            {"image_id": number, "category_id": 10 + number % 3, "bbox": [left, top, right - left, bottom - top]}
        )
    categories = [{"id": 10 + index, "name": name} for index, name in enumerate(LABELS)]
    (tmp_path / "boxes.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return tmp_path / "boxes.json", tmp_path
