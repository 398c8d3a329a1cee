"""What is set once for all cameras, cameras that are switched off, and shapes in Frigate's form."""

import pytest

from sightd.core.errors import ConfigError
from sightd.core.rules import LabelRule

SHARED = """
fps: 3
threshold: 0.6
labels: [person, car]
rules:
  any: {min_height: 0.1}
  car: {must_move: true, min_area: 0.01}
cameras:
  door: {source: clip.mp4}
  drive: {source: clip.mp4, fps: null, threshold: 0.3, rules: {car: {min_area: 0.2}}}
  hall: {source: clip.mp4, labels: [person]}
"""
TRIANGLE = ((0.123, 0.456), (0.789, 0.456), (0.789, 1))
ROW = "0.123,0.456,0.789,0.456,0.789,1"


def test_a_camera_takes_what_it_does_not_set_itself(load):
    door, drive, hall = load(SHARED).cameras
    assert (door.settings.fps, door.rules.threshold, door.settings.labels) == (3, 0.6, ("person", "car"))
    assert (drive.settings.fps, drive.rules.threshold, hall.settings.labels) == (None, 0.3, ("person",))
    assert door.rules.rule_for("car") == LabelRule(min_height=0.1, min_area=0.01, must_move=True)
    assert drive.rules.rule_for("car") == LabelRule(min_height=0.1, min_area=0.2, must_move=True)
    assert hall.rules.rule_for("person") == LabelRule(min_height=0.1)


@pytest.mark.parametrize(
    ("good", "bad", "problem"),
    [
        ("fps: 3", "fps: fast", "2: fps: expected a number"),
        ("[person, car]", "[persn, car]", '4: labels: .*did you mean "person"'),
        ("  car: {must", "  carr: {must", '7: rules.carr: .*did you mean "car"'),
        ("min_height", "min_hight", '6: rules.any.min_hight: .*did you mean "min_height"'),
    ],
)
def test_a_shared_mistake_is_reported_once_at_its_own_line(load, good, bad, problem):
    with pytest.raises(ConfigError, match=problem) as raised:
        load(SHARED.replace(good, bad))
    assert "\n" not in str(raised.value)


def test_a_disabled_camera_needs_no_source_but_may_be_named(load):
    yard = f"  yard: {{source: gone.mp4, enabled: false, password: {{env: UNSET}}, zones: {{lawn: '{ROW}'}}}}\n"
    outputs = "outputs: {webhook: {url: 'http://127.0.0.1/', cameras: [yard], zones: [lawn]}}"
    assert [camera.name for camera in load(SHARED + yard + outputs).cameras] == ["door", "drive", "hall"]
    with pytest.raises(ConfigError, match="every camera has"):
        load("cameras:\n" + yard)
    with pytest.raises(ConfigError, match='did you mean "zones"'):
        load(SHARED + yard.replace("zones", "zone"))


@pytest.mark.parametrize("written", [ROW, ROW.replace(",", ", "), f"\n        coordinates: {ROW}"])
def test_a_zone_in_frigates_form_loads(load, written):
    (door,) = load(f"cameras:\n  door:\n    source: clip.mp4\n    zones:\n      porch: {written}").cameras
    assert door.rules.zones["porch"].points == TRIANGLE


def test_masks_in_frigates_form_load_and_bad_rows_are_explained(load):
    def ignored(written):
        text = f"rules:\n  any:\n    ignore: {written}\ncameras: {{door: {{source: clip.mp4}}}}"
        return load(text).cameras[0].rules.other_labels.ignore

    assert ignored(ROW) == (TRIANGLE,)
    assert ignored(f"\n      - {ROW}\n      - {ROW}") == (TRIANGLE, TRIANGLE)
    with pytest.raises(ConfigError, match="these are 7 numbers"):
        ignored(ROW + ",1")
    with pytest.raises(ConfigError, match="fraction"):
        ignored("0,461,3,0,1919,0")
