"""Imitates what cameras do to a picture. Only the student sees the result, so it learns to see through it."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from training.chance import chance, factor, uniform

_INFRARED_SHARE, _DUSK_SHARE, _STREAK_SHARE, _SMEAR_SHARE, _COMPRESSED_SHARE = 0.14, 0.1, 0.1, 0.1, 0.2
_BLOCK = 8


def degrade(images: Tensor) -> Tensor:
    each = len(images), 1, 1, 1
    images = torch.where(chance(images, _DUSK_SHARE, *each), _dusk(images), images)
    images = torch.where(chance(images, _INFRARED_SHARE, *each), _infrared(images), images)
    images = _blur(images) + _streaks(images) * chance(images, _STREAK_SHARE, *each)
    images = images + torch.randn_like(images[:, :1]) * uniform(images, -0.04, 0.035, *each).clamp(min=0)
    return torch.where(chance(images, _COMPRESSED_SHARE, *each), _compress(images), images).clamp(0, 1)


def _coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    along = torch.linspace(-1, 1, images.shape[-1], device=images.device)
    return along, along[:, None]


def _dusk(images: Tensor) -> Tensor:
    each = len(images), 1, 1, 1
    faded = torch.lerp(images.mean(1, keepdim=True), images, uniform(images, 0.3, 1, *each)).clamp(min=1e-4)
    cast = factor(images, 0.8, 1.25, len(images), 3, 1, 1)
    return faded ** uniform(images, 1, 1.6, *each) * uniform(images, 0.25, 0.7, *each) * cast


def _infrared(images: Tensor) -> Tensor:
    """Leaves and dyed cloth reflect infrared, so coloured things turn pale. The lamp fades outwards."""
    each = len(images), 1, 1, 1
    mix = uniform(images, 0.1, 1, len(images), 3, 1, 1)
    colourfulness = images.amax(1, keepdim=True) - images.amin(1, keepdim=True)
    grey = (images * mix).sum(1, keepdim=True) / mix.sum(1, keepdim=True)
    grey = grey + colourfulness * uniform(images, 0, 0.8, *each)
    x, y = _coordinates(images)
    distance = (x - uniform(images, -0.4, 0.4, *each)) ** 2 + (y - uniform(images, -0.2, 0.8, *each)) ** 2
    return (grey * factor(images, 0.5, 1.5, *each) / (1 + distance * uniform(images, 0, 1, *each))).clamp(max=1)


def _blur(images: Tensor) -> Tensor:
    """Softens or sharpens, and sometimes smears sideways as movement does."""
    each = len(images), 1, 1, 1
    smeared = functional.avg_pool2d(images, (1, 5), 1, (0, 2), count_include_pad=False)
    images = torch.where(chance(images, _SMEAR_SHARE, *each), smeared, images)
    detail = images - functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    return images + detail * uniform(images, -1.2, 1.4, *each).clamp(min=-1)


def _streaks(images: Tensor) -> Tensor:
    """Rain, insects and webs that shine close to the lens."""
    shape = len(images), 4, 1, 1
    x, y = (along - uniform(images, -1, 1, *shape) for along in _coordinates(images))
    angle, width = uniform(images, 0, math.pi, *shape), factor(images, 0.006, 0.06, *shape)
    across = (x * angle.cos() + y * angle.sin()) / width
    along = (y * angle.cos() - x * angle.sin()) / (width * factor(images, 1, 10, *shape))
    return (uniform(images, 0.1, 0.8, *shape) / (1 + (across**2 + along**2) ** 3)).sum(1, keepdim=True)


def _compress(images: Tensor) -> Tensor:
    """Rounds each block's cosine transform, as JPEG and video codecs do, and colour more coarsely than brightness."""
    index = torch.arange(_BLOCK, device=images.device).float()
    basis = functional.normalize(torch.cos(index[:, None] * (index + 0.5) * math.pi / _BLOCK), dim=1)
    basis = torch.kron(basis, basis)
    grey = images.mean(1, keepdim=True)
    planes = torch.cat([grey, 0.5 * (images[:, ::2] - grey)], 1)
    blocks = planes.unflatten(3, (-1, _BLOCK)).unflatten(2, (-1, _BLOCK)).transpose(3, 4).flatten(4)
    step = factor(images, 0.03, 0.16, len(images), 1, 1, 1, 1) * (1 + 0.2 * (index + index[:, None]).flatten())
    blocks = ((blocks @ basis.T / step).round() * step) @ basis
    grey, red, blue = blocks.unflatten(4, (_BLOCK, _BLOCK)).transpose(3, 4).reshape(images.shape).unbind(1)
    return torch.stack([grey + 2 * red, grey - 2 * (red + blue), grey + 2 * blue], 1)
