"""The starter's network: MobileNetV4-Conv-S, a two-way feature pyramid and four anchor-free heads in NanoDet's form."""

from pathlib import Path

import torch
from torch import Tensor, nn

from training.layers import Prediction, Residual, Unit, as_rows

SIZE = 384
STRIDES = (8, 16, 32, 64)
BINS = 8
"""A cell gives its distance to each edge of a box as a distribution over 0 to 7 strides."""
BOX_FIELDS = 4 * BINS
STEM_CHANNELS = 16
"""Half of MobileNetV4's, since the stem's output is the largest tensor and sets the memory that a frame needs."""
_HEAD_CHANNELS = 96


def _bottleneck(inputs: int, expanded: int, outputs: int, before: int, middle: int, stride: int = 1) -> nn.Module:
    """An inverted bottleneck. `before` and `middle` are the kernels of its depthwise layers, or 0 for none."""
    units = [Unit(inputs, inputs, before, depthwise=True, slope=1)] if before else []
    units.append(Unit(inputs, expanded))
    if middle:
        units.append(Unit(expanded, expanded, middle, stride, depthwise=True))
    units.append(Unit(expanded, outputs, slope=1))
    return Residual(*units) if stride == 1 else nn.Sequential(*units)


def _merge(inputs: int, outputs: int, *kernels: int) -> nn.Sequential:
    blocks = (_bottleneck(outputs, 2 * outputs, outputs, 0, kernel) for kernel in kernels)
    return nn.Sequential(Unit(inputs, outputs), *blocks)


def _head(channels: int, kernel: int, classes: int) -> nn.Sequential:
    last = nn.Conv2d(_HEAD_CHANNELS, classes + BOX_FIELDS, 1)
    nn.init.normal_(last.weight, std=0.005)
    # At first almost no cell holds an object.
    last.bias = nn.Parameter(torch.tensor([-4.6] * classes + [0.0] * BOX_FIELDS))
    return nn.Sequential(Unit(channels, channels, kernel, depthwise=True), Unit(channels, _HEAD_CHANNELS), last)


