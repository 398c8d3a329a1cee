"""A small grey patch of a place, with which later frames are compared."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sightd.core.records import Box, Floats
from sightd.plugins.stages.pixels import Pixels, are_similar

SIDE = 16
_NOISE = 3.0  # In levels of grey.
_SAMPLES = np.linspace(0.1, 0.9, 2 * SIDE)


@dataclass(frozen=True, eq=False)
class Template:
    box: Box
    patch: Floats

    @classmethod
    def of(cls, box: Box, pixels: Pixels) -> Self:
        return cls(box, pixels.patch(box, _SAMPLES))

    def stays_plain(self, pixels: Pixels) -> bool:
        """A patch with no pattern correlates with nothing, not even itself."""
        return all(patch.std() <= _NOISE for patch in (self.patch, pixels.patch(self.box, _SAMPLES)))

    def is_unchanged(self, pixels: Pixels, min_correlation: float = 0.8) -> bool:
        """Dusk or a switch to infrared is no change."""
        return are_similar(self.patch, pixels.patch(self.box, _SAMPLES), min_correlation)
