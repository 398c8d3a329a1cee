"""The options of the `track` stage."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core.rules import Seconds


@dataclass(frozen=True)
class TrackOptions:
    confirm_frames: Annotated[int, Ge(1), Le(100)] = 3
    confirm_after: Seconds = 0.3
    patience: Seconds = 3.0
    parked_patience: Seconds = 600.0
    weak_share: Annotated[float, Ge(0.1), Le(1)] = 0.5
    flow: bool = False

    @property
    def strong_frames(self) -> int:
        return self.confirm_frames // 2 + 1
