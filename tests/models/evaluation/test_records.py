import json
import os
import random
import shutil

import pytest

from sightd import SightdError
from sightd.models.evaluation import record as record_file
from tests.support.engine.scripts import Script, conv
from tests.support.needs import native, shared


@pytest.fixture
def record(squares, sightd_eval, tmp_path):
    assert sightd_eval(squares.folder, "--record", tmp_path / "run.json")[0] == 0
    return tmp_path / "run.json"


def differing(report):
    return {row["picture"]: " ".join(row["differences"]) for row in report["differing"]}


def test_a_record_has_the_documented_form(record):
    stored = json.loads(record.read_text())
    assert " ".join(stored) == "format version model graph_sha256 weights_sha256 size backend precision sightd pictures"
    assert (stored["format"], stored["version"], stored["size"]) == ("sightd-record", 1, "128x128")
    assert list(stored["pictures"][1]) == ["name", "sha256", "detections"]
    assert stored["pictures"][1]["detections"] == [
        {"label": "green", "class_id": 1, "score": pytest.approx(1, abs=0.01), "box": [64, 32, 128, 64]}
    ]


def test_a_run_agrees_with_its_record_wherever_and_however_that_was_saved(squares, sightd_eval, record, tmp_path):
    record.write_text(json.dumps(json.loads(record.read_text()), indent=2), "utf-16", newline="\r\n")
    moved = squares.folder.rename(tmp_path / "elsewhere")
    for flags in (("--tolerance", "0"), ("--backend", "numpy")):
        status, out, log = sightd_eval(moved, "--expect", record, *flags)
        assert (status, "all 6 picture(s) agree" in out, "was recorded" in log) == (0, True, False)


def test_pictures_that_annotations_found_in_subfolders_are_found_again_without_them(squares, sightd_eval, record):
    (squares.folder / "day").mkdir()
    (squares.folder / "0.png").rename(squares.folder / "day/0.png")
    squares.coco["images"][0]["file_name"] = "day/0.png"
    assert sightd_eval(*squares.saved(), "--record", record)[0] == 0
    status, report, _ = sightd_eval(squares.folder, "--expect", record, "--json")
    assert (status, report["pictures"]) == (0, 6)


def test_each_differing_picture_is_named_with_what_differs(squares, sightd_eval, record):
    stored = json.loads(record.read_text())
    found = [picture["detections"] for picture in stored["pictures"]]
    found[0][0]["score"] = 0.9
    found[1][0]["box"][0] += 3
    found[2][0] |= {"label": "red", "class_id": 0}
    found[3].clear()
    found[4].append({"label": "red", "class_id": 0, "score": 0.5, "box": [0, 0, 9, 9]})
    record.write_text(json.dumps(stored))
    status, report, _ = sightd_eval(squares.folder, "--expect", record, "--json")
    expected = [
        "red 0.9 [0 32 64 64] now scores",
        "[67 32 128 64] is now",
        "is now blue",
        "is new",
        "[0 0 9 9] is gone",
    ]
    assert (status, list(differing(report))) == (1, [f"{number}.png" for number in range(5)])
    assert all(part in text for part, text in zip(expected, differing(report).values(), strict=True)), report

    status, out, _ = sightd_eval(squares.folder, "--expect", record, "--tolerance", "0.11")
    assert (status, "0.png" in out, "2.png:\n  red" in out, "3 of 6 picture(s) differ" in out) == (1, False, True, True)


def test_other_pictures_fail(squares, sightd_eval, record):
    shutil.copy(squares.folder / "1.png", squares.folder / "2.png")
    (squares.folder / "0.png").rename(squares.folder / "new.png")
    status, report, _ = sightd_eval(squares.folder, "--expect", record, "--json")
    assert status == 1
    assert differing(report) == {
        "0.png": "recorded, but not in this run",
        "2.png": "the file is not the one that was recorded",
        "new.png": "not in the record",
    }


