"""What an engine is asked to run. Nothing here imports sightd, which would add to a peer's memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Outputs = dict[str, Floats]


class CannotRunError(Exception):
    """Says why an engine has no figure."""


@dataclass(frozen=True)
class Job:
    param: Path
    weights: Path
    folder: Path
    """Holds the model in the other engines' formats."""
    input: str
    shape: tuple[int, ...]
    """Channels, height and width."""
    outputs: tuple[str, ...]
    threads: int
    precision: Literal["auto", "fp32", "fp16"]

    @property
    def size(self) -> tuple[int, int]:
        return self.shape[2], self.shape[1]

    def converted(self, suffix: str) -> str:
        return str(self.folder / f"model{suffix}")

    def image(self, seed: int) -> Floats:
        return np.random.default_rng(seed).random(self.shape, np.float32)
