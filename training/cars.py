"""Renders cars as a high camera sees them, since photographers stand on the ground.

A car is a signed distance field, in metres: x runs to its front, y to its side and z up. Some pictures show a plain
block in the same style, so that the style itself says nothing.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from training.chance import chance, factor, uniform

_BLOCK_SHARE = 0.25
_MARCHING_STEPS = 36
_BODY, _CABIN, _WHEEL = range(3)


class _Shape(NamedTuple):
    """Each field is shaped (picture, 1, 1)."""

    is_car: Tensor
    half_length: Tensor
    half_width: Tensor
    bow: Tensor
    """How far the ends and the screens curve."""
    belt: Tensor
    """The height at which the windows start."""
    cabin_height: Tensor
    front: Tensor
    """Where the windscreen starts."""
    rear: Tensor
    front_slope: Tensor
    rear_slope: Tensor


def render_cars(photos: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Draws an object on each square photo (RGB from 0 to 1).

    Returns the pictures, the objects' corners as fractions, and which of them are cars.
    """
    shape = _draw_shape(photos)
    eye, rays = _draw_camera(photos)
    depth = (eye.norm(dim=-1) - 3.5).expand(rays.shape[:-1])
    for _ in range(_MARCHING_STEPS):
        gap = _distance(shape, eye + rays * depth[..., None])
        depth = depth + 0.9 * gap.clamp(max=1)
    points = eye + rays * depth[..., None]
    hit = gap < 0.03

    floor = eye - rays * eye[..., 2:] / rays[..., 2:].clamp(max=-0.01)
    surface = _shade(shape, points, rays, photos)
    pictures = torch.where(hit[..., None], surface, _ground(shape, floor, photos)).permute(0, 3, 1, 2)
    pictures = torch.lerp(pictures, functional.avg_pool2d(pictures, 3, 1, 1, count_include_pad=False), 0.8)

    starts = [hit.any(axis).float().argmax(1) for axis in (1, 2)]
    ends = [hit.shape[1] - hit.any(axis).flip(1).float().argmax(1) for axis in (1, 2)]
    return pictures.clamp(0, 1), torch.stack(starts + ends, 1) / hit.shape[1], shape.is_car.flatten()


def _draw_shape(like: Tensor) -> _Shape:
    def between(low: float, high: float) -> Tensor:
        return uniform(like, low, high, len(like), 1, 1)

    is_car = between(0, 1) > _BLOCK_SHARE
    half_length = torch.where(is_car, between(1.85, 2.5), between(0.7, 2.4))
    is_saloon = between(0, 1) < 0.5
    return _Shape(
        is_car,
        half_length,
        half_width=torch.where(is_car, between(0.85, 1), between(0.6, 1.4)),
        bow=between(0.15, 0.5) * torch.where(is_car, 1, between(0, 1)),
        belt=torch.where(is_car, between(0.85, 1.1), between(0.5, 1.6)),
        cabin_height=between(0.42, 0.62),
        front=half_length * between(0.42, 0.66),
        rear=-half_length * torch.where(is_saloon, between(0.62, 0.8), between(0.88, 0.97)),
        front_slope=between(0.45, 0.75),
        rear_slope=torch.where(is_saloon, between(0.45, 0.8), between(0.75, 1.25)),
    )


