"""Works out from a graph's strides which input sizes suit it."""

import math
import operator
from collections.abc import Iterable
from fractions import Fraction

from sightd.core import limits
from sightd.core.records import Size
from sightd.graph import ops
from sightd.graph.composites.sliding import window_stride
from sightd.graph.model import Graph, SizedGraph
from sightd.graph.symbolic import AnyOp, Composite, Stride

# The coarsest cells of a detector are at least this many pixels wide.
_PYRAMID_CELL = 32
_ONE = Fraction(1), Fraction(1)


def _stride(op: AnyOp) -> Stride:
    match op:
        case ops.Conv(window=window) | ops.MaxPool(window):
            return window_stride(window)
        case ops.Upsample((down, across)):
            return Fraction(1, down), Fraction(1, across)
    return op.stride if isinstance(op, Composite) else _ONE


def cell_sizes(graph: Graph) -> dict[str, Stride]:
    """Returns each tensor's stride in input pixels, down and across. Constants are left out."""
    cells = {graph.input: _ONE}
    for node in graph.unsized.nodes:
        if cell := next((cells[name] for name in node.inputs if name in cells), None):
            down, across = _stride(node.op)
            cells[node.output] = cell if down == across == 1 else (cell[0] * down, cell[1] * across)
    return cells


def size_step(graph: Graph) -> Size:
    """Returns the width and height whose multiples divide evenly through every stride that must not round."""
    if graph.stride:
        return graph.stride, graph.stride
    cells = cell_sizes(graph)
    enlarged = (node.inputs[0] for node in graph.unsized.nodes if min(_stride(node.op)) < 1)
    whole = _common_multiple(cells.values())
    needed = _common_multiple([_ONE, *(cells[name] for name in enlarged if name in cells)])
    # SSDs, Caffe's classifiers and the levels above a pyramid let strides round. A grid that is enlarged may not.
    made_to_round = graph.declared_size and any(map(operator.mod, graph.declared_size, whole))
    return needed if not graph.yolo and (graph.ssd or made_to_round or min(needed) >= _PYRAMID_CELL) else whole


def _common_multiple(cells: Iterable[Stride]) -> Size:
    downs, acrosses = zip(*cells, strict=True)
    return math.lcm(*(cell.numerator for cell in acrosses)), math.lcm(*(cell.numerator for cell in downs))


def size_hint(graph: Graph, size: Size) -> str:
    across, down = size_step(graph)
    if max(across, down) > limits.MAX_PADDING or (size[0] % across == 0 and size[1] % down == 0):
        made_for = graph.declared_size
        return "; the graph was made for {}x{}".format(*made_for) if made_for and made_for != size else ""
    width, height = max(1, round(size[0] / across)) * across, max(1, round(size[1] / down)) * down
    return f"; use sides that are multiples of {math.lcm(across, down)}, such as {width}x{height}"


def check_pyramid(graph: SizedGraph) -> None:
    """A detector's grids must tile its input.

    Padded strides round up, so just under a multiple (415 for 416) the shapes of a feature pyramid still
    meet. Its cells then stand for pixels that are not there, and every box comes out shifted.
    """
    cells = cell_sizes(graph)
    coarse = {
        node.output: node.inputs[0]
        for node in graph.nodes
        if isinstance(node.op, ops.Upsample) and node.inputs[0] in cells
    }
    width, height = graph.size
    for node in graph.nodes:
        for name in (coarse[source] for source in node.inputs if source in coarse and isinstance(node.op, ops.Concat)):
            for side, count, cell in zip((height, width), graph.shapes[name][1:], cells[name], strict=True):
                if cell >= _PYRAMID_CELL and 0 < count * cell - side < cell:
                    raise node.error(
                        f"Concat cannot join {count} cells of {cell} pixels to a side of {side} "
                        f"at input size {width}x{height}{size_hint(graph, graph.size)}",
                        "size",
                    )
