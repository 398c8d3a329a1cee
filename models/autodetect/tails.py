"""Recognises the layers with which Ultralytics' exports decode their boxes, so that a head can do that instead.

Those layers hold a table of cells, which ties the graph to one size, and they decode every cell where a head decodes
a few. Exporters arrange them in many ways, so they are known by what they do: a few objects are planted in made-up
grids, and the layers must find the same boxes as the head.
"""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sightd.backends.numpy.operators import function_for
from sightd.core.errors import ModelError
from sightd.core.records import Floats, Shape, Size
from sightd.graph import ops
from sightd.graph.files import load_graph
from sightd.graph.model import Graph, Node, SizedGraph
from sightd.graph.shapes import with_size
from sightd.models.cards.card import ModelFiles
from sightd.plugins.heads.arithmetic import corners
from sightd.plugins.heads.table_head import BOX_FIELDS, OBJECTNESS
from sightd.plugins.heads.tables import STRIDES, grid_of
from sightd.plugins.protocols import Blob
from sightd.plugins.registry import HEADS

_ANCHORS = 3
_OBJECTS_PER_GRID = 4
_SURE_LOGIT = 12
_MIN_SCORE = 0.2
# In pixels. An int8 sum over the bins is off by under 1, and the least mistake in decoding, half a cell, by 4 or more.
_MAX_MEAN_ERROR = 2
# The sum over bins is a convolution, for all grids or for each.
_MAX_CONVOLUTIONS = 5


@dataclass(frozen=True)
class Tail:
    outputs: tuple[str, ...]
    head: str
    options: dict[str, object]
    end_to_end: bool
    """Whether the model is trained to give one box for each object."""


def find_tail(files: ModelFiles, graph: Graph, size: Size | None) -> Tail | None:
    """`size` is one that the graph runs at, for a graph that states none."""
    has_table = any(isinstance(node.op, ops.Constant) for node in graph.nodes)
    if not (has_table and (size := graph.declared_size or size) and os.path.isfile(files.weights)):
        return None
    try:
        valued = graph if files.weights == files.graph else load_graph(*files).with_outputs(graph.outputs)
        return _Probe(with_size(valued, size)).tail()
    except ModelError:
        return None


