"""Every float model on the best OpenCL device, beside ncnn. Like opencl_suite.py, it runs when it is named."""

import pytest

import sightd
from sightd.graph.files import load_graph
from tests.support.engine.graphs import write_pair
from tests.support.engine.opencl import opencl_device
from tests.support.engine.oracle import assert_close, random_image, run_ncnn
from tests.support.engine.seeding import seeded_pair
from tests.support.needs import shared

MODELS = (
    "fastestdet nanodet-plus-m-416 squeezenet-v1.1 yolo-fastest-1.1 yolo-fastest-1.1-xl yolov3 yolov3-tiny "
    "yolov5-lite-s yolox-nano"
)


def ncnn_pair(name, scratch):
    folder = shared(f"models/{name}")
    if (folder / f"{name}.bin").exists():
        return folder / f"{name}.param", folder / f"{name}.bin"
    if (folder / f"{name}.param").exists():
        return seeded_pair(folder / f"{name}.param", scratch)
    return write_pair(load_graph(folder / f"{name}.cfg", folder / f"{name}.weights"), scratch)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 2e-2)], ids=["fp32", "fp16"])
@pytest.mark.parametrize("name", MODELS.split())
def test_each_float_model(name, precision, tolerance, tmp_path):
    if precision == "fp16" and not opencl_device().has_fp16:
        pytest.skip("needs cl_khr_fp16")
    files = ncnn_pair(name, tmp_path)
    # A CPU takes seconds for each frame of YOLOv3 at its own size.
    size = (96, 64) if "yolov3" in name and not opencl_device().is_gpu else None
    size = size or load_graph(*files).declared_size or (320, 256)
    network = sightd.load_network(*files, size=size, backend="opencl", precision=precision)
    # YOLOX reads bytes as they are, so values up to 1 would be a black picture.
    image = abs(random_image((3, size[1], size[0]))) * (255 if name == "yolox-nano" else 1)
    found = network.run(image)
    assert_close(found, run_ncnn(*files, image, tuple(found)), tolerance)
    assert network.precision == precision
    (tmp_path / f"{name}.bin").unlink(missing_ok=True)
