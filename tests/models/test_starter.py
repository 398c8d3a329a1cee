"""The shipped model, on the shipped photos where that is enough."""

import numpy as np
import pytest
from PIL import Image

import sightd
from sightd.graph.files import load_graph
from sightd.graph.shapes import with_size
from sightd.imaging.pictures import read_picture
from sightd.models.cards.resolve import resolve_card
from sightd.models.catalogue.ratings import RATINGS
from sightd.plugins.sources.demo import SAMPLES
from tests.support.engine.oracle import assert_close, load_in_fp32, run_ncnn
from tests.support.needs import all_backends, native, shared
from training.data import STARTER_LABELS, read_dataset
from training.evaluate import MIN_SCORE, evaluate

FILES = resolve_card("starter").files


def best(rgb, **options):
    return sightd.Detector(**options).detect(rgb)[0]


def test_the_starter_keeps_to_its_budget():
    graph = with_size(load_graph(*FILES), (384, 384))
    assert graph.operation_count() <= 1.5e9
    assert sum(path.stat().st_size for path in FILES.graph.parent.iterdir()) <= 4_000_000
    assert sightd.Detector().labels == tuple(STARTER_LABELS)


@pytest.mark.parametrize("backend", all_backends())
@pytest.mark.parametrize("size", [(384, 384), (384, 224)], ids=["square", "wide"])
def test_ncnn_loads_the_same_files_and_agrees(size, backend):
    photo = np.asarray(Image.open(SAMPLES / "astronaut.jpg").resize(size), np.float32).transpose(2, 0, 1) / 255
    found = load_in_fp32(*FILES, size=size, backend=native(backend)).run(photo)
    assert_close(found, run_ncnn(*FILES, photo, found))


def test_people_are_people_and_the_cat_is_not():
    detector = sightd.Detector()
    seen = {
        path.stem: [detection.label for detection in detector.detect(read_picture(path))]
        for path in SAMPLES.glob("*.jpg")
    }
    assert (seen["astronaut"][0], seen["camera"][0]) == ("person", "person")
    assert seen["chelsea"][0] == "cat"
    assert "person" not in seen["chelsea"]


@pytest.mark.parametrize("size", [None, "fit", (448, 256), (192, 128)], ids=str)
def test_a_wide_camera_at_any_size(size):
    frame = np.full((450, 800, 3), 96, np.uint8)
    frame[25:425, 380:780] = read_picture(SAMPLES / "camera.jpg")
    found = best(frame, size=size)
    assert found.label == "person"
    assert found.box == pytest.approx((380, 75, 635, 425), abs=40)


def test_a_dim_noisy_grey_night_picture():
    grey = np.asarray(Image.open(SAMPLES / "astronaut.jpg").convert("L"))
    night = (0.45 * grey + np.random.default_rng(0).normal(0, 6, grey.shape)).clip(0, 255).astype(np.uint8)
    assert best(np.dstack([night] * 3)).label == "person"


def test_a_blank_picture_holds_nothing():
    detector = sightd.Detector()
    assert [detector.detect(np.full((240, 320, 3), level, np.uint8)) for level in (0, 128, 255)] == [[], [], []]


def test_its_accuracy_on_pictures_that_it_never_saw():
    dataset = read_dataset(shared("coco/instances.json"), shared("coco/images"), STARTER_LABELS)
    accuracies = evaluate(sightd.Detector("starter", native(), MIN_SCORE), dataset)
    assert accuracies["person"].average_precision >= 0.61
    assert accuracies["person"].recall >= 0.49
    assert accuracies["person"].precision >= 0.78
    assert accuracies["car"].average_precision >= 0.51


def test_the_measured_ratings_are_in_order():
    scores = [rating.score for rating in RATINGS if rating.measured]
    assert scores == sorted(scores, reverse=True)
