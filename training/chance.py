"""Random tensors, made on the device of `like`."""

import math

import torch
from torch import Tensor


def uniform(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape, device=like.device)


def factor(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """Its logarithm is uniform, so halving is as likely as doubling."""
    return uniform(like, math.log(low), math.log(high), *shape).exp()


def chance(like: Tensor, share: float | Tensor, *shape: int) -> Tensor:
    return uniform(like, 0, 1, *shape) < share
