"""Each operator against ONNX Runtime, on random shapes."""

import numpy as np
import pytest

import sightd
from tests.graph.onnx.operator_cases import CASES
from tests.support.engine.onnx_files import OnnxBuilder, run_onnxruntime
from tests.support.engine.opencl import opencl_device
from tests.support.engine.oracle import assert_close, random_image
from tests.support.needs import native


def check(name, seed, backends, folder):
    (opset, build), sides = CASES[name], np.random.default_rng([seed, len(name)]).integers((2, 5, 5), (9, 14, 20))
    builder = OnnxBuilder(*sides.tolist(), opset=opset, seed=seed)
    path, image = builder.write(folder, build(builder, *sides.tolist())), random_image(sides, seed)
    expected = run_onnxruntime(path, image)
    for backend in backends:
        assert_close(sightd.load_network(path, backend=backend, threads=1, precision="fp32").run(image), expected, 1e-5)


@pytest.mark.parametrize("name", CASES)
def test_each_operator(name, tmp_path):
    for seed in range(3):
        check(name, seed, ["numpy", native()], tmp_path)


@pytest.mark.rig
@pytest.mark.parametrize("name", ["best-rows", "grid-sample-bilinear-zeros", "qdq-convolution", "whole-numbers"])
def test_the_operators_of_detrs_and_quantized_files_on_opencl(name, tmp_path):
    opencl_device()
    check(name, 0, ["opencl"], tmp_path)
