"""The network in checkpoints of version 1, which has three YOLOv3 heads."""

from functools import partial

import torch
from torch import Tensor, nn

from training.layers import Prediction, Residual, Unit, as_rows
from training.network import STRIDES, cell_corners

SIZE_V1 = 320
ANCHORS = (((8, 12), (13, 33), (30, 21)), ((29, 70), (68, 46), (62, 128)), ((152, 104), (122, 224), (256, 244)))
"""The anchors' widths and heights in pixels, for each stride."""

_leaky = partial(Unit, slope=0.1)


def _inverted(channels: int, wide: int, kernel: int, count: int = 1) -> list[Residual]:
    return [
        Residual(_leaky(channels, wide), _leaky(wide, wide, kernel, depthwise=True), Unit(wide, channels, slope=1))
        for _ in range(count)
    ]


class NetworkV1(nn.Module):
    feature_channels = ()

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        stem = _leaky(3, 16, 3, 2), _leaky(16, 32, 3, 2), Residual(_leaky(32, 16), _leaky(16, 32, 3))
        self.stage8 = nn.Sequential(*stem, _leaky(32, 48, 3, 2), *_inverted(48, 144, 3, count=4))
        self.stage16 = nn.Sequential(_leaky(48, 80, 3, 2), *_inverted(80, 240, 5, count=5))
        halve = _leaky(80, 256), _leaky(256, 256, 3, 2, depthwise=True), Unit(256, 128, slope=1)
        self.stage32 = nn.Sequential(*halve, *_inverted(128, 336, 5, count=3), _leaky(128, 64))
        self.pool = nn.MaxPool2d(5, 1, 2)
        self.context = _leaky(3 * 64, 96)
        self.up = nn.Upsample(scale_factor=2)
        self.down_to16 = nn.Sequential(_leaky(96 + 80, 80), *_inverted(80, 176, 5))
        self.down_to8 = nn.Sequential(_leaky(80 + 48, 64), *_inverted(64, 160, 3, count=2))
        self.halve8 = _leaky(64, 64, 3, 2, depthwise=True)
        self.up_to16 = nn.Sequential(_leaky(64 + 80, 96), *_inverted(96, 224, 5))
        self.halve16 = _leaky(96, 96, 3, 2, depthwise=True)
        self.up_to32 = nn.Sequential(_leaky(96 + 96, 128), *_inverted(128, 256, 5))
        self.heads = nn.ModuleList(nn.Conv2d(channels, 3 * (5 + classes), 1) for channels in (64, 96, 128))
        self.register_buffer("anchors", torch.tensor(ANCHORS), persistent=False)

    def forward(self, image: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        at8 = self.stage8(image)
        at16 = self.stage16(at8)
        at32 = self.stage32(at16)
        pooled = self.pool(at32)
        at32 = self.context(torch.cat([at32, pooled, self.pool(pooled)], 1))

        at16 = self.down_to16(torch.cat([self.up(at32), at16], 1))
        at8 = self.down_to8(torch.cat([self.up(at16), at8], 1))
        at16 = self.up_to16(torch.cat([self.halve8(at8), at16], 1))
        at32 = self.up_to32(torch.cat([self.halve16(at16), at32], 1))
        return [head(level) for head, level in zip(self.heads, (at8, at16, at32), strict=True)], []

    def decode(self, grids: list[Tensor]) -> Prediction:
        boxes, points = [], []
        for grid, stride, anchors in zip(grids, STRIDES, self.anchors, strict=False):
            rows, cells = as_rows([grid], 5 + self.classes).float(), cell_corners(grid).repeat_interleave(3, 0)
            middle = (cells + rows[..., :2].sigmoid()) * stride
            half = rows[..., 2:4].clamp(max=4).exp() * anchors.repeat(len(cells) // 3, 1) / 2
            boxes.append(torch.cat([middle - half, middle + half], -1))
            points.append((cells + 0.5) * stride)
        chances = as_rows(grids, 5 + self.classes)[..., 4:].float().sigmoid()
        return Prediction(torch.cat(boxes, 1), (chances[..., :1] * chances[..., 1:]).logit(1e-7), torch.cat(points))
