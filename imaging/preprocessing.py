"""The preprocessing that a model's input needs."""

from dataclasses import dataclass, replace
from typing import Literal

from sightd.imaging.letterbox import Resize

Colour = Literal["rgb", "bgr", "grey"]


@dataclass(frozen=True)
class Preprocessing:
    """The input is (pixel - mean) * scale. `mean` and `scale` each have one value, or one for each channel."""

    colour: Colour = "rgb"
    mean: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1 / 255,)
    resize: Resize = "stretch"
    pad: float = 127.5

    @property
    def channels(self) -> int:
        return 1 if self.colour == "grey" else 3

    def in_colour(self, colour: Colour) -> "Preprocessing":
        """The same treatment of each colour, in another order. Grey has no colours, and is only scaled to 0 to 1."""
        if colour == "grey":
            return Preprocessing(colour, resize=self.resize, pad=self.pad)
        order = 1 if colour == self.colour else -1
        return replace(self, colour=colour, mean=self.mean[::order], scale=self.scale[::order])

    @property
    def value_range(self) -> tuple[float, float]:
        """The lowest and the highest value that the input can hold."""
        values = [(pixel - mean) * scale for pixel in (0, 255) for mean in self.mean for scale in self.scale]
        return min(values), max(values)

    @property
    def pixel_format(self) -> str:
        return {"rgb": "rgb24", "bgr": "bgr24", "grey": "gray"}[self.colour]
