import contextlib
import json
import os
import pty
import random
import subprocess
import sys
import termios

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import sightd
from sightd.imaging.pictures import read_picture
from sightd.models.cards.label_files import read_labels
from sightd.models.cards.labels import COCO_LABELS
from sightd.models.evaluation.annotations import GroundTruthBox, read_annotations
from sightd.models.evaluation.box_scoring import score_boxes
from sightd.models.evaluation.categories import pair_names
from tests.support.daemon import SIGHTD
from tests.support.needs import native, shared


def plain_pycocotools(dataset, found):
    """mAP@0.5 and mAP@0.5:0.95, the usual way. `found` holds each image's detections."""
    truth, ids = COCO(), {category["name"]: category["id"] for category in dataset["categories"]}
    truth.dataset = {"info": {}, **dataset}
    truth.createIndex()
    results = [
        {
            "image_id": image["id"],
            "category_id": ids[detection.label],
            "bbox": as_bbox(detection.box),
            "score": detection.score,
        }
        for image, detections in zip(dataset["images"], found, strict=True)
        for detection in detections
    ]
    scoring = COCOeval(truth, truth.loadRes(results), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[1], scoring.stats[0]


def as_bbox(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


@pytest.mark.parametrize("seed", range(4))
def test_random_boxes_score_as_in_plain_pycocotools(seed):
    draw, names = random.Random(seed), "abc"

    def box(near=None):
        x, y = draw.uniform(0, 90), draw.uniform(0, 90)
        return tuple(edge + draw.uniform(-6, 6) for edge in near or (x, y, x + 40, y + 50))

    truth = [[GroundTruthBox(draw.choice(names), box(), draw.random() < 0.2) for _ in range(n % 5)] for n in range(10)]
    found = [
        [
            sightd.Detection(truth_box.category, 0, draw.random(), box(truth_box.box))
            for truth_box in boxes
            for _ in range(draw.randrange(3))
        ]
        + [sightd.Detection(draw.choice(names), 0, draw.random(), box())]
        for boxes in truth
    ]
    listed = [(number, box) for number, boxes in enumerate(truth) for box in boxes]
    dataset = {
        "images": [{"id": number} for number in range(10)],
        "categories": [{"id": ord(name), "name": name} for name in names],
        "annotations": [
            {"id": n, "image_id": image, "category_id": ord(name), "bbox": as_bbox(at), "area": 9, "iscrowd": crowd}
            for n, (image, (name, at, crowd)) in enumerate(listed, 1)
        ],
    }
    scores = score_boxes(truth, found, {name: name for name in names}).values()
    assert np.mean([(score.ap50, score.ap) for score in scores], axis=0) == pytest.approx(
        plain_pycocotools(dataset, found)
    )


@pytest.mark.rig
def test_a_real_model_scores_as_in_plain_pycocotools(shared_models, sightd_eval):
    folder, truth, model = shared("coco/images"), shared("coco/instances.json"), "yolo-fastest-1.1"
    _, report, _ = sightd_eval(folder, truth, "--model", model, "--json")
    dataset, detector = json.loads(truth.read_text()), sightd.Detector(model, native(), 0.01, threads=1)
    found = [detector.detect(read_picture(folder / image["file_name"])) for image in dataset["images"]]
    assert (report["map50"], report["map"]) == pytest.approx(plain_pycocotools(dataset, found), abs=1e-6)


def test_each_category_is_scored_and_what_has_no_partner_is_named(squares, sightd_eval):
    squares.coco["categories"][1:] = [{"id": 11, "name": "Green"}, {"id": 12, "name": "navy"}]
    squares.coco["annotations"][3]["bbox"] = [0, 90, 20, 20]
    status, out, _ = sightd_eval(*squares.saved())
    assert status == 0
    assert [" ".join(line.split()) for line in out.splitlines()[2:]] == [
        "red 2 0.505 0.505",
        "Green (green) 2 1.000 1.000",
        "not scored, labels that name no category: blue",
        "not scored, categories that the model has no label for: navy",
        "mAP@0.5 0.752, mAP@0.5:0.95 0.752, over 2 of the 3 categories with boxes",
    ]


def test_a_model_that_finds_nothing_scores_zero(squares, sightd_eval):
    for path in squares.folder.iterdir():
        Image.new("RGB", (256, 128)).save(path)
    status, report, _ = sightd_eval(squares.folder, "--json", squares.saved()[1])
    assert (status, report["map50"], report["map"], len(report["classes"])) == (0, 0, 0, 3)


def test_what_is_found_in_a_picture_with_no_boxes_counts_against_the_model(squares, sightd_eval):
    del squares.coco["annotations"][0]
    _, report, _ = sightd_eval(*squares.saved(), "--json")
    assert [row["ap50"] for row in report["classes"]] == pytest.approx([0.5, 1, 1])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_habits_of_labelling_tools_change_nothing(squares, sightd_eval, encoding):
    images, annotations = squares.coco["images"], squares.coco["annotations"]
    squares.coco["categories"].insert(0, {"id": 0, "name": "red", "supercategory": "none"})
    (squares.folder / "day 1").mkdir()
    for number, (stored, written) in enumerate(
        [
            ("0.png", "../../media/upload/7/0.png"),
            ("day 1/1.png", "C:\\export\\day 1\\1.png"),
            ("caf\u00e9.png", "caf\u00e9.png"),
            ("day 1/3.png", "/data/local-files/day 1/3.png"),
        ]
    ):
        (squares.folder / f"{number}.png").rename(squares.folder / stored)
        images[number]["file_name"] = written
    images[0] |= {"width": None, "height": None}
    annotations[0] |= {"image_id": "0", "category_id": 10.0, "iscrowd": "0", "bbox": ["64", 64, -64, -32]}
    annotations.append({"image_id": 1, "category_id": 10, "bbox": []})
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(read_picture(squares.folder / "5.png"))).save(squares.folder / "5.png", exif=exif)
    Image.new("RGB", (8, 8)).save(squares.folder / "extra.png")

    status, report, log = sightd_eval(*squares.saved(encoding), "--json")
    assert (status, report["pictures"], report["map"]) == (0, 6, pytest.approx(1))
    assert 'leaving out 1 annotation(s) with no "bbox"' in log
    assert 'does not list: "extra.png"' in log


def test_labels_pair_by_name_and_alike_names_stay_apart():
    assert pair_names(["a", "A", "b", "B", "Hard_Hat"], ["A", "b ", "hard-hat"]) == {"A": "A", "Hard_Hat": "hard-hat"}
    darknet = read_labels(shared("models/coco.names"))
    assert pair_names(darknet, COCO_LABELS) == dict(zip(darknet, COCO_LABELS, strict=True))


@pytest.mark.parametrize(
    ("section", "edit", "problem"),
    [
        (
            "annotations",
            {"bbox": [1, 2, 3]},
            'annotations[0]: "bbox" must be [left, top, width, height], not [1, 2, 3]',
        ),
        ("annotations", {"bbox": [1, 2, 3, float("nan")]}, '"bbox" must be'),
        ("annotations", {"category_id": 7}, '"category_id" must be the id of one of the "categories", not 7'),
        ("annotations", {"image_id": 9}, '"image_id" must be the id of one of the "images", not 9'),
        ("images", {"id": 1}, 'images[1]: the id "1" is used twice'),
        ("images", {"file_name": "other/1.png"}, '"1.png" and "other/1.png" are both'),
        ("images", {"file_name": "gone.png"}, "lacks 1 of the 6 pictures"),
        ("images", {"width": 512, "height": 256}, "0.png is 256x128 when upright, but is listed as 512x256"),
        ("images", {"width": 128, "height": 256}, "EXIF orientation"),
    ],
)
def test_faulty_truth_gives_no_score(squares, sightd_eval, section, edit, problem):
    squares.coco[section][0] |= edit
    status, out, log = sightd_eval(*squares.saved())
    assert (status, out, problem in log) == (1, "", True), log


def test_truth_that_cannot_score_this_model_is_refused(squares, sightd_eval):
    assert 'no label of the model ("person", ' in sightd_eval(*squares.saved(), "--model", "starter")[2]
    for annotation in squares.coco["annotations"]:
        annotation["bbox"] = [0.1, 0.1, 0.5, 0.5]
    assert "in fractions" in sightd_eval(*squares.saved())[2]
    squares.coco["annotations"] = []
    assert "has no box" in sightd_eval(*squares.saved())[2]
    for text in ("1\n2\n", "[]", "{}", "[" * 100_000):
        squares.truth.write_text(text)
        assert "expected a detector's truth" in sightd_eval(squares.folder, squares.truth)[2]


def test_every_unreadable_picture_is_named(squares, sightd_eval):
    for name in ("1.png", "4.png"):
        os.truncate(squares.folder / name, 60)
    status, out, log = sightd_eval(*squares.saved())
    assert (status, out) == (1, "")
    assert all(part in log for part in ("2 of 6 pictures", "1.png", "4.png"))


def test_mutated_annotations_are_read_or_refused(squares):
    draw, sound, refused = random.Random(0), json.dumps(squares.coco), 0
    for _ in range(300):
        squares.coco = json.loads(sound)
        item = draw.choice(squares.coco[draw.choice(list(squares.coco))])
        odd = [None, "", "x\0", "/", "x" * 5000, -1, 1e308, 10**400, True, [], {}, [[]] * 4, [1e308] * 4]
        item[draw.choice([*item, "iscrowd"])] = draw.choice(odd)
        try:
            assert len(read_annotations(*reversed(squares.saved())).pictures) == 6
        except sightd.SightdError:
            refused += 1
    assert 100 < refused < 300


def test_only_map_needs_pycocotools(squares, sightd_eval, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pycocotools.cocoeval", None)
    status, _, log = sightd_eval(*squares.saved())
    assert (status, "pip install 'sightd[eval]'" in log) == (1, True)
    assert sightd_eval(squares.folder, "--record", tmp_path / "run.json")[0] == 0
    assert sightd_eval(squares.folder, "--expect", tmp_path / "run.json")[0] == 0


def test_a_terminal_shows_progress_apart_from_the_results(squares, toy_model):
    terminal, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [*SIGHTD, "eval", *squares.saved(), "--model", toy_model, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, timeout=60)
    os.close(theirs)
    shown = b""
    with open(terminal, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while more := screen.read(4096):
            shown += more
    assert b"6/6" in shown
    assert json.loads(done.stdout)["pictures"] == 6
