import json

import pytest
from PIL import Image

from sightd.cli.main import main
from tests.support.toy import LABELS, cell_box, scene


class Squares:
    """Six pictures for the toy model, each with one square, and their truth as `coco`."""

    def __init__(self, root):
        self.folder, self.truth = root / "pictures", root / "truth.json"
        self.folder.mkdir()
        categories = [{"id": 10 + index, "name": label} for index, label in enumerate(LABELS)]
        self.coco = {"images": [], "annotations": [], "categories": categories}
        for number in range(6):
            Image.fromarray(scene(LABELS[number % 3], number % 4, 1)).save(self.folder / f"{number}.png")
            self.coco["images"].append({"id": number, "file_name": f"{number}.png", "width": 256, "height": 128})
            box = [*cell_box(number % 4, 1)[:2], 64, 32]
            annotation = {"id": number, "image_id": number, "category_id": 10 + number % 3, "bbox": box}
            self.coco["annotations"].append(annotation)

    def saved(self, encoding="utf-8"):
        self.truth.write_text(json.dumps(self.coco, indent=1, ensure_ascii=False), encoding, newline="\r\n")
        return self.folder, self.truth


@pytest.fixture
def squares(tmp_path):
    return Squares(tmp_path)


@pytest.fixture
def sightd_eval(toy_model, capsys):
    """Runs the command, on the toy model by default, and returns the exit code, the results and the log."""

    def run(*arguments):
        status = main(["eval", "--model", str(toy_model), "--threads", "1", *map(str, arguments)])
        out, log = capsys.readouterr()
        return status, json.loads(out) if out and "--json" in arguments else out, log

    return run
