import ast
import itertools
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sightd
from sightd.graph.files import load_graph
from sightd.graph.fixed_size import takes_one_size
from sightd.graph.memory import ALIGNMENT, Lifetime, plan_arena
from sightd.graph.model import SsdDecoding
from sightd.graph.shapes import size_step, with_size
from tests.support.building import run
from tests.support.engine.scripts import Script, conv
from tests.support.needs import ROOT, shared


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 5000), st.integers(0, 12), st.integers(0, 5)), max_size=25))
def test_buffers_that_live_together_never_overlap(drawn):
    buffers = [Lifetime(size, first, first + length) for size, first, length in drawn]
    offsets, total = plan_arena(buffers)
    placed = list(zip(buffers, offsets, strict=True))
    assert all(offset % ALIGNMENT == 0 and offset + buffer.size <= total for buffer, offset in placed)
    for (one, at), (other, there) in itertools.combinations(placed, 2):
        if one.first <= other.last and other.first <= one.last:
            assert at + one.size <= there or there + other.size <= at


def test_a_chain_needs_only_two_buffers():
    assert plan_arena([Lifetime(640, step, step + 1) for step in range(20)])[1] == 1280


@pytest.mark.parametrize("name", ["yolov3.param", "yolov3.cfg"])
def test_yolov3_has_its_published_counts(name):
    graph = load_graph(shared(f"models/yolov3/{name}"), None)
    assert graph.parameter_count() == 61_895_776 + 27_069
    assert round(with_size(graph, (416, 416)).operation_count() / 1e9, 2) == 65.86
    assert size_step(graph) == (32, 32)


@pytest.mark.parametrize(
    ("name", "step", "fixed"),
    [
        ("graphs/mobilenet_ssd.param", 1, False),
        ("models/squeezenet-v1.1/squeezenet-v1.1.param", 1, False),
        ("graphs/alexnet.param", 1, True),
        ("graphs/yolov4-tiny.param", 32, False),
        ("graphs/yolo11n.ncnn.param", 32, True),
        ("models/nanodet-plus-m-416/nanodet-plus-m-416.param", 32, False),
    ],
)
def test_the_sizes_that_a_graph_takes(name, step, fixed):
    graph = load_graph(shared(name), None)
    assert (size_step(graph), takes_one_size(graph, graph.declared_size or (416, 416))) == ((step, step), fixed)


def test_an_ssd_that_enlarges_a_grid_keeps_that_grids_step():
    halve = conv(3, 3, 3, "3=2 4=1")
    graph = Script((3, 20, 20), halve, halve, "Interp 0=1 1=2.0 2=2.0", "Concat t0,t2>", conv(6, 3, 3, "3=8 4=1"))
    assert size_step(replace(graph.seeded_graph(), ssd=SsdDecoding(2, (0.1,) * 4, 0.45))) == (4, 4)


@pytest.mark.parametrize("side", [400, 415, 417])
def test_a_size_that_yolov3_does_not_allow_names_the_concat(side):
    with pytest.raises(sightd.SightdError, match=r"Concat_1\d\d: Concat cannot join .* multiples of 32"):
        with_size(load_graph(shared("models/yolov3/yolov3.param"), None), (side, side))


def test_a_mutated_model_runs_or_is_refused(tmp_path):
    """On a failure, the files that caused it are still in the folder."""
    command = sys.executable, "-P", "-W", "error", "-m", "tests.graph.mutation", tmp_path, "0", "200"
    counts = ast.literal_eval(run(*command, cwd=ROOT, PYTHONPATH=str(ROOT), OPENBLAS_NUM_THREADS="1")[0])
    assert min(counts["ran"], counts["refused"]) > 500