class _Probe:
    def __init__(self, graph: SizedGraph) -> None:
        self._graph, self._random = graph, np.random.default_rng(0)
        # Early YOLOv5 exports give their raw grids too.
        self._outputs = [name for name in graph.outputs if len(graph.shapes[name]) != 4]
        sides = {grid_of(graph.size, stride)[::-1] for stride in STRIDES}
        grids: set[str] = set()
        for node in graph.nodes:
            follows_one = isinstance(node.op, ops.Binary | ops.Activation) and grids.intersection(node.inputs)
            if (isinstance(node.op, ops.Conv) or follows_one) and graph.shapes[node.output][1:] in sides:
                grids.add(node.output)
        self._nodes: list[Node[ops.Op]] = []
        levels: dict[Shape, list[str]] = {}
        wanted = set(self._outputs[:1])
        for node in (node for node in reversed(graph.nodes) if node.output in wanted):
            if node.output in grids:
                levels.setdefault(graph.shapes[node.output][1:], []).append(node.output)
            else:
                self._nodes.insert(0, node)
                wanted.update(node.inputs)
        # The names of the last grids, for each stride from the finest on.
        self._grids = [] if graph.input in wanted else [levels[grid] for grid in sorted(levels, reverse=True)]
        self._picks_best = any(isinstance(node.op, ops.TopK) for node in self._nodes)

    def tail(self) -> Tail | None:
        is_matrix = [len(self._graph.shapes[name]) for name in self._outputs] == [2]
        convolutions = sum(isinstance(node.op, ops.Conv) for node in self._nodes)
        if not (is_matrix and self._grids and convolutions <= _MAX_CONVOLUTIONS):
            return None
        counts = set(map(len, self._grids))
        return next(self._anchorless() if counts == {2} else self._anchored() if counts == {1} else iter(()), None)

    def _anchorless(self) -> Iterator[Tail]:
        """Either of a level's two grids may be that of its boxes."""
        shapes = self._graph.shapes
        by_width = [sorted(pair, key=lambda name: shapes[name][0]) for pair in self._grids]
        for pairs in (by_width, [pair[::-1] for pair in by_width]):
            (bins, spare), classes = divmod(shapes[pairs[0][0]][0], 4), shapes[pairs[0][1]][0]
            if spare or any(shapes[scores][0] != classes for _, scores in pairs):
                continue
            grids = {}
            for level, (boxes, scores) in enumerate(pairs):
                grids[boxes] = self._random.uniform(0.5, 6, shapes[boxes]).astype(np.float32)
                grids[scores] = self._planted(shapes[scores], level)
            options: dict[str, object] = {"decoded": False, "bins": bins}
            yield from self._if_agreeing("yolov8", options, classes, grids, self._run(grids))

    def _anchored(self) -> Iterator[Tail]:
        shapes, names = self._graph.shapes, [name for (name,) in self._grids]
        rows, fields = shapes[self._outputs[0]]
        cells = [math.prod(shapes[name][1:]) for name in names]
        fits = all(shapes[name][0] == _ANCHORS * fields for name in names) and rows == _ANCHORS * sum(cells)
        if not fits or fields <= BOX_FIELDS:
            return
        grids = {}
        for level, (name, count) in enumerate(zip(names, cells, strict=True)):
            grid = self._random.uniform(-1, 1, (_ANCHORS, fields, count)).astype(np.float32)
            scores = self._planted((_ANCHORS * (fields - BOX_FIELDS), count), level)
            grid[:, BOX_FIELDS:] = scores.reshape(_ANCHORS, -1, count)
            grid[:, OBJECTNESS] = np.where(grid[:, BOX_FIELDS:].max(axis=1) > -_SURE_LOGIT, _SURE_LOGIT, -_SURE_LOGIT)
            # With logits of 0, a box has its anchor's sides.
            grid[:, :OBJECTNESS, 0] = 0
            grids[name] = grid.reshape(shapes[name])
        table = self._run(grids)
        firsts = np.cumsum([0, *np.repeat(cells, _ANCHORS)])[:-1]
        sides = table[firsts, 2:4].astype(np.float64).round(3).reshape(len(names), -1)
        if np.isfinite(sides).all() and (sides > 0).all():
            options = {"anchors": tuple(map(tuple, sides.tolist())), "logits": True}
            yield from self._if_agreeing("yolov5", options, fields - BOX_FIELDS, grids, table)

    def _planted(self, shape: Shape, level: int) -> Floats:
        """Returns the logits of a level's classes. Each object has a score of its own."""
        logits = np.full((shape[0], math.prod(shape[1:])), -_SURE_LOGIT, np.float32)
        cells = self._random.permutation(logits.shape[1])[:_OBJECTS_PER_GRID]
        numbers = level * _OBJECTS_PER_GRID + np.arange(len(cells))
        logits[self._random.integers(shape[0], size=len(cells)), cells] = numbers / 8 - 0.5
        return logits.reshape(shape)

    def _run(self, grids: dict[str, Floats]) -> Floats:
        """Quantization is left out. Where boxes and scores share their levels, it would round every score to 0."""
        tensors = dict(grids)
        with np.errstate(all="ignore"):
            for node in self._nodes:
                op = ops.Identity() if isinstance(node.op, ops.Quantized) else node.op
                function = function_for(op, self._graph.shapes[node.output])
                tensors[node.output] = function(*(tensors[name] for name in node.inputs))
        return tensors[self._outputs[0]]

    def _if_agreeing(
        self, head: str, options: dict[str, object], classes: int, grids: dict[str, Floats], table: Floats
    ) -> Iterator[Tail]:
        head_type, blobs = HEADS.load(head), [Blob(name, grid.shape, 0) for name, grid in grids.items()]
        try:
            decoder = head_type(head_type.Options(**options), blobs, self._graph.size, classes)
        except ModelError:
            return
        expected = decoder.decode(grids, _MIN_SCORE)
        # An export may keep fewer boxes than were planted.
        order = np.argsort(expected.scores)[-len(table) if self._picks_best else 0 :]
        for boxes, scores, class_ids in self._readings(table, classes, head == "yolov5"):
            own = np.argsort(scores)
            if (
                len(own)
                and np.array_equal(class_ids[own], expected.class_ids[order])
                and np.allclose(scores[own], expected.scores[order], atol=0.005)
                and abs(boxes[own] - expected.boxes[order]).mean() < _MAX_MEAN_ERROR
            ):
                yield Tail(tuple(grids), head, options, self._picks_best)

    def _readings(self, table: Floats, classes: int, has_objectness: bool) -> Iterator[Sequence[Floats]]:
        """Yields the boxes, scores and classes of the objects, for each layout that the matrix may have."""
        for rows in (table, table.T):
            if self._picks_best and rows.shape[1] == 6:
                found = rows[rows[:, 4] >= _MIN_SCORE]
                scores, class_ids = found[:, 4], found[:, 5]
            elif rows.shape[1] == 4 + has_objectness + classes:
                all_scores = rows[:, -classes:] * (rows[:, OBJECTNESS, None] if has_objectness else 1)
                places, columns = np.nonzero(all_scores >= _MIN_SCORE)
                found, scores, class_ids = rows[places], all_scores[places, columns], columns.astype(np.float32)
            else:
                continue
            yield found[:, :4], scores, class_ids
            yield corners(found[:, :2], found[:, 2:4]), scores, class_ids
