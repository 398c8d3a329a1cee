"""Groups of labels, the labels that make events, and the model of the closer look."""

import shutil

import pytest

from sightd.core.errors import ConfigError
from sightd.core.labels import group_of, is_among
from sightd.daemon.configuration import resolve_config
from sightd.plugins.outputs.common.filter import Filter
from tests.support.needs import shared

COCO = "model: nanodet-plus-m-416\n"
VISITORS = {"person", "bicycle", "car", "motorcycle", "bus", "truck", "bird", "cat", "dog", "horse", "sheep", "cow"}
VISITORS |= {"elephant", "bear", "zebra", "giraffe"}


def door(keys=""):
    return f"cameras:\n  door: {{source: clip.mp4, {keys}}}\n"


def event_labels(config):
    rules = config.cameras[0].rules
    return {label for label in rules.wanted_labels or rules.model_labels if rules.makes_events(label)}


def test_a_coco_model_detects_everything_but_makes_events_for_visitors(load):
    config = load(COCO + door())
    assert event_labels(config) == VISITORS
    assert config.cameras[0].rules.wanted_labels is None


@pytest.mark.parametrize(
    "text",
    [
        door("zones: {hall: {points: [[0, 0], [1, 0], [1, 1]], labels: [suitcase]}}"),
        door("rules: {suitcase: {threshold: 0.6}}"),
        door() + "outputs: {jsonl: {labels: [suitcase]}}",
    ],
)
def test_a_label_that_is_named_anywhere_makes_events(load, text):
    assert event_labels(load(COCO + text)) == VISITORS | {"suitcase"}


def test_another_models_labels_all_make_events(load, toy_model):
    assert event_labels(load(f"model: {toy_model}\n" + door())) == {"red", "green", "blue"}


@pytest.mark.parametrize(
    ("model", "name", "members"),
    [
        (COCO, "bike", {"bicycle", "motorcycle"}),
        (COCO, "vehicle", {"bicycle", "motorcycle", "car", "bus", "truck"}),
        ("", "vehicle", {"bike", "car", "truck"}),
        ("", "animal", {"cat", "dog", "bird"}),
    ],
)
def test_groups_stand_for_their_members_in_any_model(load, model, name, members):
    config = load(model + door(f"labels: [{name}]") + f"outputs: {{jsonl: {{labels: [{name}]}}}}")
    assert event_labels(config) == {name, *members}


def test_a_group_without_members_in_the_model_is_refused(load, toy_model):
    with pytest.raises(ConfigError, match='no label "animal"'):
        load(f"model: {toy_model}\n" + door("labels: [animal]"))


def test_a_labels_rule_overrides_its_groups_setting_by_setting(load):
    written = "{bicycle: {threshold: 0.7}, bike: {threshold: 0.6, min_width: 0.2}, vehicle: {must_move: true}, "
    rules = load(COCO + door(f"rules: {written}any: {{min_width: 0.1}}}}")).cameras[0].rules
    settings = [rules.rule_for(label) for label in ("bicycle", "motorcycle", "car", "person")]
    assert [(rule.threshold, rule.min_width, rule.must_move) for rule in settings] == [
        (0.7, 0.2, True),
        (0.6, 0.2, True),
        (None, 0.1, True),
        (None, 0.1, False),
    ]


def test_spelling_does_not_decide_the_group():
    labels = "Person", "pedestrian", "Pickup Truck", "motorbike", "Cat", "hot dog"
    assert list(map(group_of, labels)) == ["person", "person", "vehicle", "vehicle", "animal", "hot dog"]
    assert not is_among("car", ["bike"])


def test_a_subscriber_may_ask_for_a_group():
    wanted = Filter.parse(b'{"labels": ["animal"]}').checked_against({"labels": ["person", "cat"]})
    assert [bool(wanted.apply({"type": "event", "label": label})) for label in ("person", "cat")] == [False, True]


@pytest.mark.parametrize(
    ("text", "is_downloaded", "closer"),
    [
        (door(), False, "starter"),
        (door(), True, "nanodet-plus-m-416"),
        (COCO + door(), True, "starter"),
        ("closer_look: yolox-nano\n" + door(), False, "yolox-nano"),
        ("closer_look: off\n" + door(), True, None),
        (door("pipeline: off"), True, None),
    ],
)
def test_the_closer_look_takes_the_best_other_model_that_is_here(
    load, tmp_path, monkeypatch, text, is_downloaded, closer
):
    monkeypatch.setenv("SIGHTD_MODEL_PATH", str(tmp_path / "models"))
    if is_downloaded:
        shutil.copytree(shared("models/nanodet-plus-m-416"), tmp_path / "models/nanodet-plus-m-416")
    load(text)
    card = resolve_config(tmp_path / "door.yaml").closer_cards.get("door")
    assert (card and card.name) == closer


def test_an_unknown_model_for_the_closer_look_is_refused_at_its_line(load):
    with pytest.raises(ConfigError, match=r"door\.yaml:1: closer_look: there is no model"):
        load("closer_look: yolox-nona\n" + door())
