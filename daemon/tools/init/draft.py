"""A configuration while it is being put together."""

from dataclasses import dataclass, field
from typing import Any

from sightd.core.records import Size


@dataclass
class CameraDraft:
    name: str
    address: str = field(repr=False)
    description: str
    keys: dict[str, Any] = field(default_factory=dict, repr=False)
    """What is written under the camera besides its source."""
    size: Size | None = None
    """That of the frame it gave when it was tried."""
    problem: str | None = None

    @property
    def is_enabled(self) -> bool:
        return bool(self.keys.get("enabled", True))


@dataclass
class Draft:
    cameras: list[CameraDraft] = field(default_factory=list)
    outputs: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    """What the user must know or do."""
    left_out: list[str] = field(default_factory=list)

    def add_camera(self, address: str, description: str, keys: dict[str, Any] | None = None) -> None:
        """Adds it under the first free name."""
        taken = {camera.name for camera in self.cameras}
        names = (f"camera{number}" for number in range(1, len(taken) + 2))
        name = next(name for name in names if name not in taken)
        self.cameras.append(CameraDraft(name, address, description, keys or {}))
