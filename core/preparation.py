"""What is done to a camera's frames before anything looks at them. `imaging.preparation` does it."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core import limits


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """The steps apply in this order, after whatever the frame's own tags say."""

    pixel_aspect: Annotated[float, Ge(1 / limits.MAX_PIXEL_ASPECT), Le(limits.MAX_PIXEL_ASPECT)] | None = None
    """A stored pixel's width over its height, in place of the frame's tag."""
    rotation: int = 0
    """In degrees clockwise."""
    hflip: bool = False
    vflip: bool = False
    dewarp: Annotated[float, Ge(40), Le(360)] | None = None
    """The degrees that the lens sees across the upright picture's width."""
    tilt: Annotated[float, Ge(-90), Le(90)] = 0.0
    """The degrees by which the camera looks down."""
    equalize: bool = False

    def __post_init__(self) -> None:
        if self.rotation not in (0, 90, 180, 270):
            raise ValueError(f"rotation: expected 0, 90, 180 or 270 degrees clockwise, found {self.rotation}")
        if self.tilt and not self.dewarp:
            raise ValueError('tilt: it needs "dewarp", the degrees that the lens sees from left to right')
