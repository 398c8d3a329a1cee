"""Places a program's tensors in device memory, and counts the bytes that it needs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sightd.backends.opencl.launch import Launch
from sightd.backends.planning.views import Buffer
from sightd.graph.memory import Lifetime, plan_arena


@dataclass(frozen=True)
class Footprint:
    offsets: dict[Buffer, int]
    arena_bytes: int
    constant_bytes: tuple[int, ...]

    @property
    def total_bytes(self) -> int:
        return self.arena_bytes + sum(self.constant_bytes)

    @property
    def largest_bytes(self) -> int:
        return max((self.arena_bytes, *self.constant_bytes))


def footprint_of(launches: Sequence[Launch], persistent: Collection[Buffer]) -> Footprint:
    """The `persistent` buffers share their bytes with no other."""
    lifetimes = {buffer: Lifetime(buffer.bytes, 0, len(launches)) for buffer in persistent}
    constants = {}
    for position, launch in enumerate(launches):
        for buffer in (view.buffer for view in launch.operands if view and view.buffer not in persistent):
            if buffer.values:
                constants[buffer.values] = buffer.bytes
            else:
                first = lifetimes[buffer].first if buffer in lifetimes else position
                lifetimes[buffer] = Lifetime(buffer.bytes, first, position)
    offsets, arena_bytes = plan_arena(list(lifetimes.values()))
    return Footprint(dict(zip(lifetimes, offsets, strict=True)), arena_bytes, tuple(constants.values()))
