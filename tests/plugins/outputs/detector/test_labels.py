import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightd.core.errors import ConfigError
from sightd.core.records import Detection
from sightd.models.cards.labels import COCO_LABELS, VOC_LABELS
from sightd.plugins.outputs.common.detector.label_map import FRIGATE_LABELS, read_label_map
from sightd.plugins.outputs.deepstack.output import DeepstackOptions
from sightd.plugins.outputs.frigate.output import FrigateOptions

STARTER = ("person", "car", "truck", "bike", "cat", "dog", "bird", "animal")
BOX = (0, 0, 10, 10)


def said(options, labels):
    mapper = options.label_mapper(labels)
    found = {label: mapper.translate([Detection(label, 0, 0.9, BOX)], 20) for label in labels}
    return {label: (sent[0].class_id, sent[0].label) for label, sent in found.items() if sent}


def test_coco_labels_get_the_original_ids_less_one():
    unused = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
    ids = dict(zip(COCO_LABELS, (number - 1 for number in range(1, 91) if number not in unused), strict=True))
    expected = {label: (class_id, label) for label, class_id in ids.items()} | {"truck": (2, "car")}
    assert said(FrigateOptions(), COCO_LABELS) == expected
    assert (expected["cat"][0], expected["dog"][0], len(FRIGATE_LABELS)) == (16, 17, 91)
    assert said(DeepstackOptions(), COCO_LABELS) == expected | {"truck": (2, "truck")}


def test_darknets_spellings_become_frigates():
    changed = {old: new for old, (_, new) in said(FrigateOptions(), VOC_LABELS).items() if old != new}
    assert changed == {
        "aeroplane": "airplane",
        "diningtable": "dining table",
        "motorbike": "motorcycle",
        "pottedplant": "potted plant",
        "sofa": "couch",
        "tvmonitor": "tv",
    }


def test_the_starters_pets_are_sent_and_its_other_animals_only_under_a_name_that_the_user_gives():
    plain, renamed = FrigateOptions(), FrigateOptions(rename={"animal": "dog", "bike": "Motorcycle", "fox": "cat"})
    assert said(plain, STARTER) == {
        "person": (0, "person"),
        "car": (2, "car"),
        "truck": (2, "car"),
        "bike": (1, "bicycle"),
        "cat": (16, "cat"),
        "dog": (17, "dog"),
        "bird": (15, "bird"),
    }
    assert ['no "animal"' in gap for gap in plain.label_mapper(STARTER).warnings("frigate")] == [True]
    assert said(renamed, ("bike", "animal")) == {"bike": (3, "motorcycle"), "animal": (17, "dog")}
    assert ['rename names "fox"' in gap for gap in renamed.label_mapper(STARTER).warnings("frigate")] == [True]
    with pytest.raises(ValueError, match=r'rename: .* no "dgo"; did you mean "dog"'):
        FrigateOptions(rename={"animal": "dgo"})


def test_a_label_map_decides_ids_spellings_and_stand_ins(tmp_path):
    (path := tmp_path / "map.txt").write_text("Dog\nmotorbike\ncar\n")
    labels = ("dog", "motorcycle", "bus", "truck", "cat")
    expected = {"dog": (0, "Dog"), "motorcycle": (1, "motorbike"), "bus": (2, "car"), "truck": (2, "car")}
    assert said(FrigateOptions(path), labels) == expected
    assert said(DeepstackOptions(labelmap=path), labels) == expected | {"dog": (0, "dog")}


@pytest.mark.parametrize("options", [FrigateOptions, DeepstackOptions])
def test_options_differ_when_the_label_map_has_changed(tmp_path, options):
    (path := tmp_path / "map.txt").write_text("dog\n")
    before = options(labelmap=path)
    assert before == options(labelmap=path) != options(labelmap=path, allow_unauthenticated=True)
    path.write_text("cat\n")
    assert before != options(labelmap=path)


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        (b"0  person\n\n17\tteddy  bear \n", {0: "person", 17: "teddy bear"}),
        (b"\xef\xbb\xbf3 dog\r\n1 cat", {3: "dog", 1: "cat"}),
        ("person\r\nchèvre\r\n".encode("utf-16"), {0: "person", 1: "chèvre"}),
        (b"person\n\n7 up\ndog\n\n", {0: "person", 2: "7 up", 3: "dog"}),
    ],
)
def test_label_maps_as_people_save_them(tmp_path, data, labels):
    (path := tmp_path / "map.txt").write_bytes(data)
    assert read_label_map(path) == labels


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("\n \n", "names no labels"),
        ("0 person\ndog\n", ':2: "dog" is not an id'),
        ("Labels\n0 person\n1 dog\n", ':1: "Labels" is not an id'),
        ("0,person\n1,dog\n", ':1: "0,person" is not an id'),
        ("0 person\n0 dog\n", ':2: the id 0 is "person" already'),
        ("70000 dog\n", "above the limit"),
        ("do\0g\n", "control characters"),
    ],
)
def test_a_label_map_that_could_be_misread_is_refused(tmp_path, text, problem):
    (path := tmp_path / "map.txt").write_text(text)
    with pytest.raises(ConfigError, match=problem):
        read_label_map(path)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(STARTER), st.integers(0, 14)), unique=True, max_size=60), st.randoms())
def test_each_object_is_sent_once_and_the_best_come_first(sightings, random):
    scores = random.sample(range(1, 100), len(sightings))
    found = [
        Detection(label, 0, score / 100, (20 * place, 0, 20 * place + 10, 10))
        for (label, place), score in zip(sightings, scores, strict=True)
    ]
    best = {}
    for detection in sorted(found, key=lambda detection: -detection.score):
        if detection.label != "animal":
            best.setdefault(
                ({"truck": "car", "bike": "bicycle"}.get(detection.label, detection.label), detection.box),
                detection.score,
            )
    sent = FrigateOptions().label_mapper(STARTER).translate(found, 20)
    assert [((detection.label, detection.box), detection.score) for detection in sent] == list(
        itertools.islice(best.items(), 20)
    )
