"""Files that the release wrote are read whole. write_released_files.py shows how they were made."""

import contextlib
import lzma
import sqlite3
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml

import sightd
from sightd.plugins.outputs.common.media.store import MediaStore
from sightd.plugins.outputs.history.database import connect
from sightd.plugins.outputs.history.queries import Selection, page_events
from tests.compatibility.release import RELEASED, daemon_running, json_lines, with_fields_of
from tests.support.daemon import wait_for
from tests.support.needs import ROOT

COUNTS = json_lines((RELEASED / "counts.jsonl").read_text())


@pytest.fixture
def events(folder):
    """As the release listed them."""
    listed = json_lines(Path("events.jsonl").read_text())
    return [event | {"picture": str(folder / event["picture"])} for event in listed]


def assert_listed(expected, output):
    assert [with_fields_of(*pair) for pair in zip(expected, json_lines(output), strict=True)] == expected


@pytest.mark.parametrize("named", ["sightd.yaml", "history.db", "."])
def test_the_history_lists_its_events_pictures_and_counts(named, events, command):
    assert len(events) == 8
    assert_listed(events, command("events", named, "--json"))
    assert_listed(COUNTS, command("events", named, "--json", "--counts"))


def test_the_history_can_be_filtered(events, command):
    output = command("events", "sightd.yaml", "--json", "--line", "gate", "--since", "2026-12-30T09:04:20+00:00")
    assert_listed([event for event in events if event["kind"] == "line"][1:], output)


def test_reading_changes_nothing_and_gives_each_event_its_visitor(events, command):
    listed = json_lines(command("events", "sightd.yaml", "--json"))
    assert sorted(Counter(event["visitor"] for event in listed).values()) == [1, 1, 3, 3]
    assert command("events", "sightd.yaml", "--outages") == ""
    for name in ("history.db", "history.db-wal"):
        assert Path(name).read_bytes() == (RELEASED / name).read_bytes()


@pytest.mark.parametrize("is_being_read", [False, True])
def test_the_migration_keeps_everything_and_closes_it_to_others(events, command, folder, is_being_read):
    before = command("events", "sightd.yaml", "--json")
    (theirs := folder / "snapshots/door/holiday.jpg").touch()
    stored = [Path("history.db"), *Path("snapshots").glob("*"), *Path("snapshots").glob("*/*/**/*.jpg")]
    for path in (*stored, theirs):
        path.chmod(0o755 if path.is_dir() else 0o644)
    with contextlib.closing(sqlite3.connect("history.db")) as reader:
        if is_being_read:
            reader.execute("SELECT count(*) FROM events").fetchall()
        with contextlib.closing(connect(folder / "history.db")) as migrated:
            facts = "SELECT * FROM pragma_user_version, pragma_page_size, pragma_journal_mode, pragma_integrity_check"
            assert migrated.execute(facts).fetchall() == [(2, 4096 if is_being_read else 1024, "wal", "ok")]
    MediaStore(folder / "snapshots", 14, 1).prune()
    assert command("events", "sightd.yaml", "--json") == before
    assert len(page_events(folder / "history.db", Selection(cameras=["door"]), 9).events) == 6
    assert ({path.stat().st_mode & 0o777 for path in stored}, theirs.stat().st_mode & 0o777) == ({0o640, 0o750}, 0o644)


def test_a_daemon_goes_on_writing_and_loses_nothing(events, command):
    def listed():
        return {event["id"]: event for event in json_lines(command("events", "sightd.yaml", "--json"))}

    with daemon_running():
        wait_for(lambda: sum("picture" in event for event in listed().values()) >= len(events) + 2)

    found = listed()
    for event in events:
        # The release was killed while one event was open.
        expected = event | {"phase": "end", "reason": "interrupted"} if event["phase"] == "start" else event
        assert with_fields_of(expected, found.pop(event["id"])) == expected
    assert len(found) >= 2
    for picture in RELEASED.glob("snapshots/*/*/*.jpg"):
        assert picture.relative_to(RELEASED).read_bytes() == picture.read_bytes()
    counts = json_lines(command("events", "sightd.yaml", "--json", "--counts"))
    assert sum(count["count"] for count in counts) == len(events) + len(found)


def test_the_card_keeps_its_values_and_detects(command):
    stored = yaml.safe_load(Path("model/squares.yaml").read_text())
    del stored["graph"]
    assert (
        with_fields_of(stored, yaml.safe_load(command("models", "inspect", "model/squares.yaml", "--card"))) == stored
    )
    (message,) = json_lines(command("detect", "standing.png", "--model", "model/squares.yaml", "--json"))
    assert [(found["label"], found["box"]) for found in message["detections"]] == [("blue", [20, 12, 52, 44])]


def test_the_evaluation_record_holds_and_notices_a_change(command):
    arguments = ("eval", "walk", "--model", "model/squares.yaml", "--expect", "record.json", "--json")
    (result,) = json_lines(command(*arguments))
    assert (result["compared"], result["differing"], result["changed_conditions"]) == (17, [], [])
    Path("record.json").write_text(Path("record.json").read_text().replace("[4.0,12.0,", "[6.0,12.0,", 1))
    command(*arguments, status=1)


@pytest.mark.rig
def test_the_checkpoint_exports_the_same_network_and_training_goes_on(folder):
    pytest.importorskip("torch", reason='needs PyTorch: pip install ".[train]"')

    def run(module, *arguments):
        return subprocess.check_output([sys.executable, "-m", module, *arguments], cwd=ROOT, text=True)

    Path("run.pt").write_bytes(lzma.decompress(Path("run.pt.xz").read_bytes()))
    run("training.export", folder / "run.pt", folder / "run.yaml")
    assert list(sightd.Detector("run.yaml").labels) == ["square"]
    image = np.linspace(0, 1, 3 * 32 * 32, dtype=np.float32).reshape(3, 32, 32)
    outputs = sightd.load_network("run.param", size=(32, 32), backend="numpy").run(image)
    with np.load("run-outputs.npz") as stored:
        for found, expected in zip(outputs.values(), stored.values(), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)

    options = ["--steps=4", "--batch=2", "--side=64", f"--checkpoint={folder}/run.pt"]
    log = run("training.train", folder / "truth.json", folder / "walk", *options)
    assert "from step 2" in log
    assert "step 4 of 4" in log
