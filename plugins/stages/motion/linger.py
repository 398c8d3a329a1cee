"""For how long the detector goes on running after motion."""

import math

_SLIGHT, _GOES_ON_SECONDS = 0.01, 0.5
"""Motion in less of the view is watched only once it goes on, since an encoder's artefacts come all at once."""


class Linger:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._stirred_at = self._moved_at = -math.inf
        self._was_stirred = self._was_moving = False

    def note(self, time: float, share: float) -> None:
        """For every frame, with the share of the view that is motion."""
        goes_on = self._was_stirred or time - self._stirred_at <= _GOES_ON_SECONDS
        self._was_stirred = share > 0
        self._was_moving = self._was_stirred and (goes_on or share >= _SLIGHT)
        self._stirred_at = time if self._was_stirred else self._stirred_at
        self._moved_at = time if self._was_moving else self._moved_at

    def reason_to_look(self, time: float) -> str | None:
        if (still := time - self._moved_at) < self._seconds:
            return f"the last motion was {still:.1f} s ago, and linger is {self._seconds:g} s"
        return "the frame before had motion" if self._was_moving else None
