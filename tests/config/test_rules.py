"""Zones, lines, rules by label and the pipeline, as users write them."""

import pytest

from sightd.core.errors import ConfigError
from sightd.core.rules import LabelRule, Line, Zone
from sightd.daemon.configuration import resolve_config

DEFAULT = ["motion", "windows", "second_look", "filter", "track", "moved", "visits", "zones", "lines"]
TRIANGLE = ((0.1, 0.5), (0.6, 0.5), (0.6, 1))
WRITTEN = "[[0.1, 0.5], [0.6, 0.5], [0.6, 1]]"


@pytest.fixture
def load(tmp_path):
    (tmp_path / "clip.mp4").touch()
    (tmp_path / "one.jpg").touch()

    def load(keys="", top="", source="clip.mp4"):
        """The camera's keys start on line 5."""
        indented = "".join(f"    {line}\n" for line in keys.splitlines())
        (tmp_path / "c.yaml").write_text(f"model: yolov3\ncameras:\n  door:\n    source: {source}\n{indented}{top}")
        return resolve_config(tmp_path / "c.yaml").config.cameras[0]

    return load


def names(camera):
    return [stage.name for stage in camera.stages]


def test_short_and_long_forms(load):
    rules = load(
        f"zones:\n  no: {WRITTEN}\n  porch: {{points: {WRITTEN}, labels: person, loiter: 30, anchor: centre}}\n"
        "lines:\n  gate: [[0.8, 0], [0.8, 1]]\n  step: {points: [[0, .5], [1, 6e-1]], directions: {up: in}}"
    ).rules
    assert rules.zones == {"no": Zone(TRIANGLE), "porch": Zone(TRIANGLE, ("person",), "centre", 30)}
    assert rules.lines == {
        "gate": Line(((0.8, 0), (0.8, 1))),
        "step": Line(((0, 0.5), (1, 0.6)), directions={"up": "in"}),
    }


def test_a_labels_rule_goes_over_the_one_for_any(load):
    rules = load(
        f"threshold: 0.5\nrules:\n  any: {{min_area: 0.01, ignore: {WRITTEN}}}\n"
        "  car: {must_move: yes, ignore: [], threshold: 0.3}"
    ).rules
    assert rules.rule_for("dog") == LabelRule(min_area=0.01, ignore=(TRIANGLE,))
    assert rules.rule_for("car") == LabelRule(min_area=0.01, must_move=True, threshold=0.3)
    assert (rules.threshold_for("dog"), rules.threshold_for("car"), rules.lowest_threshold) == (0.5, 0.3, 0.3)


@pytest.mark.parametrize(
    ("keys", "top", "expected"),
    [
        ("", "", DEFAULT),
        ("pipeline: off", "", []),
        ("pipeline: []", "", []),
        ("pipeline: {second_look: off}", "", [stage for stage in DEFAULT if stage != "second_look"]),
        ("pipeline: {motion: false}", "", DEFAULT[3:]),
        ("pipeline: {track: no}", "", DEFAULT[:4]),
        ("", "pipeline: {motion: off}", DEFAULT[3:]),
        ("pipeline: {motion: on}", "pipeline: {motion: off}", DEFAULT),
        ("pipeline: [track, zones, visits]", "pipeline: {track: off}", ["track", "zones", "visits"]),
        ("pipeline: {filter: on}", "pipeline: [track, visits]", ["filter", "track", "visits"]),
        ("pipeline: {track: on}", "pipeline: [filter, track]", ["filter", "track"]),
        ("pipeline: {track: on}", "pipeline: off", ["track"]),
        ("pipeline: {second_look: on, motion: on}", "pipeline: [filter, track]", ["motion", *DEFAULT[2:5]]),
        (
            "pipeline: {motion: on, second_look: on, moved: on}",
            "pipeline: [track]",
            ["motion", "second_look", *DEFAULT[4:6]],
        ),
        ("pipeline: {motion: off}", "pipeline: {second_look: {crops: 1}}", DEFAULT[3:]),
    ],
)
def test_which_stages_run(load, keys, top, expected):
    assert names(load(keys, top)) == expected


def test_each_picture_is_analysed_unless_the_gate_is_asked_for(load):
    assert names(load(source="one.jpg")) == DEFAULT[3:]
    tuned = "pipeline: {motion: {look_every: 5}, second_look: {crops: 1}}"
    assert names(load(top=tuned, source="one.jpg")) == DEFAULT[3:]
    assert names(load("pipeline: {motion: on}", source="one.jpg"))[0] == "motion"
    assert names(load("pipeline: {second_look: {crops: 1}}", source="one.jpg")) == ["motion", *DEFAULT[2:]]


@pytest.mark.parametrize(
    ("keys", "source"), [("", "one.jpg"), ("pipeline: off", "clip.mp4"), ("pipeline: {motion: off}", "clip.mp4")]
)
def test_a_misspelt_option_is_refused_though_its_stage_does_not_run(load, keys, source):
    with pytest.raises(ConfigError, match='did you mean "crops"'):
        load(keys, "pipeline: {second_look: {crop: 1}}", source)


