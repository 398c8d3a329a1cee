"""The starter's network: inverted residuals, a two-way feature pyramid and three YOLOv3 heads.

It uses only what sightd's kernels fuse: convolutions with a leaky activation or a residual add.
"""

import math

import torch
from torch import Tensor, nn

SIZE = 320
STRIDES = (8, 16, 32)
ANCHORS = (((8, 12), (13, 33), (30, 21)), ((29, 70), (68, 46), (62, 128)), ((152, 104), (122, 224), (256, 244)))
"""The anchors' widths and heights in pixels, for each stride."""
BOX_FIELDS = 5
MIDDLE_CHANNELS = 80
SLOPE = 0.1


class Unit(nn.Module):
    """Convolution, batch norm and activation, which export as one layer."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        depthwise: bool = False,
        linear: bool = False,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            inputs, outputs, kernel, stride, kernel // 2, groups=inputs if depthwise else 1, bias=False
        )
        self.norm = nn.BatchNorm2d(outputs, momentum=0.03)
        self.linear = linear

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        return x if self.linear else nn.functional.leaky_relu(x, SLOPE)


class Residual(nn.Module):
    """A residual block. In training, a share `drop` of the pictures skips the branch, against overfitting."""

    def __init__(self, *branch: Unit, drop: float = 0) -> None:
        super().__init__()
        self.branch = nn.Sequential(*branch)
        self.drop = drop
        # A deep stack starts close to the identity.
        nn.init.constant_(branch[-1].norm.weight, 0.15)

    def forward(self, x: Tensor) -> Tensor:
        change = self.branch(x)
        if self.training and self.drop:
            kept = torch.rand_like(x[:, :1, :1, :1], dtype=torch.float32) >= self.drop
            change = change * (kept / (1 - self.drop)).to(change.dtype)
        return x + change


def inverted(channels: int, expanded: int, kernel: int, count: int = 1, drop: float = 0) -> list[Residual]:
    return [
        Residual(
            Unit(channels, expanded),
            Unit(expanded, expanded, kernel, depthwise=True),
            Unit(expanded, channels, linear=True),
            drop=drop,
        )
        for _ in range(count)
    ]


class Network(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        # Use dense layers while the channels are few, since depthwise ones would only wait for memory there.
        self.stage8 = nn.Sequential(
            Unit(3, 16, 3, 2),
            Unit(16, 32, 3, 2),
            Residual(Unit(32, 16), Unit(16, 32, 3)),
            Unit(32, 48, 3, 2),
            *inverted(48, 144, 3, count=4, drop=0.08),
        )
        self.stage16 = nn.Sequential(Unit(48, 80, 3, 2), *inverted(80, 240, 5, count=5, drop=0.15))
        self.stage32 = nn.Sequential(
            Unit(80, 256),
            Unit(256, 256, 3, 2, depthwise=True),
            Unit(256, 128, linear=True),
            *inverted(128, 336, 5, count=3, drop=0.15),
            Unit(128, 64),
        )
        self.pool = nn.MaxPool2d(5, 1, 2)
        self.context = Unit(3 * 64, 96)
        self.up = nn.Upsample(scale_factor=2)
        self.down_to16 = nn.Sequential(Unit(96 + 80, MIDDLE_CHANNELS), *inverted(MIDDLE_CHANNELS, 176, 5))
        self.down_to8 = nn.Sequential(Unit(MIDDLE_CHANNELS + 48, 64), *inverted(64, 160, 3, count=2))
        self.halve8 = Unit(64, 64, 3, 2, depthwise=True)
        self.up_to16 = nn.Sequential(Unit(64 + MIDDLE_CHANNELS, 96), *inverted(96, 224, 5))
        self.halve16 = Unit(96, 96, 3, 2, depthwise=True)
        self.up_to32 = nn.Sequential(Unit(96 + 96, 128), *inverted(128, 256, 5))
        self.heads = nn.ModuleList(_head(channels, classes) for channels in (64, 96, 128))

    def forward(self, image: Tensor) -> tuple[list[Tensor], Tensor]:
        """Returns the heads' grids, finest first, and the features at stride 16 for the auxiliary task."""
        at8 = self.stage8(image)
        at16 = self.stage16(at8)
        at32 = self.stage32(at16)
        pooled = self.pool(at32)
        at32 = self.context(torch.cat([at32, pooled, self.pool(pooled)], 1))

        middle = self.down_to16(torch.cat([self.up(at32), at16], 1))
        at8 = self.down_to8(torch.cat([self.up(middle), at8], 1))
        at16 = self.up_to16(torch.cat([self.halve8(at8), middle], 1))
        at32 = self.up_to32(torch.cat([self.halve16(at16), at32], 1))
        return [head(features) for head, features in zip(self.heads, (at8, at16, at32), strict=True)], middle


def _head(channels: int, classes: int) -> nn.Conv2d:
    head = nn.Conv2d(channels, len(ANCHORS[0]) * (BOX_FIELDS + classes), 1)
    nn.init.normal_(head.weight, std=0.005)
    # At first every box is its anchor, almost none holds an object, and the classes are equally likely.
    prior = torch.tensor([0, 0, 0, 0, -6] + [-math.log(max(classes - 1, 1))] * classes)
    head.bias = nn.Parameter(prior.repeat(len(ANCHORS[0])))
    return head
