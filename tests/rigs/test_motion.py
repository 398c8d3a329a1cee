"""The gate and the second look, with real models on real videos."""

import itertools

import numpy as np
import pytest

from benchmarks.harness.footage import load_detector, read_frames, set_into
from benchmarks.harness.mot import read_truth
from benchmarks.motion import noisy, skipped_share, through_h264, visits_with_and_without
from benchmarks.second_look import ALONE, score, staged, surround_of
from sightd.imaging.scaler import Scaler
from tests.support.needs import native, shared

pytestmark = pytest.mark.rig


@pytest.fixture
def detector(monkeypatch):
    native()
    monkeypatch.setenv("SIGHTD_MODEL_PATH", str(shared("models")))
    return load_detector("yolo-fastest-1.1-xl")


def test_the_gate_leaves_the_visits_as_they_are(detector):
    gated, ungated, skipped = visits_with_and_without(detector, shared("video/one-by-one-person-detection.mp4"), 5)
    assert len(gated) == len(ungated) > 3
    assert np.abs(np.subtract(gated, ungated)).max() <= 1
    assert skipped > 0.08


def test_the_second_look_finds_what_the_video_shows_at_its_own_size(detector):
    video, corner = shared("video/PETS09-S2L1.mp4"), (1501, 333)
    truth = read_truth(video)
    own = score(staged(detector, ()), itertools.islice(read_frames(video, 3), 60), truth, (0, 0))
    large = set_into(itertools.islice(read_frames(video, 3), 60), surround_of("grey"), corner)
    ours = score(staged(detector, ALONE), large, truth, corner)
    assert own.recall > 0.66, "the comparison needs a detector that works"
    assert ours.recall >= max(own.recall, 0.71)
    assert ours.precision >= max(own.precision, 0.75)
    assert ours.max_inferences <= 3


@pytest.mark.parametrize(
    ("video", "size", "rate", "quality", "min_share"),
    [("PETS09-S2L1", (640, 480), 5, 30, 0.95), ("TUD-Stadtmitte", (1280, 720), 7, 32, 0.92)],
)
def test_noise_that_pulses_with_key_frames_is_skipped(video, size, rate, quality, min_share):
    rgb = np.array(Scaler().scale(next(read_frames(shared(f"video/{video}.mp4")))[2], size))
    assert skipped_share(through_h264(noisy(rgb, 8, 16 * rate), rate, quality), rate) >= min_share
