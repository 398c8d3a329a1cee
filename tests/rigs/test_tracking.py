"""Identities and crossings on real videos, through `sightd replay` with its defaults, against the videos' truth."""

import json
import sys

import pytest

from benchmarks import crossings
from benchmarks.harness.mot import idf1, read_truth
from tests.support.building import run
from tests.support.daemon import SIGHTD, write_config
from tests.support.needs import ROOT, native, shared

pytestmark = pytest.mark.rig

CENTRE = "x = 0.5"


def assert_crossings_near_truth(counts, video):
    truth = crossings.sign_changes(read_truth(video), crossings.size_and_rate(video)[0])
    for way in ((CENTRE, "left"), (CENTRE, "right")):
        assert truth[way] > 10
        assert abs(counts[way] - truth[way]) <= max(1, 0.1 * truth[way]), way


@pytest.mark.parametrize(
    ("name", "fps", "min_idf1"),
    [("TUD-Stadtmitte", 5, 0.78), ("TUD-Stadtmitte", 2.1, 0.73), ("PETS09-S2L1", 7, 0.84), ("PETS09-S2L1", 2.3, 0.86)],
)
def test_identities_hold_and_crossings_are_counted(name, fps, min_idf1, shared_models, tmp_path):
    pytest.importorskip("motmetrics")
    native()
    video = shared(f"video/{name}.mp4")
    camera = {"source": video, "fps": fps, "labels": ["person"], "lines": {CENTRE: [[0.5, 0], [0.5, 1]]}}
    write_config(tmp_path, "nanodet-plus-m-416", {"street": camera}, threads=1)
    messages = list(map(json.loads, run(*SIGHTD, "replay", tmp_path / "sightd.yaml", "--json")[0].splitlines()))

    frames, truth = [message for message in messages if message["type"] == "detections"], read_truth(video)
    tracked = [
        [(found["track"], found["box"]) for found in frame["detections"] if "track" in found] for frame in frames
    ]
    assert idf1([truth.get(frame["frame"], {}) for frame in frames], tracked) >= min_idf1
    if fps == 7:
        assert_crossings_near_truth(
            crossings.crossings_in(message for message in messages if message["type"] == "event"), video
        )


def test_the_lines_stage_counts_the_true_tracks():
    video = shared("video/PETS09-S2L1.mp4")
    counts = crossings.truth_through_stage(read_truth(video), *crossings.size_and_rate(video))
    assert_crossings_near_truth(counts, video)


def test_the_benchmark_times_tracking_with_rules():
    report, _ = run(sys.executable, "-m", "benchmarks.tracking", "--rounds=1", cwd=ROOT)
    assert "| filter, track, moved, visits, zones, lines | 30 and 10 weak boxes |" in report
