"""The networks' building blocks. sightd's kernels fuse each activation and residual add into its convolution."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Prediction(NamedTuple):
    boxes: Tensor
    """The corners in pixels, shaped (image, cell, 4)."""
    logits: Tensor
    """The scores before their sigmoid, shaped (image, cell, class)."""
    points: Tensor
    """Each cell's place in pixels, shaped (cell, 2)."""


class Unit(nn.Module):
    """Convolution, batch norm and activation, which export as one layer. A slope of 0 is ReLU, and 1 is linear."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, *, depthwise: bool = False, slope: float = 0
    ) -> None:
        super().__init__()
        groups = inputs if depthwise else 1
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs, momentum=0.03)
        self.slope = slope

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        if self.slope == 1:
            return x
        return nn.functional.leaky_relu(x, self.slope) if self.slope else x.relu()


class Residual(nn.Module):
    def __init__(self, *branch: Unit) -> None:
        super().__init__()
        self.branch = nn.Sequential(*branch)
        # A deep stack starts close to the identity.
        nn.init.constant_(branch[-1].norm.weight, 0.15)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


def as_rows(grids: list[Tensor], fields: int) -> Tensor:
    """Joins grids of (image, channel, row, column) into one table of (image, cell, field)."""
    return torch.cat([grid.permute(0, 2, 3, 1).reshape(len(grid), -1, fields) for grid in grids], 1)
