import pytest

from sightd.core.rules import LabelRule
from tests.support.stages.pipeline import found, pipeline_of, show

BOX = (288, 240, 352, 360)
BOTTOM_HALF = ((0, 0.5), (1, 0.5), (1, 1), (0, 1))
CORNER = ((0, 0), (0.1, 0), (0, 0.1))


def scene_of(*detections, **rules):
    return show(pipeline_of("filter", **rules), 0, detections).scene


@pytest.mark.parametrize(
    ("rule", "value", "reason"),
    [
        ("min_width", 0.2, "its width 0.1 is under min_width 0.2"),
        ("max_width", 0.05, "its width 0.1 is over max_width 0.05"),
        ("min_height", 0.3, "its height 0.25 is under min_height 0.3"),
        ("max_height", 0.2, "its height 0.25 is over max_height 0.2"),
        ("min_area", 0.03, "its area 0.025 is under min_area 0.03"),
        ("max_area", 0.02, "its area 0.025 is over max_area 0.02"),
        ("ignore", (CORNER, BOTTOM_HALF), "its bottom centre [0.500, 0.750] is in ignore area 2"),
    ],
)
def test_a_rule_rejects_its_label_alone_and_gives_the_numbers(rule, value, reason):
    scene = scene_of(found(BOX), found(BOX, "dog"), label_rules={"person": LabelRule(**{rule: value})})
    assert [(note.sighting.label, note.rule, note.reason) for note in scene.rejected] == [("person", rule, reason)]
    assert [sighting.label for sighting in scene.sightings] == ["dog"]


def test_a_box_exactly_at_its_limits_passes():
    exact = LabelRule(min_width=0.1, max_width=0.1, min_height=0.25, max_height=0.25, min_area=0.025, max_area=0.025)
    assert len(scene_of(found((288.1, 240.1, 352.1, 360.1)), other_labels=exact).sightings) == 1


def test_a_label_with_its_own_rule_is_free_of_the_others():
    rules = {"label_rules": {"cat": LabelRule()}, "other_labels": LabelRule(min_height=0.5)}
    scene = scene_of(found(BOX), found(BOX, "dog"), found(BOX, "cat"), **rules)
    assert [sighting.label for sighting in scene.sightings] == ["cat"]


def test_only_the_foot_counts_and_also_on_the_frames_edge():
    clipped, above = found((600, 100, 640, 480)), found((0, 0, 50, 230))
    scene = scene_of(clipped, above, other_labels=LabelRule(ignore=(BOTTOM_HALF, CORNER)))
    assert [sighting.box for sighting in scene.sightings] == [above.box]


def test_a_weak_box_in_an_ignored_area_never_reaches_the_tracker():
    pipeline = pipeline_of("filter", "track", other_labels=LabelRule(ignore=(BOTTOM_HALF,)))
    assert [note.rule for note in show(pipeline, 0, [found(BOX, score=0.35)]).scene.rejected] == ["ignore"]
