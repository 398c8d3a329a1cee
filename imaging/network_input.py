"""Which part of a frame goes where in a network's input. A camera's process knows this without loading the model."""

from dataclasses import dataclass

from sightd.core.records import Frame, Rectangle, Size
from sightd.imaging.cropping import crop_frame
from sightd.imaging.letterbox import Placement, centre_of, fit_size, place
from sightd.imaging.preprocessing import Preprocessing


@dataclass(frozen=True)
class Region:
    placement: Placement
    origin: tuple[int, int] = (0, 0)
    """Where its top left corner lies in the whole frame."""
    windows: tuple[Rectangle, ...] = ()
    """The network runs on each of these parts of the input, and not on all of it."""


@dataclass(frozen=True)
class WindowGrid:
    """Where a whole frame lies in the input, and the cells that its windows are made of."""

    placement: Placement
    step: Size


@dataclass(frozen=True)
class InputSpec:
    preprocessing: Preprocessing
    size: Size
    fit_step: Size | None = None
    """Under `size: fit`, the input follows each frame's shape in steps of this many pixels."""
    window_step: Size | None = None
    """If the model runs cheaply at other sizes, and finds the same there, their sides are multiples of this."""

    def select(
        self, frame: Frame, crop: Rectangle | None = None, windows: tuple[Rectangle, ...] = ()
    ) -> tuple[Frame, Region]:
        """A crop runs at its whole frame's input size, so that no other size has to be compiled."""
        canvas = self._canvas(frame.format.upright_size)
        left = top = 0
        if crop:
            frame, (left, top, _, _) = crop_frame(frame, crop)
        size, resize = frame.format.upright_size, self.preprocessing.resize
        if resize == "crop":
            frame, _ = crop_frame(frame, centre_of(size, canvas))
        return frame, Region(place(size, canvas, resize), (left, top), windows)

    def grid(self, picture: Size) -> WindowGrid | None:
        step = self.window_step
        return step and WindowGrid(place(picture, self._canvas(picture), self.preprocessing.resize), step)

    def _canvas(self, picture: Size) -> Size:
        return fit_size(picture, max(self.size), self.fit_step) if self.fit_step else self.size

    def nominal_size(self, picture: Size) -> Size:
        """The input's size for such a picture, before `fit` rounds it up to whole steps."""
        if not self.fit_step:
            return self.size
        width, height = (max(1, side * max(self.size) // max(picture)) for side in picture)
        return width, height