@pytest.mark.parametrize("own", ["{motion: {look_every: 9}}", "[{motion: {look_every: 9}}]"])
def test_a_cameras_options_go_over_the_top_levels(load, own):
    options = load(f"pipeline: {own}", f"pipeline:\n  motion: {{look_every: 2, masks: [{WRITTEN}]}}").stages[0].options
    assert (options.look_every, options.masks) == (9, (TRIANGLE,))


@pytest.mark.parametrize(
    ("keys", "pattern"),
    [
        ("zones:\n  a: [[0, 0], [1, 1]]", r"6: cameras.door.zones.a: it needs at least three .* give each corner"),
        ("zones:\n  a: []", "6: .*at least three"),
        ("zones:\n  a:", "6: .*expected points in fractions"),
        ("zones:\n  a: [[0, 0], [1, 1], [1, 0], [0, 1]]", r"6: .*crosses itself.* such as \[\[0, 0\], \[1, 0\]"),
        ("zones:\n  a:\n    points: [[10, 20], [600, 20], [600, 400]]", "7: .*pixels.*divide x by the frame's width"),
        ("zones:\n  a: [0.1,0.5,0.6,0.5,0.6,1]", "6: .*each point has square brackets of its own"),
        ("zones:\n  a: [0.1, 0.5, 0.6, 0.5, 0.6, 1]", "6: .*each point has square brackets of its own"),
        ("zones:\n  a:\n  - [0, 0]\n  - [0,5, 1]\n  - [1, 0]", "8: .*for a decimal comma write a point"),
        ("zones: {a: [[0, 0], [nan, 1], [1, 0]]}", '5: .*from 0 to 1, found "nan"'),
        ("zones: {a: [[0, 0], [50%, 1], [1, 0]]}", '5: .*from 0 to 1, found "50%"'),
        (f"zones: {WRITTEN}", "5: .*each zone has a name"),
        (f"zones: {{' ': {WRITTEN}}}", "5: .*a name has 1 to 100 characters"),
        (f"zones: {{a: {{points: {WRITTEN}, loitre: 5}}}}", '5: .*did you mean "loiter"'),
        (f"zones: {{a: {{points: {WRITTEN}, labels: [persn]}}}}", '5: .*did you mean "person"'),
        (f"labels: [dog]\nzones: {{a: {{points: {WRITTEN}, labels: [cat]}}}}", '6: .*"cat" is never reported'),
        ("zones: {" + ", ".join(f"z{n}: {WRITTEN}" for n in range(33)) + "}", "5: .*33 zones .* limit of 32"),
        (f"lines: {{a: {WRITTEN}}}", "5: .*exactly two points"),
        ("lines: {a: [[400, 0], [400, 576]]}", "5: .*pixels"),
        ("lines: {a: {points: [[0.5, 0], [0.5, 1]], directions: {up: in}}}", '5: .*left or right, never "up"'),
        ("rules:\n  persn: {threshold: 0.5}", '6: .*did you mean "person"'),
        ("rules:\n  min_area: 0.1", '6: .*under a label or under "any"'),
        ("rules:\n  car: {min_area: 5000}", "6: .*less than or equal to 1"),
        ("rules:\n  car: {min_width: 0.5, max_width: 0.2}", "6: .*no box could pass"),
        (f"rules:\n  car:\n    ignore:\n    - {WRITTEN}\n    - [[0, 0], [9, 9], [0, 9]]", "9: .*pixels"),
        ("pipeline:\n  moton: off", '6: .*unknown stage "moton"; did you mean "motion"'),
        ("pipeline:\n  motion: {look_evry: 1}", '6: .*did you mean "look_every"'),
        ("pipeline:\n  motion: {masks: [[[0, 0], [90, 0], [0, 90]]]}", "6: .*pixels"),
        ("pipeline:\n  motion: maybe", "6: .*expected keys with values"),
        ("pipeline:\n- visits\n- track", '6: .*"visits" needs "track" before it'),
        ("pipeline:\n- track\n- filter", '7: .*"filter" must come before "track"'),
        ("pipeline: [motion, filter, second_look]", '5: .*"second_look" must come before "filter"'),
        ("pipeline: [motion, track, second_look]", '5: .*"second_look" must come before "track"'),
        ("pipeline: [track, lines, moved]", '5: .*"moved" must come before "lines"'),
        ("pipeline:\n- track\n- track", "7: .*listed twice"),
        ("pipeline:\n- motion:\n  look_every: 1", "6: .*options indented under it"),
        ("pipeline: track", "5: .*expected changes"),
        (f"zones: {{a: {WRITTEN}}}\npipeline: {{track: off}}", '5: .*needs the stage "zones"'),
        ("rules: {car: {must_move: yes}}\npipeline: [track]", '5: .*needs the stage "moved"'),
    ],
)
def test_a_mistake_is_refused_once_with_its_line_and_the_fix(load, keys, pattern):
    with pytest.raises(ConfigError, match=f"c.yaml:{pattern}") as caught:
        load(keys)
    assert "\n" not in str(caught.value)
