"""Runs NanoDet-Plus in PyTorch, and puts its answers on the student's grid.

The teacher saw all of COCO, so its scores and features say far more about a picture than a few true boxes do.
"""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sightd.core.errors import SightdError
from sightd.graph import ops
from sightd.graph.files import load_graph, weights_beside
from sightd.graph.shapes import with_size
from sightd.models.cards.labels import COCO_LABELS
from training.layers import as_rows
from training.network import SIZE, STRIDES, decode_bins

FEATURE_CHANNELS = 96
# It sees each picture enlarged, and so finds smaller things than it would at the student's size.
_TEACHER_SIZE = 448
_GRIDS, _FEATURES = ("1441", "1466", "1491", "1516"), ("1367", "1391", "1415")
_BGR_MEAN, _BGR_DEVIATION = (103.53, 116.28, 123.675), (57.375, 57.12, 58.395)


class SoftTargets(NamedTuple):
    """What the teacher says at each of the student's cells. Shapes are (image, cell, ...)."""

    scores: Tensor
    boxes: Tensor
    features: Tensor
    """They are standardised, and cover the cells of the first three strides."""
    known: Tensor
    """This is 1 for each class that the teacher can score, and 0 for the others."""


class Teacher(nn.Module):
    def __init__(self, param: Path, classes: list[tuple[str, ...]]) -> None:
        """`classes` lists the names of the categories that each of the student's classes stands for."""
        super().__init__()
        try:
            graph = with_size(
                load_graph(param, weights_beside(param)).with_outputs(_GRIDS + _FEATURES),
                (_TEACHER_SIZE, _TEACHER_SIZE),
            )
        except SightdError as error:
            raise SystemExit(f"the teacher must be the .param of nanodet-plus-m-416: {error}") from None
        needed = set(graph.outputs)
        for node in reversed(graph.nodes):
            if node.output in needed:
                needed.update(node.inputs)
        self._input, self._nodes = graph.input, [node for node in graph.nodes if node.output in needed]
        self.layers = nn.ModuleList(_Layer(node.op) for node in self._nodes)
        members = [[name in names for names in classes] for name in COCO_LABELS]
        known = [set(names) <= set(COCO_LABELS) for names in classes]
        constants = {"members": members, "known": known, "mean": _BGR_MEAN, "deviation": _BGR_DEVIATION}
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))
        neighbours, nearness = _neighbours()
        self.register_buffer("neighbours", neighbours)
        self.register_buffer("nearness", nearness)

    def run(self, images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Returns the heads' grids and the pyramid's features, for RGB from 0 to 1."""
        pixels = functional.interpolate(images, _TEACHER_SIZE, mode="bilinear").permute(0, 2, 3, 1).flip(-1) * 255
        tensors = {self._input: ((pixels - self.mean) / self.deviation).to(self.layers[0].weight.dtype).contiguous()}
        for node, layer in zip(self._nodes, self.layers, strict=True):
            tensors[node.output] = layer(*(tensors[name] for name in node.inputs))
        grids, features = ([tensors[name].permute(0, 3, 1, 2) for name in names] for names in (_GRIDS, _FEATURES))
        return grids, features

    def forward(self, images: Tensor) -> SoftTargets:
        grids, features = self.run(images)
        boxes, logits, _ = decode_bins(grids)
        scores = logits.sigmoid()
        # Confident cells count for more, so that peaks survive and a box is not blended with its background's.
        confidence = scores.amax(-1)[:, self.neighbours] + 1e-4
        scores = self._blend(scores, self.nearness * confidence.sqrt())
        boxes = self._blend(boxes, self.nearness * confidence**2) * (SIZE / _TEACHER_SIZE)
        rows = as_rows([_standardised(level) for level in features], FEATURE_CHANNELS)
        rows = self._blend(rows, self.nearness[: sum((SIZE // stride) ** 2 for stride in STRIDES[:3])])
        # The 3-norm is near a class's best category. A sum would add up the noise of the others.
        return SoftTargets(((scores**3 @ self.members) ** (1 / 3)).clamp(max=1), boxes, rows, self.known)

    def _blend(self, rows: Tensor, weights: Tensor) -> Tensor:
        weights = weights / weights.sum(-1, keepdim=True)
        taps = self.neighbours[: weights.shape[-2]]
        return sum(rows[:, taps[:, tap]] * weights[..., tap, None] for tap in range(4)).to(rows.dtype)


def _standardised(features: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(features.float(), (0, 2, 3), keepdim=True)
    return ((features - mean) / (deviation + 0.05 * deviation.mean())).to(features.dtype)


def _neighbours() -> tuple[Tensor, Tensor]:
    """Returns the four teacher's cells around each of the student's, and their bilinear weights."""
    indices, weights, first = [], [], 0
    for stride in STRIDES:
        side = -(-_TEACHER_SIZE // stride)
        place = (torch.arange(SIZE // stride) * _TEACHER_SIZE / SIZE).clamp(max=side - 1.001)
        taps = [(place.long(), 1 - place.frac()), (place.long() + 1, place.frac())]
        indices.append(torch.stack([first + row[:, None] * side + column for row, _ in taps for column, _ in taps], -1))
        weights.append(torch.stack([down[:, None] * across for _, down in taps for _, across in taps], -1))
        first += side**2
    return torch.cat([level.flatten(0, 1) for level in indices]), torch.cat([level.flatten(0, 1) for level in weights])


class _Layer(nn.Module):
    """One of sightd's operators, on tensors of (image, row, column, channel), which is the GPU's fast layout."""

    def __init__(self, op: ops.Op) -> None:
        super().__init__()
        self.op = op
        if isinstance(op, ops.Conv):
            self.register_buffer("weight", torch.tensor(op.weights.read()))
            self.register_buffer("bias", torch.tensor(op.bias.read()))
        if isinstance(op, ops.Take | ops.Resample):
            self.register_buffer("indices", torch.tensor(op.indices))
        if isinstance(op, ops.Resample):
            self.register_buffer("weight", torch.tensor(op.weights))

    def forward(self, *inputs: Tensor) -> Tensor:
        op, x = self.op, inputs[0]
        if isinstance(op, ops.Conv):
            geometry = op.window.stride, op.window.padding.top, 1, op.groups
            x = functional.conv2d(x.permute(0, 3, 1, 2), self.weight, self.bias, *geometry).permute(0, 2, 3, 1)
            return functional.leaky_relu(x, op.activation.slope) if op.activation else x
        if isinstance(op, ops.MaxPool):
            geometry = op.window.kernel, op.window.stride, op.window.padding.top
            return functional.max_pool2d(x.permute(0, 3, 1, 2), *geometry).permute(0, 2, 3, 1)
        if isinstance(op, ops.Resample):
            shape = (-1,) + (1,) * (3 - op.axis)
            return sum(
                x.index_select(op.axis, self.indices[:, tap]) * self.weight[:, tap].view(shape) for tap in (0, 1)
            )
        if isinstance(op, ops.Take):
            return x.index_select(3, self.indices)
        if isinstance(op, ops.Slice):
            return x[..., op.start : op.stop]
        if isinstance(op, ops.Concat):
            return torch.cat(inputs, 3)
        return x + inputs[1] if isinstance(op, ops.Binary) else x
