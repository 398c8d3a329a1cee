"""The real models on COCO pictures: against ncnn's accuracy, and against the figures that sightd shows."""

import numpy as np
import pytest

import sightd
from benchmarks.accuracy import accuracy_of
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.pictures import read_picture
from sightd.imaging.scaler import Scaler
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.catalogue.ratings import RATINGS
from sightd.models.tools.inspection import open_model
from tests.support.engine.oracle import run_ncnn
from tests.support.needs import ROOT, shared, with_rigs

# mAP@0.5 from ncnn in fp32, with OpenCV's resize.
WITH_NCNN = {
    "yolov3-tiny": 0.432,
    "yolo-fastest-1.1": 0.308,
    "yolo-fastest-1.1-xl": 0.356,
    "fastestdet": 0.335,
    "nanodet-plus-m-416": 0.498,
    "yolox-nano": 0.469,
}
SLOW = ("starter", "yolov3-tiny", "yolo-fastest-1.1-xl", "fastestdet", "nanodet-plus-m-416", "yolox-nano")


def each(models):
    return pytest.mark.parametrize("model", with_rigs(models, SLOW))


def rating_of(model):
    return next(rating for rating in RATINGS if rating.model == model)


@each(WITH_NCNN)
def test_a_catalogue_model_keeps_up_with_ncnn(shared_models, model):
    assert accuracy_of(model, shared("coco")).mean >= WITH_NCNN[model] - 0.015


@pytest.mark.rig
@pytest.mark.parametrize(
    ("model", "keys", "measure", "least"),
    [
        ("yolov5-lite-s", "resize: letterbox-topleft", "mean", 0.457 - 0.015),
        ("yolov5-lite-s-int8", "resize: letterbox-topleft", "mean", 0.330 - 0.03),
        ("yolo11n-person-int8", "labels: [person]", "person", 0.476 - 0.03),
    ],
)
def test_another_model_keeps_up_with_ncnn_on_a_card_of_two_lines(tmp_path, model, keys, measure, least):
    (tmp_path / "card.yaml").write_text(f"graph: {shared(f'models/{model}/{model}.param')}\n{keys}\n")
    assert getattr(accuracy_of(str(tmp_path / "card.yaml"), shared("coco")), measure) >= least


@pytest.mark.parametrize("step", [64, pytest.param(1, marks=pytest.mark.rig)])
def test_squeezenet_gives_ncnns_best_class(step):
    param = shared("models/squeezenet-v1.1/squeezenet-v1.1.param")
    detector, pictures = sightd.Detector(param, threshold=0, threads=1), sorted(shared("coco/images").iterdir())[::step]
    assert detector.labels[1].endswith("goldfish, Carassius auratus")
    for path in pictures:
        rgb = read_picture(path)
        bgr = Scaler().scale(frame_from_rgb(rgb), (227, 227), "bgr24") - np.array([104, 117, 123], np.float32)
        expected = run_ncnn(param, param.with_suffix(".bin"), bgr.transpose(2, 0, 1), ["prob"])["prob"]
        best = detector.detect(rgb)[0]
        assert (best.class_id, best.score) == (expected.argmax(), pytest.approx(expected.max(), abs=1e-4)), path.name


@pytest.mark.parametrize("model", ["starter", *(name for name, entry in CATALOGUE.items() if len(entry.files) == 2)])
def test_the_listed_operations_are_the_graphs(shared_models, model):
    operations = open_model(model, None).graph.operation_count()
    assert operations / 1e9 == pytest.approx(rating_of(model).gigaflop, abs=0.006)


@each(rating.model for rating in RATINGS if rating.measured)
def test_the_listed_accuracy_is_the_models(shared_models, model):
    rating, accuracy = rating_of(model), accuracy_of(model, shared("coco"))
    assert accuracy[:3] == pytest.approx((rating.person_ap, rating.vehicle_ap, rating.animal_ap), abs=0.005)
    assert rating.mean_ap == (pytest.approx(accuracy.mean, abs=0.005) if model in CATALOGUE else None)


def test_the_manual_shows_the_listed_accuracy():
    page = (ROOT / "docs/performance.md").read_text()
    for rating in (rating for rating in RATINGS if rating.measured):
        assert f"| {rating.model} | {rating.person_ap:.3f} | {rating.vehicle_ap:.3f} | {rating.animal_ap:.3f} |" in page


@pytest.mark.parametrize("model", ["nanodet-plus-m-416", "yolox-nano"])
@pytest.mark.parametrize("size", [None, "fit"])
def test_a_person_is_found_at_the_models_size_and_at_the_pictures_shape(shared_models, model, size):
    rgb = np.full((512, 900, 3), 90, np.uint8)
    rgb[:, 300:812] = read_picture(shared("samples/astronaut.png"))
    best = sightd.Detector(model, size=size).detect(rgb)[0]
    assert (best.label, best.box) == ("person", pytest.approx((320, 15, 665, 510), abs=30))


@pytest.mark.rig
@pytest.mark.parametrize(("name", "reference"), [("deimv2-femto", 0.495), ("yolov8n-qdq", 0.526)])
def test_a_bare_onnx_file_keeps_up_with_onnxruntime(name, reference):
    assert accuracy_of(str(shared(f"onnx/{name}.onnx")), shared("coco")).mean >= reference - 0.01
