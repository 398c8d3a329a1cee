import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sightd
from sightd.models.cards.label_files import read_labels
from sightd.models.cards.labels import COCO_LABELS
from tests.support.toy import scene

NAMES = ("red", "green", "deep blue")
FORMS = {
    "obj.names": "red\ngreen\n\ndeep blue",
    "labelmap.txt": "0  red\n1  green\n2  deep blue\n",
    "tabs.txt": "2\tdeep blue\n0\tred\n1\tgreen\n",
    "colons.txt": "0: red\n1:green\n2 : deep blue\n",
    "semicolons.csv": "0;red;\n1;green;\n2;deep blue;\n;;\n",
    "quoted.csv": '"0","red"\n"1","green"\n2,"deep blue"\n',
    "header.csv": "id,name\n0,red\n1,green\n2,deep blue\n",
    "header_from_one.csv": "Nr;Klasse\n1;red\n2;green\n3;deep blue\n",
    "header.txt": "ID Label\n1 red\n2 green\n3 deep blue\n",
    "pandas.csv": ",0\n0,red\n1,green\n2,deep blue\n",
    "floats.csv": "id,name\n0.0,red\n1.0,green\n2.0,deep blue\n",
    "columns.csv": 'group,name,id,note\nwarm,red,0,\ncool,green,1,"a, b"\ncool,deep blue,2,\n',
    "columns.tsv": "index\tlabel\tcount\n0\tred\t70\n1\tgreen\t9\n2\tdeep blue\t9\n",
    "comments.txt": "# Colours\n0 red\n1 green\n# New\n2 deep blue\n",
    "pasted.names": "names:\n  0: 'red'\n  1: 'green'\n  2: 'deep blue'\n",
    "printed.txt": "{0: 'red',\n 1: 'green',\n 2: 'deep blue'}\n",
    "printed_list.txt": "['red',\n 'green',\n 'deep blue']\n",
    "from_one.txt": "1 red\n2 green\n3 deep blue\n",
    "gaps.txt": "0  red\n2  green\n5  deep blue\n",
    "coral.txt": "red\nn/a\ngreen\nn/a\ndeep blue\n",
    "tflite.txt": "???\nred\ngreen\n???\ndeep blue\n",
    "data.yaml": "path: ../sets\nnc: 3\nnames:\n  0: red\n  1: green\n  2: deep blue\ndownload: |\n  import os\n",
    "roboflow.yaml": "nc: 3\nnames: ['red', 'green', 'deep blue']\n",
    "list.json": json.dumps(NAMES),
    "plus.json": json.dumps({"width": 320, "labelMap": dict(enumerate(NAMES))}, indent="\t"),
    "config.json": json.dumps({"id2label": dict(enumerate(NAMES))}),
    "hailo.json": json.dumps({"max_boxes": 200, "labels": ["unlabeled", *NAMES]}),
    "map.pbtxt": "".join(
        f'item {{\n  name: "/m/{n}"\n  id: {n}\n  display_name: "{x}"\n}}\n' for n, x in enumerate(NAMES, 1)
    ),
}


def with_labels(toy_model, name, text):
    toy_model.with_name(name).write_text(text, "utf-8-sig", newline="\r\n")
    toy_model.write_text(f"graph: toy.param\nlabels: {name}\n")
    return sightd.Detector(toy_model)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_each_class_its_name(toy_model, name):
    assert with_labels(toy_model, name, FORMS[name]).labels == NAMES


@pytest.mark.parametrize(
    "names",
    [("1 cent", "2 cent", "5 cent"), ("30 mph", "50 mph", "70 kph"), ("0", "1", "2"), ("note", "1 euro", "2 euros")],
)
def test_numbers_that_are_a_part_of_the_names_stay(toy_model, names):
    assert with_labels(toy_model, "obj.names", "\n".join(names)).labels == names


def test_a_skipped_id_keeps_its_place_if_the_model_has_that_class(toy_model):
    assert with_labels(toy_model, "labels.txt", "0 red\n2 blue\n").labels == ("red", "n/a", "blue")


def test_classes_with_one_name_give_one_box(toy_model):
    yellow = scene("red") | scene("green")
    assert len(sightd.Detector(toy_model).detect(yellow)) == 2
    assert len(with_labels(toy_model, "labels.txt", "0 car\n1 car\n2 bus\n").detect(yellow)) == 1


@pytest.mark.parametrize(
    ("name", "text", "pattern"),
    [
        ("obj.data", "classes = 3\nnames = data/obj.names\nbackup = out\n", 'give the file that it names, "data/obj'),
        ("labels.txt", "0 red\n1 green\n1 blue\n", "class 1 is named twice"),
        ("labels.txt", "0 red\n1 green\n\nblue\n", 'txt: "blue" is not a class id with a name'),
        ("counts.csv", "name,count\nred,7\ngreen,1\nblue,3\n", "give 3 labels"),
        ("labels.txt", "0 red\n999999999 green\n", "class ids below 65,536"),
        ("labels.txt", "\n".join(COCO_LABELS), "give 3 labels"),
        ("data.yaml", "train: images\n", 'under "names", not "train"'),
        ("data.yaml", "names: [red, [green], blue]\n", "class 1 needs a name"),
        ("labels.json", '["red", "green"', "not valid JSON"),
        ("labels.json", "[]", "names no labels"),
    ],
)
def test_a_wrong_file_says_why(toy_model, name, text, pattern):
    with pytest.raises(sightd.SightdError, match=pattern):
        with_labels(toy_model, name, text)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(FORMS)), st.integers(0, 90), st.integers(0, 9), st.text('01{}[]:,"\n\0 a', max_size=4))
def test_a_damaged_file_gives_names_or_a_clear_error(tmp_path_factory, name, start, length, inserted):
    path, text = tmp_path_factory.getbasetemp() / name, FORMS[name]
    path.write_text(text[:start] + inserted + text[start + length :])
    try:
        labels = read_labels(path)
    except sightd.SightdError as error:
        labels = (str(error),) * (name in str(error))
    assert labels
    assert all(label and label.isprintable() for label in labels)
