import numpy as np
import pytest
from PIL import Image

import sightd
from training.data import read_dataset
from training.evaluate import MIN_SCORE, Accuracy, evaluate


def test_each_label_is_scored_on_the_categories_that_it_stands_for(squares, toy_model):
    dataset = read_dataset(*squares, {"red": ("red",), "green": ("green", "blue")})
    accuracies = evaluate(sightd.Detector(toy_model, threshold=MIN_SCORE), dataset)
    assert accuracies["red"] == pytest.approx(Accuracy(2, 1, 1, 1))
    assert accuracies["green"] == pytest.approx(Accuracy(4, 0.5, 1, 0.5), abs=0.01)


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (('"categories"', '"classes"'), "'categories' is missing"),
        (('"red"', '"crimson"'), "no category 'red'; give --label"),
        (("3.png", "gone.png"), "gone.png, which does not exist"),
        (('"category_id": 11', '"category_id": 7'), "annotation 2 has the category_id 7"),
        (("[0, 32, 64, 32]", "[0, 32]"), "annotation 1 needs the bbox"),
        (("}]}", ""), "boxes.json: Expecting"),
    ],
)
def test_faulty_annotations_are_named(squares, edit, problem):
    squares[0].write_text(squares[0].read_text().replace(*edit))
    with pytest.raises(SystemExit, match=problem):
        read_dataset(*squares, {"red": ("red",)})


def test_annotations_as_tools_export_them(squares):
    expected = read_dataset(*squares, {"red": ("red",)})
    text = squares[0].read_text().replace('"image_id": 1,', '"image_id": "1", "iscrowd": "0",')
    text = text.replace('"annotations": [', '"annotations": [{"image_id": 0, "category_id": 10, "bbox": []},')
    squares[0].write_text(text, "utf-8-sig")
    assert read_dataset(*squares, {"red": ("red",)}) == expected


def test_a_picture_is_set_upright_and_must_have_its_listed_size(squares):
    example, exif = read_dataset(*squares, {"red": ("red",)}).examples[0], Image.Exif()
    upright, exif[0x0112] = example.read(), 6
    Image.fromarray(np.rot90(upright)).save(example.path, exif=exif)
    np.testing.assert_array_equal(example.read(), upright)
    Image.fromarray(upright[::2, ::2]).save(example.path)
    with pytest.raises(SystemExit, match="is 128x64 when upright, but its boxes were drawn on 256x128"):
        example.read()


def test_labels_that_overlap_or_that_the_model_lacks_are_refused(squares, toy_model):
    with pytest.raises(SystemExit, match="'red' is in two labels"):
        read_dataset(*squares, {"red": ("red",), "any": ("red", "blue")})
    with pytest.raises(SystemExit, match="the model has no label 'warm'"):
        evaluate(sightd.Detector(toy_model), read_dataset(*squares, {"warm": ("red",)}))
