import json

import numpy as np
import pytest

from sightd.cli.main import main
from tests.support.daemon import write_config
from tests.support.toy import scene, write_video

EMPTY = np.zeros_like(scene())


@pytest.fixture
def score(tmp_path, toy_model, capsys):
    """A red square comes twice, and then a blue one."""
    visits = [[EMPTY] * 20 + [scene(label)] * 4 for label in ("red", "red", "blue")]
    write_video(tmp_path / "a clip.mp4", [picture for visit in visits for picture in visit], rate=5)

    def score(truth, *flags, cameras=("door",)):
        write_config(tmp_path, toy_model, {name: {"source": "/dev/video9"} for name in cameras})
        (tmp_path / "truth.yaml").write_text(truth)
        return main(
            ["score", str(tmp_path / "sightd.yaml"), str(tmp_path / "truth.yaml"), *flags]
        ), *capsys.readouterr()

    return score


@pytest.mark.parametrize(
    ("truth", "faults"),
    [
        ("{red: 2, blue: [1, null], green: [0, 3]}", (0, 0, 0)),
        ("{red: [0, 1], green: 2}", (1, 1, 2)),
        ("", (3, 0, 0)),
    ],
)
def test_it_counts_false_repeated_and_missed_visits(score, truth, faults):
    status, out, _ = score(f"a clip.mp4: {truth}", "--json")
    found = json.loads(out)
    assert (found["false"], found["repeated"], found["missed"]) == faults
    assert (found["visits"], found["delays"], status) == ({"red": 2, "blue": 1}, [0.4] * 3, int(any(faults)))


def test_it_sums_up_for_the_chosen_camera(score):
    assert "--camera: door, yard" in score("a clip.mp4: {red: 2}", cameras=("door", "yard"))[2]
    assert score("a clip.mp4: {red: 2}", "--camera", "yard", cameras=("door", "yard"))[1].splitlines() == [
        "a clip.mp4: 1 blue, 2 red; 1 false, 0 repeated, 0 missed; delay 0.4 s, at most 0.4",
        "wrong visits: 1",
    ]


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        ("", "name at least one clip"),
        ("gone.mp4: {red: 1}", "truth.yaml:1: gone.mp4: there is no file"),
        ("a clip.mp4: {red: [2, 1]}", "[least, most]"),
        ("a clip.mp4: {red: some}", "[least, most]"),
        ("a clip.mp4: {rde: 1}", '"rde", which is no label'),
        ("sightd.yaml: {red: 1}", "sightd.yaml"),
    ],
)
def test_a_bad_truth_is_refused(score, truth, words):
    status, out, log = score(truth)
    assert (bool(status), out) == (True, "")
    assert words in log
