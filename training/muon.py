"""Muon (Jordan et al., 2024): momentum that is made orthogonal, which trains dense layers faster than AdamW.

`torch.optim.Muon` takes only matrices, and one at a time. Here all the convolutions are padded into one batch.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS, _NEWTON_SCHULZ = 5, (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]]) -> None:
        """Each group has an `lr` and a `weight_decay`, which mean what they do for AdamW."""
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            weights = group["params"]
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
            gradients = [weight.grad for weight in weights]
            momenta = [self.state[weight]["momentum"] for weight in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            directions = _orthogonal([ahead.flatten(1) for ahead in torch._foreach_lerp(gradients, momenta, _MOMENTUM)])
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            for weight, direction in zip(weights, directions, strict=True):
                # This factor gives a step the size that AdamW's has.
                weight.addcmul_(direction.reshape(weight.shape), group["lr"], value=-0.2 * max(direction.shape) ** 0.5)


def _orthogonal(matrices: list[Tensor]) -> list[Tensor]:
    is_tall = [matrix.shape[0] > matrix.shape[1] for matrix in matrices]
    wide = [matrix.T if tall else matrix for matrix, tall in zip(matrices, is_tall, strict=True)]
    rows, columns = (max(matrix.shape[axis] for matrix in wide) for axis in (0, 1))
    x = torch.stack([functional.pad(one, (0, columns - one.shape[1], 0, rows - one.shape[0])) for one in wide])
    x = functional.normalize(x, dim=(1, 2))
    first, third, fifth = _NEWTON_SCHULZ
    for _ in range(_NEWTON_SCHULZ_STEPS):
        square = x @ x.mT
        x = first * x + (third * square + fifth * square @ square) @ x
    cut = [result[: matrix.shape[0], : matrix.shape[1]] for result, matrix in zip(x, wide, strict=True)]
    return [matrix.T if tall else matrix for matrix, tall in zip(cut, is_tall, strict=True)]
