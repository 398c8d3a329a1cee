"""Changes from the page, from an edit through the file to the loaded configuration."""

import json
import random

import pytest
import yaml

from sightd.cli.main import main
from sightd.config.changes.edits import CameraEdits
from sightd.config.changes.file import find_changes_file, write_changes
from sightd.config.changes.report import export_yaml, origin_of
from sightd.core.errors import ConfigError, SightdError
from sightd.core.rules import Line, Zone
from sightd.daemon.configuration import resolve_config, with_changes

YAML = """\
threshold: 0.5
rules: {any: {ignore: [[0, 0], [1, 0], [1, 0.1]]}}
cameras:
  door:
    source: demo:photos
    pipeline: {motion: on}
    zones:
      lawn: 0.6,0.5,1,0.5,1,1
      porch: {points: [[0.1, 0.5], [0.6, 0.5], [0.6, 1]], labels: person, loiter: 30}
    lines:
      gate: {points: [[0.5, 0], [0.5, 1]], directions: {left: in, right: out}}
  yard: {source: "demo:photos", pipeline: {motion: off}}
"""
SQUARE = ((0.2, 0.2), (0.4, 0.2), (0.4, 0.4), (0.2, 0.4))
MASKS, IGNORE, PORCH = ["pipeline", "motion", "masks"], ["rules", "any", "ignore"], ["zones", "porch"]


class House:
    def __init__(self, path):
        self.path = path
        path.write_text(YAML)

    def load(self):
        return resolve_config(self.path).config

    @property
    def door(self):
        return self.load().cameras[0].rules

    def edit(self, *edits, camera="door"):
        running = resolve_config(self.path)
        edited = CameraEdits(running.config.merge, camera)
        for edit in json.loads(json.dumps(edits)):
            edited.apply(edit)
        config = with_changes(running, running.config.merge, edited.changes).config
        write_changes(find_changes_file(self.path), edited.changes)
        return config

    def rewrite(self, old, new):
        assert old in self.path.read_text()
        self.path.write_text(self.path.read_text().replace(old, new))


@pytest.fixture
def house(tmp_path):
    return House(tmp_path / "door.yaml")


def to(setting, value, **more):
    return {"setting": setting, "value": value, **more}


def test_each_kind_of_setting_is_changed_for_one_camera_and_the_yaml_stays(house):
    before = house.load()
    running = house.edit(
        to(["labels"], ["person", "vehicle"]),
        to(["threshold"], 0.7),
        to(MASKS, [SQUARE]),
        to(IGNORE, []),
        to(PORCH, {"points": SQUARE}),
        to(["zones", "lawn"], None),
        to(["lines", "gate"], {"only": "left"}, name="no: #é"),
    )
    door, yard = house.load().cameras
    assert (house.path.read_text(), yard, running.cameras) == (YAML, before.cameras[1], (door, yard))
    assert (door.rules.threshold, door.rules.other_labels.ignore, door.stages[0].options.masks) == (0.7, (), (SQUARE,))
    assert {"person", "car"} <= set(door.rules.wanted_labels)
    assert door.rules.zones == {"porch": Zone(SQUARE, ("person",), loiter=30)}
    assert door.rules.lines == {
        "no: #é": Line(((0.5, 0), (0.5, 1)), None, "bottom", {"left": "in", "right": "out"}, "left")
    }
    assert house.edit(*({"setting": list(change.setting), "reset": True} for change in running.merge.changes)) == before


def test_a_later_edit_of_the_same_thing_in_the_yaml_wins_and_any_other_does_not(house):
    house.edit(to(PORCH, {"points": SQUARE}), to(["threshold"], 0.7), to(["zones", "lawn"], None))
    house.rewrite("loiter: 30", "loiter: 5")
    house.rewrite("threshold: 0.5", "\n\nthreshold: .50")
    house.rewrite("0.6,0.5,1,0.5,1,1", "{points: [[0.6, 0.5], [1, 0.5], [1.0, 1]]}")
    assert (house.door.zones, house.door.threshold) == ({"porch": Zone(SQUARE, ("person",), loiter=5)}, 0.7)
    assert origin_of(house.load().merge, "door", tuple(PORCH)) == "from door.yaml:11, with points set on the page"
    house.rewrite(".50", "0.6")
    house.rewrite("[0.1, 0.5]", "[0, 0.5]")
    house.rewrite("[1.0, 1]", "[1, 0.9]")
    door = house.door
    assert (door.threshold, door.zones["porch"].points[0], door.zones["lawn"].points[2]) == (0.6, (0, 0.5), (1, 0.9))
    assert not house.load().merge.kept


def test_a_zone_that_leaves_the_yaml_takes_its_changes_along(house):
    house.edit(to(["zones", "lawn"], {"loiter": 9}))
    house.rewrite("      lawn: 0.6,0.5,1,0.5,1,1\n", "")
    assert list(house.door.zones) == ["porch"]


def test_a_new_zone_with_a_removed_ones_name_gets_none_of_its_keys(house):
    house.edit(to(PORCH, None))
    house.edit(to(PORCH, {"points": SQUARE}, is_new=True))
    assert house.door.zones["porch"] == Zone(SQUARE)


