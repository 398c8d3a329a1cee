"""Two runs are simulated from one set of candidates, through the real suppression."""

from dataclasses import replace

import numpy as np
import pytest

from sightd import Detection
from sightd.models.evaluation.comparison import Comparison
from sightd.plugins.heads.suppression import suppress
from sightd.plugins.protocols import Candidates

TOLERANCE, NMS_IOU = 0.01, 0.45


def crowd(draw, count):
    corners = draw.uniform(0, 300, (count, 2))
    boxes = np.hstack([corners, corners + draw.uniform(60, 90, (count, 2))])
    return Candidates(boxes, draw.uniform(0, 1, count) ** 3, draw.integers(0, 4, count))


def results(candidates, max_overlap=NMS_IOU, label=None):
    wanted = (candidates.scores >= 0.01) & (label is None or candidates.class_ids == int(label))
    kept = suppress(candidates, np.flatnonzero(wanted), max_overlap)
    ids, scores, boxes = candidates.class_ids.tolist(), candidates.scores.tolist(), candidates.boxes.tolist()
    return [Detection(str(ids[at]), ids[at], scores[at], tuple(boxes[at])) for at in kept]


def differences(recorded, candidates):
    comparison = Comparison(TOLERANCE, NMS_IOU)
    return comparison.differences(recorded, results(candidates), lambda label: results(candidates, 1, label))


def test_noise_within_the_tolerance_is_not_reported_though_it_changes_which_boxes_survive():
    flips = 0
    for seed in range(40):
        draw = np.random.default_rng(seed)
        before = crowd(draw, 60 + 10 * seed)
        boxes = before.boxes + draw.uniform(-0.3, 0.3, before.boxes.shape)
        after = Candidates(boxes, before.scores + draw.uniform(-0.009, 0.009, len(boxes)), before.class_ids)
        assert differences(results(before), after) == [], seed
        flips += sorted(result.label for result in results(before)) != sorted(result.label for result in results(after))
    assert flips > 20


@pytest.mark.parametrize("change", ["score", "edge", "class", "gone"])
def test_a_change_to_any_one_confident_box_is_reported(change):
    for seed in range(25):
        draw = np.random.default_rng(seed)
        before = crowd(draw, 120)
        recorded = results(before)
        at = before.scores.tolist().index(
            draw.choice([detection.score for detection in recorded if detection.score > 0.3])
        )
        after = Candidates(before.boxes.copy(), before.scores.copy(), before.class_ids.copy())
        after.scores[at] += {"score": draw.choice([-0.02, 0.02]), "gone": -1}.get(change, 0)
        after.boxes[at, draw.integers(4)] += 2 * (change == "edge")
        after.class_ids[at] += change == "class"
        assert differences(recorded, after), seed


def test_a_weak_box_may_change_its_class_or_be_cut_off_but_not_with_no_tolerance():
    weak = Detection("cat", 1, 0.1, (0, 0, 50, 50))
    for recorded, found in [
        ([weak], [replace(weak, label="dog", class_id=2)]),
        ([replace(weak, score=0.0101)], []),
        ([], [replace(weak, box=(0, 0, 0.03, 50))]),
    ]:
        assert Comparison(TOLERANCE, NMS_IOU).differences(recorded, found, lambda _: []) == []
        assert len(Comparison(0, NMS_IOU).differences(recorded, found, lambda _: [])) == 1


def test_a_classifiers_near_ties_may_swap_and_its_clear_results_may_not():
    def ranking(*scores):
        found = [Detection(f"c{at}", at, score, (0, 0, 9, 9)) for at, score in enumerate(scores)]
        return sorted(found, key=lambda detection: -detection.score)[:5]

    def compare(*scores):
        recorded = ranking(0.301, 0.3, 0.15, 0.1, 0.051, 0.05)
        return Comparison(TOLERANCE, NMS_IOU, classifies=True).differences(recorded, ranking(*scores), lambda _: [])

    assert compare(0.3, 0.301, 0.15, 0.1, 0.05, 0.051) == []
    assert compare(0.301, 0.3, 0.15, 0.05, 0.051, 0.1) == ["c3 (class 3) 0.1 is now c5 (class 5) 0.1"]
    assert compare(0.301, 0.25, 0.15, 0.1, 0.051, 0.05) == ["c1 (class 1) 0.3 now scores 0.25"]
