"""Gives the places of a large frame their turns at a crop."""

from collections.abc import Sequence

import numpy as np

from sightd.core.records import Box, Rectangle, Size
from sightd.plugins.pipeline.planner import Planner, padded, pieces

_REDUCTION = 1.75  # Frame pixels per network pixel. Less shows more detail, but covers less and gives false boxes.
_MAX_MAGNIFICATION = 6
_MARGIN = 0.04  # The share of the crop kept around a region, since an object reaches beyond its moving part.
_GRID, _MAX_WAIT, _KNOWN_WEIGHT = 32, 100, 1000.0


class CropTurns:
    """All crops have one size, so that one scaler serves them all."""

    def __init__(self, frame: Size, network: Size) -> None:
        self._frame = np.array(frame)
        reduction = max(_REDUCTION, max(self._frame / network) / _MAX_MAGNIFICATION)
        width, height = np.minimum(np.round(np.array(network) * reduction / 2).astype(int) * 2, self._frame).tolist()
        self._planner, self._turn = Planner(frame, [width], [height]), 0
        self._last_turn = np.zeros((_GRID, _GRID), np.int64)

    def next_crops(self, moving: Sequence[Box], known: Sequence[Box], count: int) -> list[Rectangle]:
        """Returns the most useful crop first. Places that have waited longer count for more."""
        self._turn += 1
        (width,), (height,), frame = self._planner.widths, self._planner.heights, self._planner.picture
        room = width * (1 - 3 * _MARGIN), height * (1 - 3 * _MARGIN)
        parts = [piece for box in (*known, *moving) for piece in pieces(box, room)]
        groups = self._planner.group([padded(part, width * _MARGIN, height * _MARGIN, frame) for part in parts])
        regions = np.array(parts).reshape(-1, 4)
        columns, rows = np.clip((regions[:, :2] + regions[:, 2:]) / 2 / self._frame * _GRID, 0, _GRID - 1).astype(int).T
        weights = np.minimum(self._turn - self._last_turn[rows, columns], _MAX_WAIT) ** 2.0
        # So that someone who was found is followed through rain, one crop in two goes to the known objects.
        favoured = weights * np.where(np.arange(len(parts)) < len(known), _KNOWN_WEIGHT, 1.0)
        crops = []
        for number in range(min(count, len(groups))):
            wanted = favoured if (number if count > 1 else self._turn) % 2 == 0 else weights
            crops.append(groups.pop(int(np.argmax([wanted[group.members].sum() for group in groups]))).view)
        return crops

    def mark_done(self, crop: Rectangle) -> None:
        x0, y0, x1, y1 = np.round(np.array(crop) / np.tile(self._frame, 2) * _GRID).astype(int)
        self._last_turn[y0:y1, x0:x1] = self._turn
