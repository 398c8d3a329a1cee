"""Chooses where in a large frame the detector looks closer."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sightd.core.records import Box, Rectangle, Size

_REDUCTION = 1.75  # Frame pixels per network pixel. Less shows more detail, but covers less and gives false boxes.
_MAX_MAGNIFICATION = 6
_MARGIN = 0.04  # The share of the crop kept around a region, since an object reaches beyond its moving part.
_GRID, _MAX_WAIT, _KNOWN_WEIGHT = 32, 100, 1000.0


class CropPlanner:
    """All crops have one size, so that one scaler serves them all."""

    def __init__(self, frame: Size, network: Size) -> None:
        self._frame = np.array(frame)
        reduction = max(_REDUCTION, max(self._frame / network) / _MAX_MAGNIFICATION)
        self._size = np.minimum(np.round(np.array(network) * reduction / 2).astype(int) * 2, self._frame)
        self._turn = 0
        self._last_turn = np.zeros((_GRID, _GRID), np.int64)

    def plan(self, moving: Sequence[Box], known: Sequence[Box], crops: int) -> Iterator[Rectangle]:
        """Yields the most useful crop first. Places that have waited longer count for more."""
        self._turn += 1
        regions = np.array([piece for box in (*known, *moving) for piece in self._pieces(box)]).reshape(-1, 4)
        columns, rows = np.clip((regions[:, :2] + regions[:, 2:]) / 2 / self._frame * _GRID, 0, _GRID - 1).astype(int).T
        weights = np.minimum(self._turn - self._last_turn[rows, columns], _MAX_WAIT) ** 2.0
        # So that someone who was found is followed through rain, one crop in two goes to the known objects.
        favoured = np.where(np.arange(len(regions)) < len(known), _KNOWN_WEIGHT, 1.0)
        margin = self._size * _MARGIN
        starts, ends = np.maximum(regions[:, :2] - margin, 0), np.minimum(regions[:, 2:] + margin, self._frame)
        for number in range(crops):
            if not weights.any():
                return
            wanted = weights * favoured if (number if crops > 1 else self._turn) % 2 == 0 else weights
            # Some best crop begins at one region's left edge and at one region's top.
            across, down = (
                (start >= start[:, None]) & (end <= start[:, None] + side)
                for start, end, side in zip(starts.T, ends.T, self._size, strict=True)
            )
            # Not a matrix product, for which a BLAS may start threads.
            scores = np.einsum("ik,jk->ij", across * wanted, down.astype(float))
            left, top = divmod(int(scores.argmax()), len(scores))
            covered = across[left] & down[top] & (weights > 0)
            centre = (starts[covered].min(axis=0) + ends[covered].max(axis=0)) / 2
            corner = np.clip(centre - self._size / 2, 0, self._frame - self._size).astype(int)
            x0, y0, x1, y1 = np.concatenate([corner, corner + self._size]).tolist()
            weights[covered] = 0
            yield x0, y0, x1, y1

    def mark_done(self, crop: Rectangle) -> None:
        x0, y0, x1, y1 = np.round(np.array(crop) / np.tile(self._frame, 2) * _GRID).astype(int)
        self._last_turn[y0:y1, x0:x1] = self._turn

    def _pieces(self, box: Box) -> list[Box]:
        """Splits the box into parts that fit a crop with their margins."""
        x0, y0, x1, y1 = box
        max_width, max_height = (self._size * (1 - 3 * _MARGIN)).tolist()
        columns, rows = max(1, math.ceil((x1 - x0) / max_width)), max(1, math.ceil((y1 - y0) / max_height))
        width, height = (x1 - x0) / columns, (y1 - y0) / rows
        return [
            (x0 + column * width, y0 + row * height, x0 + (column + 1) * width, y0 + (row + 1) * height)
            for row in range(rows)
            for column in range(columns)
        ]
