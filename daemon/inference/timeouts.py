"""How long the inference worker may take before it counts as lost."""

from sightd.core.records import Size

Workload = tuple[int, Size]
"""A model's number and its input size."""

# Nobody knows yet how slow this board is, and a new input size must be compiled.
_FIRST_FRAME_SECONDS = 120.0
_MIN_SECONDS = 10.0
_SLOWEST_FACTOR = 10


class AdaptiveTimeout:
    def __init__(self) -> None:
        self.failures = 0
        """Workers lost in a row."""
        self.slowest_load = 0.0
        self._slowest_frames: dict[Workload, float] = {}

    def for_loading(self) -> float | None:
        """The first has no deadline, as it may be downloading. Under systemd, the start timeout applies."""
        return self._after(self.slowest_load) if self.slowest_load else None

    def for_ping(self) -> float:
        return self._after(0)

    def for_frame(self, workload: Workload) -> float:
        return self._after(self._slowest_frames.get(workload, 0.0))

    def for_first_frame(self, workload: Workload) -> float:
        return 0.0 if workload in self._slowest_frames else _FIRST_FRAME_SECONDS

    def note_frame(self, workload: Workload, seconds: float) -> None:
        self._slowest_frames[workload] = max(self._slowest_frames.get(workload, 0.0), seconds)

    def forget_frames(self) -> None:
        self._slowest_frames.clear()

    def _after(self, slowest: float) -> float:
        """Longer after each failure, in case it is the board that has become slow."""
        return max(_MIN_SECONDS, _SLOWEST_FACTOR * slowest) * (1 + self.failures)