def test_another_model_or_size_is_pointed_out(squares, sightd_eval, record):
    status, _, log = sightd_eval(squares.folder, "--expect", record, "--size", "256x256")
    assert (status, "recorded at the size 128x128, and this run is at 256x256" in log) == (1, True)
    status, _, log = sightd_eval(squares.folder, "--expect", record, "--model", "starter", "--size", "128")
    assert (status, 'recorded with the model "toy", and this run is of "starter"' in log) == (1, True)


def test_a_later_version_is_neither_read_nor_replaced(squares, sightd_eval, record):
    record.write_text('{"format": "sightd-record", "version": 2}')
    for flag in ("--expect", "--record"):
        status, _, log = sightd_eval(squares.folder, flag, record)
        assert (status, "a record of version 2, and this sightd reads 1" in log) == (1, True)


def test_nothing_but_a_record_is_replaced_and_that_only_by_a_whole_run(
    squares, sightd_eval, record, toy_model, tmp_path, monkeypatch
):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    squares.saved()
    before = files()
    for victim in (squares.truth, squares.folder / "0.png", toy_model, squares.folder, squares.truth / "below"):
        assert sightd_eval(squares.folder, squares.truth, "--record", victim)[0] == 1
    assert sightd_eval(squares.folder, "--record", record, "--expect", record)[0] == 1
    with monkeypatch.context() as patch:
        patch.setattr(record_file, "MAX_JSON_BYTES", 100)
        assert "would pass the limit" in sightd_eval(squares.folder, "--record", record, "--size", "64")[2]
    assert files() == before
    os.truncate(squares.folder / "5.png", 60)
    assert sightd_eval(squares.folder, "--record", record)[0] == 1
    assert record.read_bytes() == before[record]


def test_an_int8_model_on_another_backend_is_offered_a_wider_tolerance(squares, sightd_eval, tmp_path):
    graph, _ = Script((3, 8, 8), conv(3, 4, keys="8=2"), "Pooling 0=1 4=1", "Softmax").write(tmp_path)
    (card := tmp_path / "int8.yaml").write_text(f"graph: {graph.name}\ncolour: rgb\nmean: 0\nscale: 0.004\n")
    run, path = (squares.folder, "--model", card, "--backend", "numpy"), tmp_path / "run.json"
    assert sightd_eval(*run, "--record", path)[0] == 0
    stored = json.loads(path.read_text())
    stored["pictures"][0]["detections"][0]["score"] += 0.1
    for backend, flags, advised in (("neon", (), True), ("numpy", (), False), ("neon", ("--tolerance", "0.05"), False)):
        path.write_text(json.dumps(stored | {"backend": backend}))
        status, _, log = sightd_eval(*run, "--expect", path, *flags)
        assert (status, "try --tolerance 0.05" in log) == (1, advised)


def test_a_damaged_record_is_read_or_refused(record):
    draw, sound, refused = random.Random(0), record.read_text(), 0
    for _ in range(300):
        start = draw.randrange(len(sound))
        filling = draw.choice(["", "null", "[]", '"', "1e999", "-", "{}"])
        record.write_text(sound[:start] + filling + sound[start + draw.randrange(9) :])
        try:
            assert len(record_file.read_record(record).outcomes) == 6
        except SightdError:
            refused += 1
    assert 100 < refused < 300


@pytest.mark.parametrize("flags", [(), ("--record", "x", "--tolerance", "0.1"), ("--expect", "x", "--tolerance", "2")])
def test_wrong_usage(squares, sightd_eval, flags):
    with pytest.raises(SystemExit, match="2"):
        sightd_eval(squares.folder, *flags)


@pytest.mark.rig
def test_numpy_agrees_with_a_native_record_of_real_pictures(shared_models, sightd_eval, tmp_path):
    run = (shared("coco/images"), "--model", "yolo-fastest-1.1")
    assert sightd_eval(*run, "--backend", native(), "--record", tmp_path / "run.json")[0] == 0
    status, out, _ = sightd_eval(*run, "--backend", "numpy", "--expect", tmp_path / "run.json", "--tolerance", "0.001")
    assert status == 0, out
