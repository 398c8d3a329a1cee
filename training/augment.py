"""Makes each batch on the device: mosaics of four pictures, which are zoomed, cut, turned, tinted and mixed.

Positions are fractions of the canvas. Nothing here waits for the device, so the host runs ahead of it.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from training.chance import chance, factor, uniform
from training.degrade import degrade
from training.network import SIZE
from training.pictures import Pictures

_MOSAIC_ZOOM, _SINGLE_ZOOM = (0.36, 1.4), (0.7, 2.1)
# Each side is stretched by up to this factor, since a 16:9 camera is squeezed into a square unless `size: fit`.
_STRETCH = 1.3
_MAX_TILT = math.radians(10)
_KEYSTONE_SHARE, _KEYSTONE = 0.3, (-0.25, 0.6)
_MIN_VISIBLE_SHARE, _MIN_SIDE = 0.15, 2.5 / SIZE
# A visible piece of this area keeps its box, however large the whole object is.
_KEEP_AREA = (60 / SIZE) ** 2


class Strength(NamedTuple):
    """The augmentation's strength. The values are tensors, so that they can change in a recorded step."""

    mosaic_share: Tensor
    mix_share: Tensor


class Batch(NamedTuple):
    images: Tensor
    """What the student sees."""
    clean: Tensor
    """The same before a camera's faults, for the teacher."""
    ordinary: Tensor
    """Whether each pixel is of an upright photograph, shaped (image, row, column). Only there is the teacher right."""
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
    keystone: Tensor
    """The perspective. Above 0 a picture's top is nearer, as it is to a camera that looks down."""
    ordinary: Tensor


def make_batch(pictures: Pictures, count: int, strength: Strength) -> Batch:
    like = pictures.boxes
    layout, low, high = _draw_layout(pictures, count, strength.mosaic_share)
    boxes, categories = _place_boxes(pictures, layout, low, high)
    mixed = chance(like, strength.mix_share, count, 1)
    paint = torch.compile(_paint, dynamic=False) if like.is_cuda else _paint
    return Batch(
        *paint(pictures.pixels, layout, (mixed * uniform(like, 0.3, 0.5, count, 1))[..., None]),
        torch.cat([boxes, boxes.roll(1, 0)], 1) * SIZE,
        torch.cat([categories, torch.where(mixed, categories.roll(1, 0), -1)], 1),
    )


