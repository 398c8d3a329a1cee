"""Places buffers in one arena, so that those which are never live together share bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

ALIGNMENT = 64


@dataclass(frozen=True)
class Lifetime:
    size: int
    first: int
    last: int
    """`first` and `last` are the first and last steps that use the buffer."""


def plan_arena(buffers: Sequence[Lifetime]) -> tuple[list[int], int]:
    """Returns each buffer's offset and the arena's size. The largest goes first, into the lowest gap that holds it."""
    offsets = [0] * len(buffers)
    placed: list[tuple[int, int, Lifetime]] = []
    for index, buffer in sorted(enumerate(buffers), key=lambda entry: -entry[1].size):
        size = -(-buffer.size // ALIGNMENT) * ALIGNMENT
        taken = [
            (start, end) for start, end, other in placed if other.first <= buffer.last and buffer.first <= other.last
        ]
        offset = 0
        for start, end in sorted(taken):
            if start - offset >= size:
                break
            offset = max(offset, end)
        offsets[index] = offset
        placed.append((offset, offset + size, buffer))
    return offsets, max((end for _, end, _ in placed), default=0)