def test_masks_do_not_switch_on_a_stage_that_is_off(house):
    assert house.edit(to(MASKS, [SQUARE]), camera="yard").cameras[1] == house.load().cameras[1]
    assert "motion" not in [stage.name for stage in house.load().cameras[1].stages]


def test_the_yaml_may_name_a_drawn_zone_and_what_it_makes_invalid_is_only_set_aside(house, caplog):
    house.edit(to(["zones", "drive"], {"points": SQUARE, "labels": ["car"]}, is_new=True), to(["threshold"], 0.7))
    house.rewrite("cameras:", "outputs: {webhook: {url: 'http://127.0.0.1:9/', zones: [drive]}}\ncameras:")
    with pytest.raises(ConfigError, match=r"outputs\.webhook\.zones"):
        house.edit(to(["zones", "drive"], {}, name="road"))
    house.rewrite("threshold: 0.5", "threshold: 0.5\nlabels: [person]")
    assert house.edit(to(IGNORE, [])).cameras[0].rules.zones["drive"] == Zone(SQUARE)
    assert house.door.threshold == 0.7
    assert "cameras.door.zones.drive.labels is set aside" in caplog.text
    house.rewrite("\nlabels: [person]", "")
    assert house.door.zones["drive"].labels == ("car",)
    house.rewrite("loiter", "loitre")
    with pytest.raises(ConfigError, match=r"^\S+door.yaml:10: [^\n]*loitre[^\n]*$"):
        house.load()


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (to(["source"], "/etc/passwd"), "cannot change"),
        (to(["model"], "a.onnx"), "cannot change"),
        (to(["pipeline", "track", "masks"], []), "cannot change"),
        (to(["zones"], {}), "cannot change"),
        (to(["zones", 3], None), "cannot change"),
        (to(PORCH, {"source": "a"}), "cannot change"),
        (to(PORCH, {}, name="lawn"), "already a zone"),
        (to(PORCH, {}, name=["a"]), "cannot change"),
        (to(PORCH, {}, name="a\nb"), "invisible"),
        (to(PORCH, {}, name=" "), "a name has 1 to 100"),
        (to(PORCH, {"points": SQUARE}, is_new=True), "already a zone"),
        (to(["zones", "gone"], {"points": SQUARE}), "removed meanwhile"),
        (to(PORCH, {"points": [[0, 0], [1, 1], [1, 0], [0, 1]]}), "crosses itself"),
        (to(PORCH, {"points": [[[[[0]]]]]}), "nested too deeply"),
        (to(["lines", "gate"], {"only": "up"}), 'never "up"'),
        (to(["threshold"], float("nan")), "threshold: expected"),
        (to(["labels"], ["persn"]), 'did you mean "person"'),
        ("labels", 'has a "setting"'),
    ],
)
def test_a_bad_edit_is_refused_and_saves_nothing(house, edit, reason):
    with pytest.raises(SightdError, match=reason):
        house.edit(edit)
    assert not find_changes_file(house.path).exists()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "is damaged"),
        ('{"version": 2}', "from a newer sightd"),
        (
            '{"version": 1, "changes": [{"camera": "door", "setting": ["source"], "value": "x", "was": null}]}',
            "damaged",
        ),
    ],
)
def test_a_file_that_cannot_be_read_is_reported_and_stops_nothing(house, text, reason):
    before = house.edit()
    find_changes_file(house.path).write_text(text)
    assert house.load() == before
    assert reason in house.load().merge.problem


def test_commands_see_the_services_changes_and_say_where_each_setting_comes_from(house, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as service:
        service.setenv("STATE_DIRECTORY", str(tmp_path / "sightd"))
        house.edit(to(["threshold"], 0.7), to(["zones", "lawn"], None))
    assert house.door.threshold == 0.5
    monkeypatch.setattr("sightd.core.state.SERVICE_STATE", tmp_path / "sightd")
    assert main(["check", str(house.path)]) == 0
    assert {
        "  door.labels: the default",
        "  door.threshold: set on the page, in place of door.yaml:1",
        "  door.zones.porch: from door.yaml:9",
        "  door.zones.lawn: removed on the page, though still in door.yaml:8",
    } <= set(capsys.readouterr().out.splitlines())
    assert main(["check", "--export", str(house.path)]) == 0
    assert "# Remove cameras.door.zones.lawn.\n" in capsys.readouterr().out


def test_the_export_put_into_the_yaml_gives_the_same_configuration(house):
    chance, names = random.Random(1), ["porch", "null", "0123", 'no: "a" \\ #é🚪', "<<", "a,b?"]
    for name in names:
        value = {"points": [[chance.randint(0, 10) / 1e5, 0.5], [1, 0.5], [1, 1]], "loiter": chance.choice([None, 2])}
        changed = house.edit(to(["zones", name], value, is_new=name != "porch"), to(MASKS, [SQUARE, SQUARE]))
    tree, exported = yaml.safe_load(YAML), yaml.safe_load(export_yaml(changed))["cameras"]["door"]
    for key, entries in exported.items():
        tree["cameras"]["door"][key] |= entries
    house.path.write_text(yaml.safe_dump(tree, sort_keys=False))
    assert (house.load(), house.load().merge.applied) == (changed, [])
