"""The training loss.

Each object is matched with the nearby predictions that already fit it best. Objectness learns their IoU, so scores rank
boxes by quality. An auxiliary map of every category, labelled or not, gives the features more to learn from than the
labels alone; it is not exported.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from training.augment import Batch
from training.network import ANCHORS, BOX_FIELDS, MIDDLE_CHANNELS, SIZE, STRIDES, Network, Unit

TERMS = ("box", "objectness", "class", "map")
_BOX_WEIGHT, _CLASS_WEIGHT = 4.0, 1.5
_MAX_OBJECTS = 64
_MAX_MATCHES = 8
_ANCHOR_RATIO = 4.0
_MAP_STRIDE = 16


class Objective(nn.Module):
    def __init__(self, classes: int, label_of_category: list[int]) -> None:
        super().__init__()
        self.classes = classes
        self.network = Network(classes)
        self.category_map = nn.Sequential(Unit(MIDDLE_CHANNELS, 192), nn.Conv2d(192, len(label_of_category), 1))
        nn.init.constant_(self.category_map[1].bias, -5)
        # The extra entry is for the category -1.
        self.register_buffer("label_of_category", torch.tensor([*label_of_category, -1]), persistent=False)

        # An object's candidates are all anchors in the 2x2 cells around its centre, at every stride.
        slots, first_index = [], 0
        for stride, anchors in zip(STRIDES, ANCHORS, strict=True):
            for number, anchor in enumerate(anchors):
                slots += [(stride, first_index + number, right, down, *anchor) for right in (0, 1) for down in (0, 1)]
            first_index += len(anchors) * (SIZE // stride) ** 2
        self.register_buffer("slots", torch.tensor(slots, dtype=torch.float32), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        """Returns one value for each of `TERMS`."""
        with torch.autocast(batch.images.device.type, torch.bfloat16, enabled=batch.images.is_cuda):
            grids, middle = self.network(batch.images)
            category_map = self.category_map(middle)
        fields = BOX_FIELDS + self.classes
        rows = torch.cat([grid.permute(0, 2, 3, 1).reshape(len(grid), -1, fields) for grid in grids], 1).float()
        return torch.stack([*self._detection_terms(rows, batch), _map_term(category_map.float(), batch)])

    def _detection_terms(self, rows: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        boxes, labels = self._largest_objects(batch)
        stride, first_index, shift, anchor = self.slots.split([1, 1, 2, 2], -1)
        centre, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]).clamp(min=1)
        cell = torch.minimum(((centre / stride - 0.5).floor() + shift).clamp(min=0), SIZE / stride - 1)
        index = (first_index + len(ANCHORS[0]) * (cell[..., 1:] * (SIZE / stride) + cell[..., :1])).round().long()
        index = index.flatten(1)
        raw = rows.gather(1, index[..., None].expand(-1, -1, rows.shape[-1])).unflatten(1, cell.shape[1:3])

        middle, half = (cell + raw[..., :2].sigmoid()) * stride, raw[..., 2:4].clamp(max=4).exp() * anchor / 2
        overlap, generalised = _overlaps(torch.cat([middle - half, middle + half], -1), boxes)
        is_class = (labels[..., None] == torch.arange(self.classes, device=rows.device)).float()

        with torch.no_grad():
            size_error = (sides / anchor).log().abs().amax(-1)
            eligible = (labels >= 0) & (
                size_error <= size_error.amin(-1, keepdim=True).clamp(min=math.log(_ANCHOR_RATIO))
            )
            score = raw[..., 4].sigmoid() * (raw[..., BOX_FIELDS:].sigmoid() * is_class).sum(-1)
            matched = _top_matches(overlap, score, eligible)
            # A prediction that two objects want goes to the one that it overlaps more.
            claim = ((overlap + 1e-3) * matched).flatten(1)
            objectness = torch.zeros_like(rows[..., 4]).scatter_reduce(1, index, claim, "amax")
            matched = matched & (claim + 1e-5 >= objectness.gather(1, index)).view_as(matched)
            weight = matched / matched.sum().clamp(min=1)

        class_logits = raw[..., BOX_FIELDS:]
        class_error = binary_cross_entropy_with_logits(class_logits, is_class.expand_as(class_logits), reduction="none")
        objectness_error = binary_cross_entropy_with_logits(rows[..., 4], objectness.clamp(max=1), reduction="sum")
        return (
            _BOX_WEIGHT * (weight * (1 - generalised)).sum(),
            objectness_error / matched.sum().clamp(min=1),
            _CLASS_WEIGHT * (weight * class_error.sum(-1)).sum(),
        )

    def _largest_objects(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns boxes (image, object, 1, 4) and labels (image, object, 1), with -1 where there is no object."""
        labels = self.label_of_category[batch.categories]
        chosen = torch.where(labels >= 0, _area(batch.boxes[..., :2], batch.boxes[..., 2:]), -1).topk(_MAX_OBJECTS)[1]
        return batch.boxes.gather(1, chosen[..., None].expand(-1, -1, 4))[:, :, None], labels.gather(1, chosen)[
            ..., None
        ]


def _top_matches(overlap: Tensor, score: Tensor, eligible: Tensor) -> Tensor:
    """An object gets more matches the better its candidates cover it, and always at least one."""
    quality = torch.where(eligible, 3 * (overlap + 0.01).log() + 0.3 * (score + 1e-4).log(), -math.inf)
    rank = (quality[..., None, :] > quality[..., None]).sum(-1)
    return eligible & (rank < (0.6 * (overlap * eligible).sum(-1, keepdim=True)).clamp(1, _MAX_MATCHES))


def _area(first: Tensor, second: Tensor) -> Tensor:
    width, height = (second - first).clamp(min=0).unbind(-1)
    return width * height


def _overlaps(one: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the IoU, and the generalised IoU, which still has a gradient when the boxes are apart."""
    (first, second), (other_first, other_second) = one.chunk(2, -1), other.chunk(2, -1)
    shared = _area(torch.maximum(first, other_first), torch.minimum(second, other_second))
    union = _area(first, second) + _area(other_first, other_second) - shared + 1e-6
    hull = _area(torch.minimum(first, other_first), torch.maximum(second, other_second)) + 1e-6
    return shared / union, shared / union + union / hull - 1


def _map_term(logits: Tensor, batch: Batch) -> Tensor:
    """The target is a Gaussian over each box, in its category's channel."""
    along = (torch.arange(SIZE // _MAP_STRIDE, device=logits.device) + 0.5) * _MAP_STRIDE
    first, second = batch.boxes[..., None].chunk(2, -2)
    spread = 0.35 * (second - first).clamp(min=0.75 * _MAP_STRIDE)
    across, down = torch.exp(-(((along - (first + second) / 2) / spread) ** 2) / 2).unbind(-2)
    member = (batch.categories[..., None] == torch.arange(logits.shape[1], device=logits.device)).float()
    target = (member.mT @ (down[..., None] * across[..., None, :]).flatten(2)).clamp(max=1)
    return binary_cross_entropy_with_logits(logits.flatten(2), target) * logits.shape[1]
