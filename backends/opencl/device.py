"""What is known of an OpenCL device. Plans are made from this alone."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Device:
    index: int
    """Its place among the devices of all platforms."""
    name: str
    platform: str
    driver: str
    is_gpu: bool
    has_halves: bool
    compute_units: int
    max_group: int
    """Work-items in a work-group. A kernel's own limit can be lower."""
    max_group_sides: tuple[int, ...]
    local_bytes: int
    has_fast_local: bool
    """False where local memory is main memory under another name, as on Mali."""
    memory_bytes: int
    max_buffer_bytes: int
    shares_memory: bool
    handle: Any = field(default=None, compare=False, repr=False)
