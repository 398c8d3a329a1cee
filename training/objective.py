"""The training loss.

Each true box is matched with the cells inside it that already fit it best, and their scores learn their IoU, so that
scores rank boxes by quality. Where there is a teacher, every cell also learns its scores, boxes and features.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from training.augment import Batch
from training.data import Dataset
from training.layers import Prediction, as_rows
from training.network import SIZE, Network
from training.network_v1 import NetworkV1
from training.teacher import FEATURE_CHANNELS, SoftTargets

TERMS = ("scores", "boxes", "teacher's scores", "teacher's boxes", "teacher's features")
_SCORE_WEIGHT, _BOX_WEIGHT, _SOFT_BOX_WEIGHT, _FEATURE_WEIGHT = 2.0, 1.3, 3.5, 2.0
# The true boxes are few and soon learned by heart, so they count for less where the teacher can be trusted.
_TRUTH_BESIDE_TEACHER = 0.4
_OTHER_CLASS_WEIGHT = 0.3
_MIN_SOFT_BOX_SCORE = 0.08
_MAX_OBJECTS, _MAX_MATCHES = 64, 10
# A box that is smaller than a cell may hold no cell's point.
_REACH = 3


class Objective(nn.Module):
    def __init__(self, network: Network | NetworkV1, dataset: Dataset) -> None:
        super().__init__()
        self.network = network
        self.adapters = nn.ModuleList(nn.Conv2d(width, FEATURE_CHANNELS, 1) for width in network.feature_channels)
        classes = dataset.classes[: network.classes]
        class_of_name = {name: index for index, names in enumerate(classes) for name in names}
        # The extra entry is for the category -1.
        class_of_category = [*(class_of_name.get(name, -1) for name in dataset.categories), -1]
        weights = [1 if index < len(dataset.labels) else _OTHER_CLASS_WEIGHT for index in range(len(classes))]
        self.register_buffer("class_of_category", torch.tensor(class_of_category), persistent=False)
        self.register_buffer("class_weights", torch.tensor(weights, dtype=torch.float32), persistent=False)

    def forward(self, batch: Batch, soft: SoftTargets | None) -> Tensor:
        """Returns one value for each of `TERMS`, or for the first two if there is no teacher."""
        with torch.autocast(batch.images.device.type, torch.bfloat16, batch.images.is_cuda, cache_enabled=False):
            grids, features = self.network(batch.images)
            adapted = [adapter(level) for adapter, level in zip(self.adapters, features, strict=True)]
        found = self.network.decode(grids)
        with torch.no_grad():
            quality, boxes, classes = _assign(found, *self._largest_objects(batch))
        matches = (quality > 0).sum().clamp(min=1)
        column, row = found.points.long().clamp(max=SIZE - 1).unbind(-1)
        taught = batch.ordinary[:, row, column].float() * (soft is not None)

        emphasis = 1 - (1 - _TRUTH_BESIDE_TEACHER) * taught
        scores = quality[..., None] * (classes[..., None] == torch.arange(self.network.classes, device=classes.device))
        box_weights = (quality > 0) * (quality + 0.1) * self.class_weights[classes]
        terms = [
            _SCORE_WEIGHT * (emphasis * _score_error(found.logits, scores, self.class_weights, 2)).sum() / matches,
            _BOX_WEIGHT * _mean(1 - _overlaps(found.boxes, boxes)[1], box_weights),
        ]
        if soft is not None:
            class_weights = self.class_weights * soft.known
            best = (soft.scores * class_weights).amax(-1) * taught
            feature_error = ((as_rows(adapted, FEATURE_CHANNELS).float() - soft.features) ** 2).mean(-1)
            # Each stride counts equally, though the finest has most of the cells.
            sizes = [level.shape[2] * level.shape[3] for level in adapted]
            levels = zip(feature_error.split(sizes, 1), taught[:, : sum(sizes)].split(sizes, 1), strict=True)
            terms += [
                (taught * _score_error(found.logits, soft.scores, class_weights, 1)).sum() / matches,
                _SOFT_BOX_WEIGHT
                * _mean(1 - _overlaps(found.boxes, soft.boxes)[1], best**2 * (best > _MIN_SOFT_BOX_SCORE)),
                _FEATURE_WEIGHT * sum(_mean(*level) for level in levels) / len(sizes),
            ]
        return torch.stack(terms)

    def _largest_objects(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns boxes (image, object, 4) and classes (image, object), with -1 where there is none."""
        classes = self.class_of_category[batch.categories]
        importance = _area(*batch.boxes.chunk(2, -1)) * self.class_weights[classes] ** 4
        chosen = torch.where(classes >= 0, importance, -1).topk(_MAX_OBJECTS)[1]
        return batch.boxes.take_along_dim(chosen[..., None], 1), classes.gather(1, chosen)


def _assign(found: Prediction, boxes: Tensor, classes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns each cell's IoU with its object, or 0 if it has none, and that object's box and class."""
    first, second = boxes[:, :, None].chunk(2, -1)
    eligible = (torch.minimum(found.points - first, second - found.points).amin(-1) > -_REACH) & (classes >= 0)[
        ..., None
    ]
    overlap = (_overlaps(found.boxes[:, None], boxes[:, :, None])[0] + 1e-3) * eligible
    score = found.logits.mT.take_along_dim(classes.clamp(min=0)[..., None], 1).sigmoid()
    fit = overlap**3 * (score + 1e-4).sqrt()
    # An object gets more matches the better its candidates cover it, and always at least one.
    best_fits, best_cells = fit.topk(_MAX_MATCHES)
    count = overlap.gather(2, best_cells).sum(-1, keepdim=True).clamp(1, _MAX_MATCHES).long()
    # A cell that two objects want goes to the one that it overlaps more.
    quality, owner = (overlap * (fit >= best_fits.gather(2, count - 1))).max(1)
    return quality.clamp(max=1), boxes.take_along_dim(owner[..., None], 1), classes.gather(1, owner)


def _score_error(logits: Tensor, target: Tensor, class_weights: Tensor, focus: int) -> Tensor:
    """The quality focal loss: the many cells that are almost right count for little."""
    error = binary_cross_entropy_with_logits(logits, target, reduction="none")
    return (error * (logits.sigmoid() - target).abs() ** focus * class_weights).sum(-1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1e-3)


def _area(first: Tensor, second: Tensor) -> Tensor:
    width, height = (second - first).clamp(min=0).unbind(-1)
    return width * height


def _overlaps(one: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the IoU, and the generalised IoU, which still has a gradient when the boxes are apart."""
    (first, second), (other_first, other_second) = one.chunk(2, -1), other.chunk(2, -1)
    shared = _area(torch.maximum(first, other_first), torch.minimum(second, other_second))
    union = _area(first, second) + _area(other_first, other_second) - shared + 1e-3
    hull = _area(torch.minimum(first, other_first), torch.maximum(second, other_second)) + 1e-3
    return shared / union, shared / union + union / hull - 1
