"""Chooses where in a large frame the detector looks closer."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Box, Rectangle, Size

Boxes = NDArray[np.float64]

_REDUCTION = 1.75
"""Frame pixels to one of the network's. Less shows small objects better, but covers less and invents more."""
_MAX_MAGNIFICATION = 6
_MARGIN = 0.04
"""Of the crop, kept around a target, since an object reaches beyond the part of it that moves."""
_GRID = 32
_MAX_WAIT = 100
_FAVOUR = 1000.0


class CropPlanner:
    """All crops have one size, so the detector needs one more scaler only."""

    def __init__(self, frame: Size, network: Size) -> None:
        self._frame = np.array(frame)
        reduction = max(_REDUCTION, max(self._frame / network) / _MAX_MAGNIFICATION)
        self._size = np.minimum(np.round(np.array(network) * reduction / 2).astype(int) * 2, self._frame)
        self._turn = 0
        self._last_turn = np.zeros((_GRID, _GRID), np.int64)

    def plan(self, moving: Sequence[Box], known: Sequence[Box], crops: int) -> Iterator[Rectangle]:
        """The most useful crop first. Places that have waited longer count for more."""
        self._turn += 1
        targets = np.array([piece for box in (*known, *moving) for piece in self._pieces(box)]).reshape(-1, 4)
        columns, rows = np.clip((targets[:, :2] + targets[:, 2:]) / 2 / self._frame * _GRID, 0, _GRID - 1).astype(int).T
        weights = np.minimum(self._turn - self._last_turn[rows, columns], _MAX_WAIT) ** 2.0
        # So that someone who was found is followed through rain, one crop in two goes to the known objects.
        favoured = np.where(np.arange(len(targets)) < len(known), _FAVOUR, 1.0)
        margin = self._size * _MARGIN
        starts, ends = np.maximum(targets[:, :2] - margin, 0), np.minimum(targets[:, 2:] + margin, self._frame)
        for number in range(crops):
            if not weights.any():
                return
            wanted = weights * favoured if (number if crops > 1 else self._turn) % 2 == 0 else weights
            # Some best crop begins at one target's left edge and at one target's top.
            across, down = (
                (start >= start[:, None]) & (end <= start[:, None] + side)
                for start, end, side in zip(starts.T, ends.T, self._size, strict=True)
            )
            # Not a matrix product, for which a BLAS may start threads.
            worth = np.einsum("ik,jk->ij", across * wanted, down.astype(float))
            left, top = divmod(int(worth.argmax()), len(worth))
            covered = across[left] & down[top] & (weights > 0)
            centre = (starts[covered].min(axis=0) + ends[covered].max(axis=0)) / 2
            corner = np.clip(centre - self._size / 2, 0, self._frame - self._size).astype(int)
            x0, y0, x1, y1 = np.concatenate([corner, corner + self._size]).tolist()
            weights[covered] = 0
            yield x0, y0, x1, y1

    def note_look(self, crop: Rectangle) -> None:
        x0, y0, x1, y1 = np.round(np.array(crop) / np.tile(self._frame, 2) * _GRID).astype(int)
        self._last_turn[y0:y1, x0:x1] = self._turn

    def _pieces(self, box: Box) -> list[Box]:
        """The box in parts that fit a crop with their margins."""
        x0, y0, x1, y1 = box
        most_width, most_height = (self._size * (1 - 3 * _MARGIN)).tolist()
        columns, rows = max(1, math.ceil((x1 - x0) / most_width)), max(1, math.ceil((y1 - y0) / most_height))
        width, height = (x1 - x0) / columns, (y1 - y0) / rows
        return [
            (x0 + column * width, y0 + row * height, x0 + (column + 1) * width, y0 + (row + 1) * height)
            for row in range(rows)
            for column in range(columns)
        ]
