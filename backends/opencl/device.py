"""The properties of an OpenCL device. Plans depend on nothing else."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Device:
    index: int
    """The device's position among the devices of all platforms."""
    name: str
    platform: str
    driver: str
    is_gpu: bool
    has_fp16: bool
    compute_units: int
    max_group: int
    """The most work-items in a work-group. A kernel's own limit can be lower."""
    max_group_sides: tuple[int, ...]
    local_bytes: int
    has_fast_local: bool
    """False where local memory is main memory under another name, as on Mali."""
    memory_bytes: int
    max_buffer_bytes: int
    shares_memory: bool
    handle: Any = field(default=None, compare=False, repr=False)