class Network(nn.Module):
    """Takes RGB from 0 to 1."""

    feature_channels = (64, 96, 128)

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        stage8 = [
            Unit(3, STEM_CHANNELS, 3, 2),
            Unit(STEM_CHANNELS, 32, 3, 2),
            Unit(32, 32),
            Unit(32, 96, 3, 2),
            Unit(96, 64),
        ]
        stage16 = [
            _bottleneck(64, 192, 96, 5, 5, stride=2),
            *(_bottleneck(96, 192, 96, 0, 3) for _ in range(4)),
            _bottleneck(96, 384, 96, 3, 0),
        ]
        stage32 = [
            _bottleneck(96, 576, 128, 3, 3, stride=2),
            _bottleneck(128, 512, 128, 5, 5),
            *(_bottleneck(128, wide, 128, 0, kernel) for wide, kernel in ((512, 5), (384, 5), (512, 3), (512, 3))),
        ]
        self.backbone = nn.ModuleList(nn.Sequential(*stage) for stage in (stage8, stage16, stage32))
        self.reduce = Unit(128, 64)
        self.pool = nn.MaxPool2d(5, 1, 2)
        self.context = Unit(4 * 64, 96)
        self.up = nn.Upsample(scale_factor=2)
        self.down_to16 = _merge(96 + 96, 80, 5)
        self.down_to8 = _merge(80 + 64, 64, 3, 3)
        self.halve8 = Unit(64, 64, 3, 2, depthwise=True)
        self.halve16 = Unit(96, 96, 3, 2, depthwise=True)
        self.up_to16 = _merge(64 + 80, 96, 5)
        self.up_to32 = _merge(96 + 96, 128, 5)
        self.up_to64 = nn.Sequential(Unit(128, 128, 5, 2, depthwise=True), Unit(128, 128))
        self.heads = nn.ModuleList(_head(*shape, classes) for shape in ((64, 3), (96, 5), (128, 5), (128, 3)))

    def forward(self, image: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Returns the heads' grids and the pyramid's features, both finest first."""
        at8 = self.backbone[0](image)
        at16 = self.backbone[1](at8)
        pooled = [self.reduce(self.backbone[2](at16))]
        for _ in range(3):
            pooled.append(self.pool(pooled[-1]))
        at32 = self.context(torch.cat(pooled, 1))

        at16 = self.down_to16(torch.cat([self.up(at32), at16], 1))
        at8 = self.down_to8(torch.cat([self.up(at16), at8], 1))
        at16 = self.up_to16(torch.cat([self.halve8(at8), at16], 1))
        at32 = self.up_to32(torch.cat([self.halve16(at16), at32], 1))
        levels = [at8, at16, at32, self.up_to64(at32)]
        return [head(level) for head, level in zip(self.heads, levels, strict=True)], levels[:3]

    def decode(self, grids: list[Tensor]) -> Prediction:
        return decode_bins(grids)

    def keep_classes(self, count: int) -> None:
        """Removes all but the first classes from the heads."""
        kept = [*range(count), *range(self.classes, self.classes + BOX_FIELDS)]
        for *_, last in self.heads:
            last.weight, last.bias = nn.Parameter(last.weight[kept]), nn.Parameter(last.bias[kept])
        self.classes = count


def cell_corners(grid: Tensor) -> Tensor:
    """Returns each cell's column and row, in reading order."""
    rows, columns = (torch.arange(side, device=grid.device).float() for side in grid.shape[2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).flatten(0, 1)


def decode_bins(grids: list[Tensor]) -> Prediction:
    levels = [(cell_corners(grid), stride) for grid, stride in zip(grids, STRIDES, strict=True)]
    points = torch.cat([cells * stride for cells, stride in levels])
    strides = torch.cat([torch.full_like(cells[:, :1], stride) for cells, stride in levels])
    rows = as_rows(grids, grids[0].shape[1]).float()
    shares = rows[..., -BOX_FIELDS:].unflatten(-1, (4, BINS)).softmax(-1)
    before, after = ((shares * torch.arange(BINS, device=rows.device)).sum(-1) * strides).chunk(2, -1)
    return Prediction(torch.cat([points - before, points + after], -1), rows[..., :-BOX_FIELDS], points)


def load_backbone(network: Network, path: Path) -> None:
    """Loads timm's `mobilenetv4_conv_small`. The first batch norm makes up for its other scaling of the input."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        stored = load_file(path)
        # Of the stem's channels, those stay that the next layer leans on most.
        following = stored["blocks.0.0.conv.weight"]
        kept = (stored["bn1.weight"].abs() * following.square().sum((0, 2, 3)).sqrt()).topk(STEM_CHANNELS).indices
        stored |= {
            key: stored[key][kept] for key in stored if key.startswith(("conv_stem", "bn1")) and stored[key].ndim
        }
        stored["blocks.0.0.conv.weight"] = following[:, kept]
        names = [("conv_stem", "bn1")]
        names += [(f"blocks.{block}.conv", f"blocks.{block}.bn1") for block in ("0.0", "0.1", "1.0", "1.1")]
        parts = [
            f"blocks.{stage}.{block}.{part}"
            for stage in (2, 3)
            for block in range(6)
            for part in ("dw_start", "pw_exp", "dw_mid", "pw_proj")
        ]
        names += [(f"{part}.conv", f"{part}.bn") for part in parts if f"{part}.conv.weight" in stored]
        units = [module for module in network.backbone.modules() if isinstance(module, Unit)]
        for unit, prefixes in zip(units, names, strict=True):
            for layer, prefix in zip((unit.conv, unit.norm), prefixes, strict=True):
                layer.load_state_dict({key: stored[f"{prefix}.{key}"] for key in layer.state_dict()})
    except (OSError, SafetensorError, KeyError, ValueError, RuntimeError) as cause:
        raise SystemExit(f"{path} is not the model.safetensors of timm's mobilenetv4_conv_small: {cause}") from None
