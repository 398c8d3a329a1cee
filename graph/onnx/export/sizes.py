"""Finds how a graph's lengths follow its input's size, by comparing the graph at several sizes."""

import contextlib
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from sightd.core.errors import ModelError
from sightd.core.records import Size
from sightd.graph import ops
from sightd.graph.model import SizedGraph
from sightd.graph.onnx.export.builder import Builder
from sightd.graph.shapes import size_step, with_size

Lengths = tuple[int, ...]
"""One length, at each of the sizes that are compared."""

# Pixels to add across and down. They are uneven, so that each stride rounds in another way at some size.
_GROWTHS = ((1, 38), (38, 1), (13, 75), (75, 23))
# The writer looks for a form of these that is right at every size. All others must not change.
_WRITTEN_FOR_EACH_SIZE = ops.Constant | ops.Resample | ops.Reshape | ops.Slice | ops.Take


class SizeBoundError(Exception):
    """A layer changes with the input's size in a way that cannot be written."""


def at_other_sizes(graph: SizedGraph) -> list[list[SizedGraph]]:
    """Returns the graph at a few larger sizes, and then at only those that suit its strides.

    The second set asks less of a file. A graph that runs at one size only has neither.
    """
    suited = _grown(graph, size_step(graph))
    uneven = _grown(graph, (1, 1)) if suited and size_step(graph) != (1, 1) else []
    return [graphs for graphs in (uneven and suited + uneven, suited) if graphs]


def _grown(graph: SizedGraph, steps: Size) -> list[SizedGraph]:
    others = []
    for growth in _GROWTHS:
        width, height = (
            -(-(side + more) // step) * step for side, more, step in zip(graph.size, growth, steps, strict=True)
        )
        with contextlib.suppress(ModelError):
            others.append(with_size(graph, (width, height)))
    return others


def require_same_layers(graphs: Sequence[SizedGraph]) -> None:
    if varies([[(node.output, type(node.op), node.inputs) for node in graph.nodes] for graph in graphs]):
        raise SizeBoundError
    for nodes in zip(*(graph.nodes for graph in graphs), strict=True):
        if not isinstance(nodes[0].op, _WRITTEN_FOR_EACH_SIZE):
            require_same([node.op for node in nodes])


def require_same(cases: Sequence[ops.Op]) -> None:
    """Compares an operator at each size, but for its window, whose padding follows the size."""
    for field in vars(cases[0]).keys() - {"window"}:
        first = getattr(cases[0], field)
        if others := [value for op in cases if (value := getattr(op, field)) is not first]:
            expected = _contents(first)
            if not all(np.array_equal(_contents(other), expected) for other in others):
                raise SizeBoundError


def _contents(value: Any) -> Any:
    """Sizing makes some weights anew, so only their values tell."""
    return value.read() if isinstance(value, ops.Weights) else value


def varies(values: Sequence[object]) -> bool:
    return any(value != values[0] for value in values)


class KnownLengths:
    """The lengths that can be read from the tensors that have been written so far."""

    def __init__(self, builder: Builder) -> None:
        self._b = builder
        self._places: dict[Lengths, tuple[str, list[int]]] = {}

    def note(self, tensor: str, sides: Sequence[Lengths]) -> None:
        free = [axis for axis, lengths in enumerate(sides) if varies(lengths)]
        for axes in filter(None, [*([axis] for axis in free), free]):
            product = tuple(map(math.prod, zip(*(sides[axis] for axis in axes), strict=True)))
            self._places.setdefault(product, (tensor, axes))

    def shape(self, sides: Sequence[Lengths], *, infers_one: bool = False) -> str:
        """Returns a shape with its batch axis. With `infers_one`, the last length that varies is left as -1."""
        free = [axis for axis, lengths in enumerate(sides) if varies(lengths)]
        stated = [lengths[0] for lengths in sides]
        if free and infers_one:
            stated[free.pop()] = -1
        if not free:
            return self._b.integers(1, *stated)
        parts = (
            self._length(sides[axis]) if axis in free else self._b.integers(side) for axis, side in enumerate(stated)
        )
        return self._b.add("Concat", self._b.integers(1), *parts, axis=0)

    def number(self, values: Sequence[float]) -> str:
        """Returns a float that goes with a length or against it, such as the share of one cell in a mean."""
        for known in self._places:
            for kind, factors in (("Mul", np.divide(values, known)), ("Div", np.multiply(values, known))):
                if np.allclose(factors, factors[0], rtol=1e-6, atol=0):
                    return self._b.add(kind, float(factors[0]), self._b.floats(self._read(known)))
        raise SizeBoundError

    def _length(self, lengths: Lengths) -> str:
        for known in self._places:
            if not varies(ratios := list(map(Fraction, lengths, known))):
                grown = self._b.add("Mul", self._read(known), self._b.integers(ratios[0].numerator))
                return self._b.add("Div", grown, self._b.integers(ratios[0].denominator))
        raise SizeBoundError

    def _read(self, known: Lengths) -> str:
        tensor, axes = self._places[known]
        sides = self._b.add("Gather", self._b.add("Shape", tensor), self._b.integers(*(axis + 1 for axis in axes)))
        return self._b.add("ReduceProd", sides) if len(axes) > 1 else sides
