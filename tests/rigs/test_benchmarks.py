"""The benchmark commands run, and notice wrong results. No speed is asserted."""

import json
import math
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.engines import disagreements
from benchmarks.harness.comparison import Comparison, Figures, compare
from benchmarks.harness.job import CannotRunError
from benchmarks.harness.models import BROKEN_DIFFERENCE, TOLERANCE, difference, prepare, reference_outputs
from benchmarks.harness.report import Ratio
from benchmarks.harness.runners import ENGINES
from sightd.backends.registry import prepared
from sightd.graph import ops
from tests.support.building import run
from tests.support.engine.graphs import Builder, write_pair
from tests.support.needs import ROOT

pytestmark = pytest.mark.rig


@pytest.fixture
def param(tmp_path):
    builder = Builder(3, 16, 24)
    builder.conv(builder.pool(builder.conv("in", 8, 3, pad=1), 2, stride=2), 4, 1)
    return write_pair(builder.graph(), tmp_path)[0]


def test_every_engine_is_measured_or_named_as_left_out(param, tmp_path):
    options = "--models", param, "--rounds=2", "--starts=1", "--json", "--chart", tmp_path / "chart.svg"
    (model,) = json.loads(run(sys.executable, "-m", "benchmarks.engines", *options, cwd=ROOT)[0])["models"]
    assert {"sightd", "ncnn"} <= model["engines"].keys()
    assert sorted([*model["engines"], *model["left_out"]]) == sorted(ENGINES)
    assert all("not installed" in reason for reason in model["left_out"].values())
    assert len(ElementTree.parse(tmp_path / "chart.svg").findall("{*}rect")) == len(model["engines"])


def test_the_boards_table_has_both_engines(param):
    report, _ = run(sys.executable, "-m", "benchmarks.board", "--models", param, "--rounds=1", cwd=ROOT)
    (row,) = (line.split(" | ") for line in report.splitlines() if param.name in line)
    assert all(float(error) < BROKEN_DIFFERENCE for error in row[-1].strip(" |").split("/"))
    assert len(row) == 6


def test_a_peer_that_fails_is_left_out(param, tmp_path):
    model = prepare(param, tmp_path, 1, "fp32")
    # Of the two, only ncnn is told the input's name.
    comparison = compare("small", replace(model, job=replace(model.job, input="missing")), ["ncnn"], 1, 1)
    assert (list(comparison.engines), list(comparison.left_out)) == (["sightd"], ["ncnn"])


@pytest.mark.parametrize(
    ("found", "fails_in_fp32", "fails_in_fp16"),
    [([1.00001] * 2, False, False), ([1.001] * 2, True, False), ([1, math.nan], True, True), ([1], True, True)],
)
def test_a_wrong_output_fails_the_comparison(found, fails_in_fp32, fails_in_fp16):
    right = {"out": np.ones(2, np.float32)}
    error = difference([right, {"out": np.array(found, np.float32)}], [right, right])
    comparison = Comparison("small", (1, 1), False, False, {"sightd": Figures(1, Ratio(1, 1, 1), 1, 1, error, [1])}, {})
    assert bool(disagreements([comparison], "fp32")) == fails_in_fp32
    assert bool(disagreements([comparison], "fp16")) == fails_in_fp16


def test_scaling_reaches_ten_times_the_pixels(param):
    options = "--model", param, "--rounds=1", "--size-rounds=1", "--json"
    sizes = json.loads(run(sys.executable, "-m", "benchmarks.scaling", *options, cwd=ROOT)[0])["sizes"]
    assert math.prod(sizes[-1]["size"]) >= 10 * math.prod(sizes[0]["size"])


def test_the_gpu_benchmark_runs_on_pocl_with_no_weights(tmp_path):
    pytest.importorskip("torch")
    if not (pocl := Path("/etc/OpenCL/vendors/pocl.icd")).exists():
        pytest.skip("needs pocl-opencl-icd")
    builder = Builder(3, 16, 24)
    builder.conv(builder.conv("in", 8, 3, pad=1, stride=2), 4, 1)
    param, weights = write_pair(builder.graph(), tmp_path)
    weights.unlink()
    options = param, "--tuning=0.1", "--memory=64", "--rounds=2", "--frames=1", "--json"
    no_gpu = {"OCL_ICD_VENDORS": str(pocl), "CUDA_VISIBLE_DEVICES": ""}
    report, _ = run(sys.executable, "-m", "benchmarks.gpu", *options, cwd=ROOT, **no_gpu)
    (model,) = json.loads(report)["models"]
    ours = ["sightd untuned", "sightd tuned", "sightd tuned, 64 MB"]
    assert list(model["engines"]) == [*ours, "PyTorch fp32", "PyTorch fp16"]
    assert all(len(engine["with_transfers"]["round_ms"]) == 2 for engine in model["engines"].values())
    assert all(0 < model["engines"][engine]["costs"]["counted_mb"] <= 64 for engine in ours)
    assert model["seeded"]
    assert "no CUDA graph" in model["devices"]


@pytest.mark.parametrize("layout", ["NCHW", "channels_last"])
def test_the_pytorch_peer_agrees_with_the_reference(layout, tmp_path):
    peer = pytest.importorskip("benchmarks.harness.torch_peer")
    builder = Builder(3, 16, 24)
    fine = builder.conv("in", 8, 3, pad=1)
    coarse = builder.pool(builder.pool(fine, 2, stride=2), 2, rounding="same_upper")
    # The first convolution is read again, so no sum may overwrite it.
    summed = builder.add(fine, builder.conv(fine, 8, 3, groups=8, pad=1, activation=None))
    builder.conv(builder.concat(builder.node(ops.Upsample((2, 2)), coarse), summed, fine), 4, 1)
    model = prepare(write_pair(builder.graph(), tmp_path)[0], tmp_path, 1, "fp32")
    found = peer.TorchProgram(prepared(model.graph), "fp32", layout).run(model.job.image(1))
    assert difference([found], reference_outputs(model.job, [1])) < TOLERANCE


def test_the_pytorch_peer_names_a_layer_that_it_lacks(tmp_path):
    peer = pytest.importorskip("benchmarks.harness.torch_peer")
    builder = Builder(3, 16, 24)
    builder.conv("in", 8, 1, activation=ops.Sigmoid())
    model = prepare(write_pair(builder.graph(), tmp_path)[0], tmp_path, 1, "fp32")
    with pytest.raises(CannotRunError, match="has no Sigmoid"):
        peer.TorchProgram(prepared(model.graph), "fp32", "NCHW")
