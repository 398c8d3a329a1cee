"""The base of detectors' heads, which picks the rows that can reach the threshold and decodes only those."""

import abc
import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from sightd.core import limits
from sightd.core.records import Floats
from sightd.plugins.heads.arithmetic import logit, sigmoid, top_indices
from sightd.plugins.heads.tables import Table
from sightd.plugins.protocols import Candidates

OBJECTNESS = 4
BOX_FIELDS = 5
"""In the YOLOs that have an objectness, x, y, width, height and objectness come before the classes."""
_GROUP = 12


class TableHead(abc.ABC):
    """A score is the class's probability, times the objectness if there is one.

    `classes` and `objectness` are positions in a row, within each table's first part.
    """

    def __init__(self, tables: Sequence[Table], classes: slice, objectness: int | None, *, logits: bool) -> None:
        self._tables = tables
        self._classes = classes
        self._objectness = objectness
        self._logits = logits

    def decode(self, outputs: Mapping[str, Floats], threshold: float) -> Candidates:
        # A frame has so few boxes that the number of NumPy calls decides the time, hence the short cuts.
        with np.errstate(all="ignore"):
            floor = self._floor(threshold)
            picked = [part for table in self._tables if (part := self._pick(table, outputs, floor))]
            if not picked:
                return Candidates(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.intp))
            rows, geometry = picked[0] if len(picked) == 1 else map(np.concatenate, zip(*picked, strict=True))
            boxes, scores = self._boxes(rows, geometry), self._scores(rows)
            reaching, invalid = scores >= threshold, 0
            sides = boxes[:, 2:] - boxes[:, :2]
            if not (sides.min() > 0 and math.isfinite(sides.sum() + rows.sum())):
                valid = np.isfinite(rows).all(axis=1) & (np.isfinite(sides) & (sides > 0)).all(axis=1)
                reaching, invalid = reaching & valid[:, None], int(np.count_nonzero(~valid))
        pairs, scores = reaching.ravel().nonzero()[0], scores.ravel()
        if len(pairs) > limits.MAX_CANDIDATES:
            pairs = pairs[top_indices(scores[pairs], limits.MAX_CANDIDATES)]
        row, class_id = divmod(pairs, reaching.shape[1])
        return Candidates(boxes[row], scores[pairs], class_id, invalid)

    @abc.abstractmethod
    def _boxes(self, rows: Floats, geometry: Floats) -> Floats:
        """Returns x0, y0, x1, y1 in the network's pixels, for each row."""

    def _scores(self, rows: Floats) -> Floats:
        scores = self._probabilities(rows[:, self._classes])
        return scores if self._objectness is None else scores * self._probabilities(rows[:, self._objectness, None])

    def _probabilities(self, values: Floats) -> Floats:
        return sigmoid(values) if self._logits else values

    def _floor(self, threshold: float) -> float:
        """No score exceeds either of its factors, so a row with a factor below this is dropped before any exp."""
        return logit(threshold) if self._logits else threshold

    def _pick(self, table: Table, outputs: Mapping[str, Floats], floor: float) -> tuple[Floats, Floats] | None:
        """Returns the rows that may reach the threshold, and their geometry."""
        views = [part.view(outputs[part.blob.name]) for part in table.parts]
        index = self._rows_reaching(views[0], floor)
        if not len(index):
            return None
        where = (0, index) if len(views[0]) == 1 else divmod(index, views[0].shape[1])
        rows = views[0][where] if len(views) == 1 else np.concatenate([view[where] for view in views], axis=1)
        return rows, table.geometry[index]

    def _rows_reaching(self, view: Floats, floor: float) -> NDArray[np.intp]:
        """Returns the best rows whose objectness, or else best class, reaches the floor. NaN passes, to be counted."""
        candidates = None
        if self._objectness is not None:
            factors = view[:, :, self._objectness].ravel()
        elif view.flags.c_contiguous:
            rows = view.reshape(-1, view.shape[2])
            candidates = _candidate_rows(rows, self._classes, floor)
            factors = rows[candidates, self._classes].max(axis=1)
        else:
            factors = view[:, :, self._classes].max(axis=2).reshape(-1)
        index = (~(factors < floor)).nonzero()[0]
        if len(index) > limits.MAX_CANDIDATES:
            index = index[top_indices(factors[index], limits.MAX_CANDIDATES)]
        return index if candidates is None else candidates[index]


def _candidate_rows(rows: Floats, classes: slice, floor: float) -> NDArray[np.intp]:
    """Returns the rows that may reach the floor. NumPy is slow on many short rows, so it first rules out groups."""
    groups = len(rows) // _GROUP
    greatest = rows[: groups * _GROUP].reshape(_GROUP, groups, rows.shape[1]).max(axis=0)[:, classes].max(axis=1)
    members = (~(greatest < floor)).nonzero()[0] + groups * np.arange(_GROUP)[:, None]
    return np.concatenate([members.reshape(-1), np.arange(groups * _GROUP, len(rows))])
