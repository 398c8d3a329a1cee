"""What every detector's head does: pick the rows that can reach the threshold, and decode only those."""

import abc
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from sightd.core import limits
from sightd.core.records import Floats
from sightd.plugins.heads.arithmetic import logit, sigmoid, strongest
from sightd.plugins.heads.tables import Table
from sightd.plugins.protocols import Candidates

OBJECTNESS = 4
BOX_FIELDS = 5
"""In the YOLOs that have an objectness, x, y, width, height and objectness come before the classes."""
_GROUP = 8


class TableHead(abc.ABC):
    """A score is the class's probability, times the objectness where there is one.

    `classes` and `objectness` are places in a row, within each table's first part.
    """

    def __init__(self, tables: Sequence[Table], classes: slice, objectness: int | None, *, logits: bool) -> None:
        self._tables = tables
        self._classes = classes
        self._objectness = objectness
        self._logits = logits

    def decode(self, outputs: Mapping[str, Floats], threshold: float) -> Candidates:
        with np.errstate(all="ignore"):
            floor = self._floor(threshold)
            picked = [self._pick(table, outputs, floor) for table in self._tables]
            rows, places = (np.concatenate(arrays) for arrays in zip(*picked, strict=True))
            if not len(rows):
                return Candidates(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.intp))
            boxes, scores = self._boxes(rows, places), self._scores(rows)
            valid = np.isfinite(rows).all(axis=1) & np.isfinite(boxes).all(axis=1)
            valid &= (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
            pairs = np.flatnonzero((scores >= threshold) & valid[:, None])
        found = scores.reshape(-1)[pairs]
        best = strongest(found, limits.MAX_CANDIDATES)
        row, class_id = np.divmod(pairs[best], scores.shape[1])
        return Candidates(boxes[row], found[best], class_id, len(valid) - int(np.count_nonzero(valid)))

    @abc.abstractmethod
    def _boxes(self, rows: Floats, places: Floats) -> Floats:
        """x0, y0, x1, y1 in the network's pixels, for each row."""

    def _scores(self, rows: Floats) -> Floats:
        scores = self._probabilities(rows[:, self._classes])
        return scores if self._objectness is None else scores * self._probabilities(rows[:, self._objectness, None])

    def _probabilities(self, values: Floats) -> Floats:
        return sigmoid(values) if self._logits else values

    def _floor(self, threshold: float) -> float:
        """No score exceeds either of its factors, so a row whose factor is below this ends before any exp."""
        return logit(threshold) if self._logits else threshold

    def _pick(self, table: Table, outputs: Mapping[str, Floats], floor: float) -> tuple[Floats, Floats]:
        views = [part.view(outputs[part.blob.name]) for part in table.parts]
        index = self._rows_reaching(views[0], floor)
        anchor, cell = np.divmod(index, views[0].shape[1])
        return np.concatenate([view[anchor, cell] for view in views], axis=1), table.places[index]

    def _rows_reaching(self, view: Floats, floor: float) -> NDArray[np.intp]:
        """The best of those whose objectness, or else best class, is at the floor. NaN goes on too, to be counted."""
        suspects = None
        if self._objectness is not None:
            factors = view[:, :, self._objectness].reshape(-1)
        elif view.flags.c_contiguous:
            rows = view.reshape(-1, view.shape[2])
            suspects = _suspects(rows, self._classes, floor)
            factors = rows[suspects, self._classes].max(axis=1)
        else:
            factors = view[:, :, self._classes].max(axis=2).reshape(-1)
        index = np.flatnonzero(~(factors < floor))
        index = index[strongest(factors[index], limits.MAX_CANDIDATES)]
        return index if suspects is None else suspects[index]


def _suspects(rows: Floats, classes: slice, floor: float) -> NDArray[np.intp]:
    """Rows that may reach the floor. NumPy is slow along many short rows, so they are first ruled out in groups."""
    groups = len(rows) // _GROUP
    greatest = rows[: groups * _GROUP].reshape(_GROUP, groups, rows.shape[1]).max(axis=0)[:, classes].max(axis=1)
    members = np.flatnonzero(~(greatest < floor)) + groups * np.arange(_GROUP)[:, None]
    return np.concatenate([members.reshape(-1), np.arange(groups * _GROUP, len(rows))])
