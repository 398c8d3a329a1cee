"""How often the tracker may overrule the motion gate."""

from sightd.plugins.pipeline.scene import Scene

_MAX_SAVED = 12.0
_EARNED_PER_FRAME = 0.02


class LookBudget:
    """Enough to settle what a new or a missed box is, but too little for a flickering one to keep the detector busy."""

    def __init__(self) -> None:
        self._saved = _MAX_SAVED

    def ask(self, scene: Scene, *, wanted: bool) -> None:
        self._saved = min(self._saved + _EARNED_PER_FRAME, _MAX_SAVED)
        if wanted and self._saved >= 1:
            scene.look_again = True
            # Where something moves, the detector runs anyway.
            self._saved -= not scene.motion
