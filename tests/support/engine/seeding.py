"""Seeded weights for a graph that has none."""

from sightd.graph.files import load_graph
from sightd.graph.ncnn.writer import write_bin
from sightd.graph.seed import with_seeded_weights


def seeded_pair(param, folder, seed=0):
    """A copy of the .param in `folder`, and a .bin beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    copy, weights = folder / param.name, (folder / param.name).with_suffix(".bin")
    copy.write_bytes(param.read_bytes())
    with weights.open("wb") as file:
        write_bin(with_seeded_weights(load_graph(copy, None), seed), file)
    return copy, weights
