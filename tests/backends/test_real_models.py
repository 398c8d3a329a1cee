"""Every backend against ncnn, on whole networks."""

import functools

import pytest

import sightd
from sightd.backends.native.lowering import lower
from sightd.backends.native.steps import KernelTable
from sightd.graph.files import load_graph
from sightd.graph.fusion import fuse
from sightd.graph.passes import simplify
from sightd.graph.shapes import with_size
from tests.support.engine.graphs import write_pair
from tests.support.engine.oracle import assert_close, random_image, run_ncnn
from tests.support.engine.seeding import seeded_pair
from tests.support.needs import all_backends, native, shared, with_rigs


@pytest.fixture(scope="module")
def yolov3(tmp_path_factory):
    param, weights = seeded_pair(shared("models/yolov3/yolov3.param"), tmp_path_factory.mktemp("yolov3"))
    assert weights.stat().st_size == 247_691_680
    yield param, weights
    weights.unlink()


@functools.cache
def ncnn_outputs(param, weights, size, names):
    return run_ncnn(param, weights, picture(size), names)


def picture(size):
    return abs(random_image((3, size[1], size[0])))


def check(ours, theirs, size, backend):
    found = sightd.load_network(*ours, size=size, backend=native(backend), precision="fp32").run(picture(size))
    assert_close(found, ncnn_outputs(*theirs, size, tuple(found)))
    return {name: values.shape for name, values in found.items()}


@pytest.mark.parametrize("backend", with_rigs(all_backends(), slow=("numpy", "portable")))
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


GRAPHS = (
    "alexnet blazeface efficientnet_b0 mobilenet_ssd mobilenet_v3 mobilenetv2_yolov3 resnet50 shufflenet_v2 "
    "yolo11n.ncnn yolov3-tiny yolov4-tiny yolov5s.ncnn yolov6n yolov8n.ncnn"
)
TRAINED = "fastestdet nanodet-plus-m-416 squeezenet-v1.1 yolov5-lite-s yolox-nano"


@pytest.mark.parametrize("name", [*GRAPHS.split(), *TRAINED.split()])
def test_every_other_float_graph(name, tmp_path):
    if name in TRAINED.split():
        files = shared(f"models/{name}/{name}.param"), shared(f"models/{name}/{name}.bin")
    else:
        files = seeded_pair(shared(f"graphs/{name}.param"), tmp_path)
    graph = load_graph(*files)
    size = graph.declared_size or (256, 192)
    # Seeded weights can drown an early fault in later biases, so some blobs on the way are compared too.
    names = list(dict.fromkeys([*graph.outputs, *(node.output for node in graph.nodes[7 :: len(graph.nodes) // 5])]))
    expected = run_ncnn(*files, picture(size), names)
    for backend in ("numpy", native()):
        assert_close(
            sightd.load_network(*files, size=size, backend=backend, precision="fp32", outputs=names).run(picture(size)),
            expected,
        )
    (tmp_path / f"{name}.bin").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("name", "size"), [("graphs/yolo11n.ncnn", 640), ("models/yolo11n-person-int8/yolo11n-person-int8", 480)]
)
def test_a_graph_that_is_fixed_to_one_size_tells_which(name, size):
    graph = load_graph(shared(f"{name}.param"), None)
    assert graph.declared_size == (size, size)
    with pytest.raises(sightd.SightdError, match=f"Reshape cannot make .* the graph was made for {size}x{size}"):
        with_size(graph, (320, 320))


@pytest.mark.parametrize("half", [None, KernelTable(2, 8, 5, 32, 5, 64)], ids=["fp32", "fp16"])
def test_yolov3_reads_under_half_the_weights_of_plain_winograd_on_neon(half):
    graph = fuse(simplify(with_size(load_graph(shared("models/yolov3/yolov3.param"), None), (416, 416))))
    plan = lower(graph, 4, KernelTable(4, 4, 5, 16, 5, 64), half)
    plain = sum(
        op.weights.size * (4 if (op.window.kernel, op.window.stride) == ((3, 3), (1, 1)) else 1)
        for _, op in graph.convolutions()
    )
    values = sum(step.work.weight_bytes // step.table.value_bytes for step in plan.steps)
    assert graph.parameter_count() * 0.99 < values < plain / 2


@pytest.mark.parametrize("name", ["yolov3-tiny", "nanodet-plus-m-416", "yolov5-lite-s-int8"])
def test_the_number_of_threads_changes_no_bit(name):
    graph = next(path for path in sorted(shared(f"models/{name}").iterdir()) if path.suffix in (".cfg", ".param"))
    networks = (
        sightd.load_network(graph, size=(320, 256), backend=native(), threads=threads) for threads in (1, 2, 4, 7)
    )
    alone, *others = (network.run(picture((320, 256))) for network in networks)
    for outputs in others:
        assert_close(outputs, alone, 0)
