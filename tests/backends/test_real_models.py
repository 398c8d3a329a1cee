"""Every backend beside ncnn, on whole networks."""

import functools

import pytest

import sightd
from sightd.graph.files import load_graph
from sightd.graph.ncnn.writer import write_bin
from sightd.graph.seed import with_seeded_weights
from tests.support.graphs import write_pair
from tests.support.needs import all_backends, native, shared
from tests.support.oracle import assert_close, random_image, run_ncnn


@pytest.fixture(scope="module")
def yolov3(tmp_path_factory):
    param, weights = shared("models/yolov3/yolov3.param"), tmp_path_factory.mktemp("yolov3") / "yolov3.bin"
    with weights.open("wb") as file:
        write_bin(with_seeded_weights(load_graph(param, None)), file)
    assert weights.stat().st_size == 247_691_680
    yield param, weights
    weights.unlink()


@functools.cache
def ncnn_outputs(param, weights, size, names):
    return run_ncnn(param, weights, picture(size), names)


def picture(size):
    return abs(random_image((3, size[1], size[0])))


def check(ours, theirs, size, backend):
    found = sightd.load_network(*ours, size=size, backend=native(backend)).run(picture(size))
    assert_close(found, ncnn_outputs(*theirs, size, tuple(found)))
    return {name: values.shape for name, values in found.items()}


@pytest.mark.parametrize("backend", all_backends())
@pytest.mark.parametrize("size", [(416, 416), (416, 256)])
def test_yolov3(yolov3, size, backend):
    rows = size[1] // 32
    shapes = check(yolov3, yolov3, size, backend)
    assert shapes == {"693": (rows, 13, 255), "694": (2 * rows, 26, 255), "695": (4 * rows, 52, 255)}


@pytest.mark.parametrize("backend", all_backends())
@pytest.mark.parametrize("size", [(416, 416), (224, 352)])
def test_yolov3_tiny(size, backend, tmp_path):
    files = shared("models/yolov3-tiny/yolov3-tiny.cfg"), shared("models/yolov3-tiny/yolov3-tiny.weights")
    assert len(check(files, write_pair(load_graph(*files), tmp_path), size, backend)) == 2


@pytest.mark.parametrize("backend", all_backends())
@pytest.mark.parametrize("size", [(320, 320), (320, 192)], ids=["square", "wide"])
@pytest.mark.parametrize("name", ["yolo-fastest-1.1", "yolo-fastest-1.1-xl"])
def test_yolo_fastest(name, size, backend):
    files = shared(f"models/{name}/{name}.param"), shared(f"models/{name}/{name}.bin")
    assert list(check(files, files, size, backend).values()) == [(255, size[1] // 32, 10), (255, size[1] // 16, 20)]
