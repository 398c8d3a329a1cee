"""Tells whether a graph runs at one input size only, and at which."""

import math
from collections.abc import Iterator
from itertools import islice

from sightd.core.errors import ModelError
from sightd.core.records import Size
from sightd.graph.composites.indexing import DynamicReshape
from sightd.graph.model import Graph
from sightd.graph.shapes import with_size
from sightd.graph.strides import cell_sizes, size_step

_MAX_TRIES = 8
# A change of this many pixels is more than a typical graph's strides round away.
_PROBE_PIXELS = 64


def takes_one_size(graph: Graph, size: Size) -> bool:
    """Says whether a graph that runs at `size` refuses a smaller height, which a wide picture would ask for."""
    (width, height), (across, down) = size, size_step(graph)
    rows = (
        (height - _PROBE_PIXELS) // down
        if height >= 2 * _PROBE_PIXELS + down
        else math.ceil((height + _PROBE_PIXELS) / down)
    )
    return not _fits(graph, (math.ceil(width / across) * across, rows * down))


def fixed_size(graph: Graph) -> Size | None:
    """Finds the input size of a graph that states none, but whose reshapes have fixed sides."""
    for width, height in islice(dict.fromkeys(_candidates(graph)), _MAX_TRIES):
        if _fits(graph, (width, height)):
            return None if _fits(graph, (2 * width, 2 * height)) else (width, height)
    return None


def _candidates(graph: Graph) -> Iterator[Size]:
    """A reshape to a grid gives both sides. One to a list of cells gives only a count, so a square is tried."""
    cells = cell_sizes(graph)
    folds = [
        (sides, cells[node.output])
        for node in graph.nodes
        if isinstance(node.op, DynamicReshape) and node.output in cells and (sides := node.op.fixed_shape)
    ]
    yield from ((int(shape[-1] * across), int(shape[-2] * down)) for shape, (down, across) in folds if len(shape) >= 3)
    for sides, (down, across) in folds:
        if (side := math.isqrt(sides[-1])) ** 2 == sides[-1]:
            yield int(side * across), int(side * down)


def _fits(graph: Graph, size: Size) -> bool:
    try:
        with_size(graph, size)
    except ModelError:
        return False
    return True
