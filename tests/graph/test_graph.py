import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sightd
from sightd.graph.files import load_graph
from sightd.graph.memory import ALIGNMENT, Lifetime, plan_arena
from sightd.graph.shapes import size_step, with_size
from tests.support.darknet import CFG, write_darknet_weights
from tests.support.graphs import write_pair
from tests.support.needs import shared
from tests.support.oracle import random_image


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


@pytest.mark.parametrize("side", [400, 415, 417])
def test_a_size_that_yolov3_does_not_allow_names_the_concat(side):
    with pytest.raises(sightd.SightdError, match=r"Concat_1\d\d: Concat cannot join .* multiples of 32"):
        with_size(load_graph(shared("models/yolov3/yolov3.param"), None), (side, side))


@pytest.mark.parametrize("kind", ["darknet", "ncnn"])
def test_a_mutated_model_runs_or_is_refused(kind, tmp_path):
    (tmp_path / "net.cfg").write_text(CFG)
    files = tmp_path / "net.cfg", write_darknet_weights(tmp_path / "net.cfg", tmp_path / "net.weights")
    graph, weights = files if kind == "darknet" else write_pair(load_graph(*files), tmp_path)
    original, chance = graph.read_bytes(), random.Random(0)
    pieces = [
        b"",
        b"0",
        b"1",
        b"2",
        b"7",
        b"-",
        b"-233",
        b"99999",
        b",",
        b".",
        b"=",
        b" ",
        b"\n",
        b"e9",
        b"\xff",
        b"\0",
    ]
    outcomes = set()
    for _ in range(1500):
        text = bytearray(original)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(text))
            text[at : at + chance.randint(0, 2)] = chance.choice(pieces)
        graph.write_bytes(text)
        try:
            sightd.load_network(graph, weights, size=(32, 24), threads=1).run(random_image((3, 24, 32)))
            outcomes.add("ran")
        except sightd.SightdError:
            outcomes.add("refused")
    assert outcomes == {"ran", "refused"}
