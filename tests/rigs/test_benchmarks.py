"""The benchmark commands run, and notice wrong results. No speed is asserted."""

import json
import math
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.engines import disagreements
from benchmarks.harness.comparison import Comparison, Figures, compare
from benchmarks.harness.models import difference, prepare
from benchmarks.harness.report import Ratio
from benchmarks.harness.runners import ENGINES
from tests.support.building import run
from tests.support.graphs import Builder, write_pair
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
