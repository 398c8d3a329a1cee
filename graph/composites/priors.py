"""SSD's prior boxes. They depend on shapes alone, so they become constants."""

import math
from dataclasses import dataclass

import numpy as np

from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.symbolic import Composite, Tensor

_XY = tuple[float, float]
"""A value along x and one along y."""


def _corners(cells: tuple[int, int], step: _XY, first: _XY, sides: list[_XY], whole: _XY) -> Floats:
    """Returns x0, y0, x1, y1 of each box in each cell, row by row, as fractions of `whole`."""
    centres = np.stack(np.meshgrid(*map(np.arange, cells)), axis=-1)[:, :, None] * step + first
    half = np.array(sides) / 2
    return np.concatenate([(centres - half) / whole, (centres + half) / whole], axis=-1, dtype=np.float32).reshape(-1)


@dataclass(frozen=True)
class CaffePriors(Composite):
    """Caffe's priors, in two rows: the boxes, and four variances for each. Sizes are in pixels."""

    sizes: tuple[float, ...]
    larger_sizes: tuple[float, ...]
    ratios: tuple[float, ...]
    variances: tuple[float, ...]
    flip: bool
    clip: bool
    image: tuple[int | None, int | None]
    """The picture's width and height. None takes that of the second input."""
    step: tuple[float | None, float | None]
    offset: float
    whole_steps: bool = False
    """Whether a computed step is rounded up to whole pixels, as in MMDetection."""
    pixel_centres: bool = False
    """Whether the first centre is at offset * (step - 1), as in MMDetection."""

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        _, rows, columns = x.grid()
        width, height = self.image[0] or others[0].grid()[2], self.image[1] or others[0].grid()[1]
        rounded = math.ceil if self.whole_steps else float
        step = self.step[0] or rounded(width / columns), self.step[1] or rounded(height / rows)
        first = self.offset * (step[0] - self.pixel_centres), self.offset * (step[1] - self.pixel_centres)
        sides = self._sides()

        def read() -> Floats:
            boxes = _corners((columns, rows), step, first, sides, (width, height))
            variances = np.tile(np.array(self.variances, np.float32), len(boxes) // 4)
            return np.stack([boxes.clip(0, 1) if self.clip else boxes, variances])

        return x.emit(ops.Constant(ops.Weights((2, 4 * rows * columns * len(sides)), read)), ())

    def _sides(self) -> list[_XY]:
        sides = []
        for index, size in enumerate(self.sizes):
            sides.append((size, size))
            sides += [(math.sqrt(size * larger),) * 2 for larger in self.larger_sizes[index : index + 1]]
            for root in map(math.sqrt, self.ratios):
                sides += [(size * root, size / root), (size / root, size * root)][: 1 + self.flip]
        return sides


@dataclass(frozen=True)
class MxnetPriors(Composite):
    """MXNet's priors, without variances. Sizes are fractions of the height, and the first ratio stands for squares."""

    sizes: tuple[float, ...]
    ratios: tuple[float, ...]
    clip: bool
    step: tuple[float | None, float | None]
    offset: float

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        _, rows, columns = x.grid()
        step = self.step[0] or 1 / columns, self.step[1] or 1 / rows
        shapes = [
            *((size, 1.0) for size in self.sizes),
            *((self.sizes[0], math.sqrt(ratio)) for ratio in self.ratios[1:]),
        ]
        sides = [(size * root * rows / columns, size / root) for size, root in shapes]

        def read() -> Floats:
            boxes = _corners((columns, rows), step, (self.offset * step[0], self.offset * step[1]), sides, (1, 1))
            return boxes.clip(0, 1) if self.clip else boxes

        return x.emit(ops.Constant(ops.Weights((4 * rows * columns * len(sides),), read)), ())
