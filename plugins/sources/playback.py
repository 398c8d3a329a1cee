"""The options of every source that comes to an end."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlaybackOptions:
    loop: bool = False
