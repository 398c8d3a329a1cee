"""Makes each batch on the device: mosaics of four pictures, with changes of colour, night and mixing.

Positions are fractions of the canvas. Nothing here waits for the device, so the host runs ahead of it.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from training.network import SIZE
from training.pictures import Pictures

_MOSAIC_ZOOM, _SINGLE_ZOOM = (0.4, 1.35), (0.7, 1.7)
# Each side is stretched by up to this factor, since a 16:9 camera is squeezed into a square unless `size: fit`.
_STRETCH = 1.28
_MAX_ROTATION = math.radians(9)
_NIGHT_SHARE = 0.15
_FILL = 0.5
_MIN_VISIBLE_SHARE, _MIN_SIDE = 0.18, 2.5 / SIZE
# A visible piece of this area keeps its box, however large the whole object is.
_KEEP_AREA = (56 / SIZE) ** 2


class Strength(NamedTuple):
    """The augmentation's strength.

    The values are tensors, so that changing them does not compile `make_batch` again.
    """

    mosaic_share: Tensor
    mix_share: Tensor


class Batch(NamedTuple):
    images: Tensor
    boxes: Tensor
    """The corners in pixels, shaped (image, box, 4)."""
    categories: Tensor


class Layout(NamedTuple):
    """A mosaic's layout. Tiles are in reading order. With the split at (1, 1), the first one fills the canvas."""

    picture: Tensor
    split: Tensor
    centre: Tensor
    extent: Tensor
    """A picture's width and height on the canvas. A negative width mirrors it."""
    rotation: Tensor


def make_batch(pictures: Pictures, count: int, strength: Strength) -> Batch:
    like = pictures.boxes
    layout, low, high = _draw_layout(pictures, count, strength.mosaic_share)
    boxes, categories = _place_boxes(pictures, layout, low, high)
    images = _degrade(_tint(*_paste(pictures.pixels, layout)))

    mixed = _uniform(like, 0, 1, count, 1) < strength.mix_share
    share = (mixed * _uniform(like, 0.35, 0.5, count, 1))[..., None, None]
    return Batch(
        torch.lerp(images, images.roll(1, 0), share).contiguous(memory_format=torch.channels_last),
        torch.cat([boxes, boxes.roll(1, 0)], 1) * SIZE,
        torch.cat([categories, torch.where(mixed, categories.roll(1, 0), -1)], 1),
    )


def _uniform(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape, device=like.device)


