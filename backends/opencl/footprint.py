"""Where a program's tensors lie on the device, and how much it holds there."""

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


def footprint_of(launches: Sequence[Launch], lasting: Collection[Buffer]) -> Footprint:
    """The `lasting` buffers share their bytes with no other."""
    lifetimes = {buffer: Lifetime(buffer.bytes, 0, len(launches)) for buffer in lasting}
    constants = {}
    for moment, launch in enumerate(launches):
        for buffer in (view.buffer for view in launch.operands if view and view.buffer not in lasting):
            if buffer.values:
                constants[buffer.values] = buffer.bytes
            else:
                first = lifetimes[buffer].first if buffer in lifetimes else moment
                lifetimes[buffer] = Lifetime(buffer.bytes, first, moment)
    offsets, arena_bytes = plan_arena(list(lifetimes.values()))
    return Footprint(dict(zip(lifetimes, offsets, strict=True)), arena_bytes, tuple(constants.values()))
