"""Tells whether a graph runs at one input size only, and at which."""

import math
from collections.abc import Iterator
from itertools import islice

from sightd.core.errors import ModelError
from sightd.core.records import Size
from sightd.graph.composites.indexing import Refold
from sightd.graph.model import Graph
from sightd.graph.shapes import with_size
from sightd.graph.strides import cell_sizes, size_step

_MAX_TRIES = 8
# More than the strides of a usual graph round away.
_CHANGE = 64


def takes_one_size(graph: Graph, size: Size) -> bool:
    """Whether a graph that runs at `size` refuses another shape: a lower one, as a wide picture asks for."""
    (width, height), (across, down) = size, size_step(graph)
    rows = (height - _CHANGE) // down if height >= 2 * _CHANGE + down else math.ceil((height + _CHANGE) / down)
    return not _fits(graph, (math.ceil(width / across) * across, rows * down))


def fixed_size(graph: Graph) -> Size | None:
    """For a graph that states no size, but whose reshapes have their sides written in."""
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
        if isinstance(node.op, Refold) and node.output in cells and (sides := node.op.fixed_shape)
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
