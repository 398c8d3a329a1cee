"""Binds launches to their memory and arguments, so that starting one is a single call."""

import itertools
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from sightd.backends.opencl.context import Context, Uploaded
from sightd.backends.opencl.driver import cl
from sightd.backends.opencl.launch import Launch, Triple, shrink_group
from sightd.backends.opencl.sources import sizes_argument
from sightd.backends.planning.views import Buffer, TensorView

MAX_GROUPS = 65_535
"""The most work-groups along one axis of a launch that VideoCore and NVIDIA accept."""

Place = tuple[cl.Buffer, int]
"""A buffer, and an offset in bytes."""


class Call(NamedTuple):
    """The arguments of `enqueue_nd_range_kernel`, after the queue."""

    kernel: cl.Kernel
    items: Triple
    group: Triple
    first_item: Triple | None


class Binder:
    """Binds launches to buffers. It must outlive its calls, as a kernel keeps no reference to its buffers."""

    def __init__(self, context: Context, places: Mapping[Buffer, Place]) -> None:
        self._context, self._places = context, places
        self._constants: list[Uploaded] = []

    def place_of(self, view: TensorView) -> Place:
        if view.buffer.values:
            self._constants.append(self._context.upload(view.buffer.values))
            buffer, start = self._constants[-1].buffer, 0
        else:
            buffer, start = self._places[view.buffer]
        return buffer, start + view.offset * view.buffer.value_bytes

    def bind(self, launches: Iterable[Launch]) -> list[Call]:
        return [call for launch in launches for call in self._calls(launch)]

    def _calls(self, launch: Launch) -> Iterator[Call]:
        kernel = self._context.kernel(launch)
        for index, view in enumerate(launch.operands):
            buffer, start = self.place_of(view) if view else (None, 0)
            kernel.set_arg(2 * index, buffer)
            kernel.set_arg(2 * index + 1, struct.pack("i", start // view.buffer.value_bytes if view else 0))
        kernel.set_arg(2 * len(launch.operands), sizes_argument(launch.sizes))

        group = launch.group
        if not launch.local_bytes:
            group = shrink_group(group, self._context.max_items(kernel), self._context.device.max_group_sides)
        axes = [_pieces(math.ceil(items / side), side) for items, side in zip(launch.items, group, strict=True)]
        for (x, width), (y, height), (z, depth) in itertools.product(*axes):
            yield Call(kernel, (width, height, depth), group, (x, y, z) if x or y or z else None)


def _pieces(groups: int, side: int) -> list[tuple[int, int]]:
    """Splits an axis into launches of at most MAX_GROUPS groups, and returns each one's first work-item and length."""
    return [(first * side, min(MAX_GROUPS, groups - first) * side) for first in range(0, groups, MAX_GROUPS)]