def _paint(pixels: Tensor, layout: Layout, mixed_share: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    images, tile, covered = _paste(pixels, layout)
    images, ordinary = _tint(images, tile, covered), _by_tile(layout.ordinary, tile)
    clean = torch.lerp(images, images.roll(1, 0), mixed_share[:, None])
    ordinary = ordinary & (ordinary.roll(1, 0) | (mixed_share == 0))
    return degrade(clean).contiguous(memory_format=torch.channels_last), clean, ordinary


def _draw_layout(pictures: Pictures, count: int, mosaic_share: Tensor) -> tuple[Layout, Tensor, Tensor]:
    """Draws a random layout, and returns it with each tile's top left and bottom right corner."""
    like = pictures.boxes
    shares = pictures.weights.cumsum(0)
    picture = torch.searchsorted(shares, uniform(like, 0, 1, count, 4) * shares[-1]).clamp(max=len(like) - 1)
    is_mosaic = chance(like, mosaic_share, count, 1, 1)
    split = torch.where(is_mosaic, uniform(like, 0.25, 0.75, count, 1, 2), 1)
    tile = torch.arange(4, device=like.device)
    is_after_split = torch.stack([tile % 2, tile // 2], 1).bool()
    low, high = torch.where(is_after_split, split, 0), torch.where(is_after_split, 1, split)

    zoom = torch.where(is_mosaic, factor(like, *_MOSAIC_ZOOM, count, 4, 1), factor(like, *_SINGLE_ZOOM, count, 4, 1))
    extent = zoom * factor(like, 1 / _STRETCH, _STRETCH, count, 4, 2)
    # A large picture covers its tile and a small one stays inside it, give or take a little.
    slack = (extent - (high - low)).abs() + 0.05
    centre = (low + high) / 2 + slack * uniform(like, -0.5, 0.5, count, 4, 2)
    extent = torch.stack([extent[..., 0] * torch.where(chance(like, 0.5, count, 4), -1, 1), extent[..., 1]], -1)

    turned = chance(like, pictures.turn_share[picture], count, 4)
    rotation = uniform(like, -1, 1, count, 4) * torch.where(turned, math.pi, _MAX_TILT * chance(like, 0.5, count, 4))
    keystone = uniform(like, *_KEYSTONE, count, 4) * (turned | chance(like, _KEYSTONE_SHARE, count, 4))
    ordinary = ~(turned | pictures.rendered[picture])
    return Layout(picture, split[:, 0], centre, extent, rotation, keystone, ordinary), low, high


def _place_boxes(pictures: Pictures, layout: Layout, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    left, top, right, bottom = (pictures.boxes[layout.picture][..., None] - 0.5).unbind(-2)
    # Objects do not fill their boxes' corners, so it is the ellipse inside the box that is moved.
    angle = torch.arange(16, device=low.device) * (math.pi / 8)
    u, v = torch.lerp(left, right, (1 + angle.cos()) / 2), torch.lerp(top, bottom, (1 + angle.sin()) / 2)
    depth, rotation = 1 + layout.keystone[..., None, None] * v, layout.rotation[..., None, None]
    x, y = u / depth * layout.extent[..., 0, None, None], v / depth * layout.extent[..., 1, None, None]
    outline = torch.stack([rotation.cos() * x - rotation.sin() * y, rotation.sin() * x + rotation.cos() * y], -1)
    first, second = (corner + layout.centre[:, :, None] for corner in outline.aminmax(dim=-2))

    enough = (_MIN_VISIBLE_SHARE * (second - first).prod(-1)).clamp(max=_KEEP_AREA)
    first, second = torch.maximum(first, low[:, :, None]), torch.minimum(second, high[:, :, None])
    width, height = (second - first).unbind(-1)
    visible = (torch.minimum(width, height) > _MIN_SIDE) & (width * height > enough)
    categories = torch.where(visible, pictures.categories[layout.picture], -1)
    return torch.cat([first, second], -1).flatten(1, 2), categories.flatten(1)


def _by_tile(values: Tensor, tile: Tensor) -> Tensor:
    """Spreads (image, 4) values over the (image, row, column) pixels of their tiles."""
    return values.gather(1, tile.flatten(1)).view_as(tile)


def _paste(pixels: Tensor, layout: Layout) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the mosaics, each pixel's tile, and whether a picture covers the pixel."""
    along = (torch.arange(SIZE, device=pixels.device) + 0.5) / SIZE
    x, y = along[None, None, :], along[None, :, None]
    tile = (x >= layout.split[:, 0, None, None]).long() + 2 * (y >= layout.split[:, 1, None, None]).long()

    x, y = x - _by_tile(layout.centre[..., 0], tile), y - _by_tile(layout.centre[..., 1], tile)
    cos, sin = _by_tile(layout.rotation.cos(), tile), _by_tile(layout.rotation.sin(), tile)
    u = (cos * x + sin * y) / _by_tile(layout.extent[..., 0], tile)
    v = (cos * y - sin * x) / _by_tile(layout.extent[..., 1], tile)
    nearness = (1 - _by_tile(layout.keystone, tile) * v).clamp(min=0.01)
    u, v = u / nearness, v / nearness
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
    images = torch.lerp(grey, images, each(uniform(images, 0.2, 1.7, count, 4))).clamp(1e-4, 1)
    images = images ** each(factor(images, 0.65, 1.55, count, 4)) * each(factor(images, 0.65, 1.35, count, 4))
    balance = torch.cat([each(factor(images, 0.88, 1.14, count, 4)) for _ in range(3)], 1)
    images = images * balance + each(uniform(images, -0.08, 0.1, count, 4))
    return torch.where(covered[:, None], images.clamp(0, 1), uniform(images, 0.1, 0.7, count, 1, 1, 1))