def _draw_camera(photos: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the eye, and a unit ray for each pixel."""
    each = len(photos), 1, 1, 1
    elevation, bearing = uniform(photos, 0.45, math.pi / 2, *each), uniform(photos, 0, 2 * math.pi, *each)
    # Cameras often look along a drive or across it.
    square = (bearing / (math.pi / 2)).round() * (math.pi / 2) + uniform(photos, -0.2, 0.2, *each)
    bearing = torch.where(chance(photos, 0.4, *each), square, bearing)
    back = torch.cat([elevation.cos() * bearing.cos(), elevation.cos() * bearing.sin(), elevation.sin()], -1)
    right = torch.cat([-bearing.sin(), bearing.cos(), torch.zeros_like(bearing)], -1)
    up = torch.linalg.cross(back, right)

    distance, reach = factor(photos, 6, 20, *each), factor(photos, 2.4, 4.5, *each)
    along = torch.linspace(-1, 1, photos.shape[-1], device=photos.device)
    # The picture is a wide frame that was squeezed into a square.
    sideways = right * along[:, None] * uniform(photos, 1, 1.7, *each) - up * along[:, None, None]
    eye = back * distance
    eye[..., 2] += 0.7
    return eye, functional.normalize(sideways * reach - back * distance, dim=-1)


def _cabin_faces(shape: _Shape, points: Tensor) -> Tensor:
    """Returns the distances to the roof, the windscreen, the rear window and the sides."""
    x, y, z = points[..., 0], points[..., 1].abs(), points[..., 2] - shape.belt
    curve = shape.bow * y**2
    return torch.stack(
        [
            z - shape.cabin_height + 0.08 * y**2 + 0.03 * (x + 0.3) ** 2,
            (x + curve - shape.front) * shape.front_slope.sin() + z * shape.front_slope.cos(),
            (shape.rear + 0.7 * curve - x) * shape.rear_slope.sin() + z * shape.rear_slope.cos(),
            0.9 * (y - shape.half_width + 0.08 + 0.02 * x**2) + 0.42 * z,
        ]
    )


def _parts(shape: _Shape, points: Tensor) -> Tensor:
    """Returns the distances to the body, the cabin and the wheels."""
    x, y, z = points[..., 0], points[..., 1].abs(), points[..., 2]
    top = z - shape.belt + 0.08 * y**2 + 0.1 * (x - shape.front).clamp(0, 2) ** 2
    sides = y - shape.half_width + 0.06 * shape.bow * x**2
    body = (12 * torch.stack([top, sides, x.abs() + shape.bow * y**2 - shape.half_length, 0.2 - z])).logsumexp(0) / 12
    cabin = torch.maximum((25 * _cabin_faces(shape, points)).logsumexp(0) / 25, shape.belt - 0.2 - z)
    mirror = torch.hypot(torch.hypot(x - shape.front + 0.55, 0.6 * (y - shape.half_width)), z - shape.belt) - 0.08
    tyre = torch.hypot(x.abs() - 0.6 * shape.half_length, z - 0.33) - 0.33
    wheel = torch.maximum(tyre, (y - shape.half_width + 0.16).abs() - 0.12)
    absent = 100 * ~shape.is_car
    return torch.stack([torch.minimum(body, mirror + absent), cabin + absent, wheel + absent])


def _distance(shape: _Shape, points: Tensor) -> Tensor:
    return _parts(shape, points).amin(0)


def _materials(shape: _Shape, points: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each point's colour, and whether it is glass."""
    each = len(points), 1, 1
    x, y, z = points[..., 0], points[..., 1].abs(), points[..., 2] - shape.belt
    part, (nearest, face) = _parts(shape, points).argmin(0), _cabin_faces(shape, points).topk(2, 0)
    is_pillar = (nearest[0] - nearest[1] < uniform(points, 0.03, 0.07, *each)) | (
        (face[0] == 3) & ((x + 0.25).abs() < 0.05)
    )
    panel = torch.where(shape.is_car, 0.4, uniform(points, 0.3, 0.9, *each))
    has_panel = chance(points, 0.5 - 0.3 * shape.is_car, *each)
    is_panel = has_panel & (x.abs() < panel**2 * shape.half_length) & (y < panel * shape.half_width) & (z > -0.2)
    is_glass = is_panel | ((part == _CABIN) & (face[0] > 0) & ~is_pillar & (z > 0))

    is_end = shape.is_car & (part == _BODY) & (x.abs() + shape.bow * y**2 > shape.half_length - 0.25)
    is_lamp = is_end & (y > 0.45) & ((z + 0.25).abs() < 0.11)
    is_grille = is_end & (x > 0) & (y < 0.42) & (z < -0.27) & ((z + 0.48).abs() > 0.05)
    grey = uniform(points, -0.1, 1.2, *each, 1).clamp(0.05, 1)
    colour = torch.where(chance(points, 0.35, *each, 1), uniform(points, 0.1, 0.95, *each, 3) ** 2, grey)
    # Glass that faces up can be pale with the sky.
    sky = torch.where(face[0] == 3, 0, uniform(points, -0.5, 0.6, *each).clamp(min=0))[..., None]
    glass = (sky + factor(points, 0.03, 0.25, *each, 1)) * factor(points, 0.9, 1.1, *each, 3)
    red = 0.1 + 0.5 * (torch.arange(3, device=points.device) == 0)
    layers = (is_glass, glass), (is_lamp & (x > 0), 0.8), (is_lamp & (x < 0), red), (is_grille | (part == _WHEEL), 0.05)
    for where, material in layers:
        colour = torch.where(where[..., None], material, colour)
    return colour, is_glass


def _shade(shape: _Shape, points: Tensor, rays: Tensor, photos: Tensor) -> Tensor:
    each = len(points), 1, 1, 1
    steps = 0.01 * torch.eye(3, device=points.device)
    slopes = torch.stack([_distance(shape, points + step) for step in steps], -1) - _distance(shape, points)[..., None]
    normal = functional.normalize(slopes, dim=-1)
    sun = uniform(points, -1, 1, *each[:3], 3)
    sun[..., 2] = 0.8
    sun = functional.normalize(sun, dim=-1)
    direct = uniform(points, 0, 0.6, *each) * (normal * sun).sum(-1, keepdim=True).clamp(min=0)
    light = uniform(points, 0.4, 0.75, *each) + 0.25 * normal[..., 2:] + direct

    # Paint and glass mirror another photo, which also gives them a real picture's texture.
    bounced = rays - 2 * (rays * normal).sum(-1, keepdim=True) * normal
    place = 0.5 * bounced[..., :2] + 0.15 * points[..., :2]
    mirrored = functional.grid_sample(photos.roll(1, 0), place, padding_mode="reflection", align_corners=False)
    mirrored = torch.lerp(mirrored, mirrored.mean(1, keepdim=True), 0.7).permute(0, 2, 3, 1)
    colour, is_glass = _materials(shape, points)
    gloss = torch.where(is_glass[..., None], uniform(points, 0.05, 0.45, *each), uniform(points, 0.03, 0.3, *each))
    glint = uniform(points, 0, 0.6, *each) * (bounced * sun).sum(-1, keepdim=True).clamp(min=0) ** 30
    return torch.lerp(colour * light, mirrored, gloss) + glint


def _ground(shape: _Shape, floor: Tensor, photos: Tensor) -> Tensor:
    """The photo, often faded to the grey of a road with painted lines, under the object's shadow."""
    each = len(floor), 1, 1, 1
    road = uniform(floor, 0.15, 0.7, *each) + uniform(floor, 0, 0.04, *each) * torch.randn_like(floor[..., :1])
    is_line = ((floor[..., 1:2] + uniform(floor, 1.1, 1.6, *each)) % 2.7 < 0.1) & chance(floor, 0.3, *each)
    ground = torch.lerp(photos.permute(0, 2, 3, 1), road + 0.3 * is_line, uniform(floor, 0, 2, *each).clamp(max=0.93))
    above = floor + uniform(floor, -0.5, 0.5, *each[:3], 3)
    above[..., 2] = 0.35
    shadow = (-_distance(shape, above)[..., None] / factor(floor, 0.04, 0.3, *each)).sigmoid()
    return ground * (1 - uniform(floor, 0.2, 0.85, *each) * shadow)