def _factor(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    return _uniform(like, math.log(low), math.log(high), *shape).exp()


def _draw_layout(pictures: Pictures, count: int, mosaic_share: Tensor) -> tuple[Layout, Tensor, Tensor]:
    """Draws a random layout, and returns it with each tile's top left and bottom right corner."""
    like = pictures.boxes
    picture = torch.searchsorted(pictures.cumulative_share, _uniform(like, 0, 1, count, 4)).clamp(max=len(like) - 1)
    is_mosaic = _uniform(like, 0, 1, count, 1, 1) < mosaic_share
    split = torch.where(is_mosaic, _uniform(like, 0.25, 0.75, count, 1, 2), 1)
    tile = torch.arange(4, device=like.device)
    is_after_split = torch.stack([tile % 2, tile // 2], 1).bool()
    low, high = torch.where(is_after_split, split, 0), torch.where(is_after_split, 1, split)

    zoom = torch.where(is_mosaic, _factor(like, *_MOSAIC_ZOOM, count, 4, 1), _factor(like, *_SINGLE_ZOOM, count, 4, 1))
    extent = zoom * _factor(like, 1 / _STRETCH, _STRETCH, count, 4, 2)
    # A large picture covers its tile and a small one stays inside it, give or take a little.
    slack = (extent - (high - low)).abs() + 0.05
    centre = (low + high) / 2 + slack * _uniform(like, -0.5, 0.5, count, 4, 2)
    mirror = torch.where(_uniform(like, 0, 1, count, 4) < 0.5, -1, 1)
    rotation = _uniform(like, -_MAX_ROTATION, _MAX_ROTATION, count, 4) * (_uniform(like, 0, 1, count, 4) < 0.5)
    extent = torch.stack([extent[..., 0] * mirror, extent[..., 1]], -1)
    return Layout(picture, split[:, 0], centre, extent, rotation), low, high


def _place_boxes(pictures: Pictures, layout: Layout, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    first, second = pictures.boxes[layout.picture].chunk(2, -1)
    extent, cos, sin = layout.extent[:, :, None], layout.rotation.cos()[..., None], layout.rotation.sin()[..., None]
    x, y = (((first + second) / 2 - 0.5) * extent).unbind(-1)
    middle = layout.centre[:, :, None] + torch.stack([cos * x - sin * y, sin * x + cos * y], -1)
    # The box is not widened for the rotation, because objects do not fill their corners.
    sides = (second - first) * extent.abs()

    first, second = (
        torch.maximum(middle - sides / 2, low[:, :, None]),
        torch.minimum(middle + sides / 2, high[:, :, None]),
    )
    width, height = (second - first).unbind(-1)
    enough = (_MIN_VISIBLE_SHARE * sides[..., 0] * sides[..., 1]).clamp(max=_KEEP_AREA)
    visible = (torch.minimum(width, height) > _MIN_SIDE) & (width * height > enough)
    categories = torch.where(visible, pictures.categories[layout.picture], -1)
    return torch.cat([first, second], -1).flatten(1, 2), categories.flatten(1)


def _by_tile(values: Tensor, tile: Tensor) -> Tensor:
    """Spreads (image, 4) values over the (image, row, column) pixels of their tiles."""
    first, second, third, fourth = values[..., None, None].unbind(1)
    return torch.where(tile < 2, torch.where(tile == 0, first, second), torch.where(tile == 2, third, fourth))


def _paste(pixels: Tensor, layout: Layout) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the mosaics, each pixel's tile, and whether a picture covers the pixel."""
    along = (torch.arange(SIZE, device=pixels.device) + 0.5) / SIZE
    x, y = along[None, None, :], along[None, :, None]
    tile = (x >= layout.split[:, 0, None, None]).int() + 2 * (y >= layout.split[:, 1, None, None]).int()

    x, y = x - _by_tile(layout.centre[..., 0], tile), y - _by_tile(layout.centre[..., 1], tile)
    cos, sin = _by_tile(layout.rotation.cos(), tile), _by_tile(layout.rotation.sin(), tile)
    u = (cos * x + sin * y) / _by_tile(layout.extent[..., 0], tile)
    v = (cos * y - sin * x) / _by_tile(layout.extent[..., 1], tile)
    covered = torch.maximum(u.abs(), v.abs()) <= 0.5

    # The four pictures are stacked into one tall one, so that a single sampling serves them all.
    tall = pixels[layout.picture].transpose(1, 2).flatten(2, 3).float()
    edge = 0.5 - 0.5 / pixels.shape[-1]
    grid = torch.stack([2 * u.clamp(-edge, edge), (v.clamp(-edge, edge) + 0.5 + tile) / 2 - 1], -1)
    return functional.grid_sample(tall, grid, align_corners=False) / 255, tile, covered


def _tint(images: Tensor, tile: Tensor, covered: Tensor) -> Tensor:
    """Each tile gets its own saturation, gamma, exposure and white balance."""
    count = len(images)

    def each(values: Tensor) -> Tensor:
        return _by_tile(values, tile)[:, None]

    grey = (0.3 * images[:, 0] + 0.59 * images[:, 1] + 0.11 * images[:, 2])[:, None]
    images = torch.lerp(grey, images, each(_uniform(images, 0.2, 1.7, count, 4))).clamp(1e-4, 1)
    images = images ** each(_factor(images, 0.62, 1.6, count, 4)) * each(_factor(images, 0.62, 1.35, count, 4))
    balance = torch.cat([each(_factor(images, 0.87, 1.15, count, 4)) for _ in range(3)], 1)
    images = images * balance + each(_uniform(images, -0.1, 0.1, count, 4))
    return torch.where(covered[:, None], images.clamp(0, 1), _FILL)


def _degrade(images: Tensor) -> Tensor:
    """Imitates a camera: night mode with a lamp that fades outwards, softness or sharpening, and noise."""
    each = len(images), 1, 1, 1
    # Infrared brightens other things than daylight does, so the channels are mixed at random.
    mix = _uniform(images, 0.1, 1, len(images), 3, 1, 1)
    along = torch.linspace(-1, 1, SIZE, device=images.device) ** 2
    lamp = _factor(images, 0.45, 1.2, *each) * (1 - _uniform(images, 0, 0.3, *each) * (along + along[:, None]))
    night = (images * mix).sum(1, keepdim=True) / mix.sum(1, keepdim=True) * lamp
    images = torch.where(_uniform(images, 0, 1, *each) < _NIGHT_SHARE, night, images)

    detail = images - functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    noise = torch.randn_like(images[:, :1]) * _uniform(images, -0.03, 0.04, *each).clamp(min=0)
    return (images + detail * _uniform(images, -0.8, 1.4, *each) + noise).clamp(0, 1)
