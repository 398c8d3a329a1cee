"""How long the inference worker may take before it counts as lost."""

from sightd.core.records import Size

Job = tuple[int, Size | None]
"""A model's number, and a frame's size, or None for another program's picture."""

# Nobody knows yet how slow this board is, and a new input size must be compiled.
_FIRST_FRAME_SECONDS = 120.0
_MIN_SECONDS = 10.0
_SLOWEST_FACTOR = 10


class AdaptiveTimeout:
    def __init__(self) -> None:
        self.failures = 0
        """Workers lost in a row."""
        self.slowest_load = 0.0
        self._slowest_frames: dict[Job, float] = {}

    def for_loading(self) -> float | None:
        """The first has no deadline, as it may be downloading. Under systemd, the start timeout applies."""
        return self._after(self.slowest_load) if self.slowest_load else None

    def for_ping(self) -> float:
        return self._after(0)

    def for_frame(self, job: Job) -> float:
        return self._after(self._slowest_frames.get(job, 0.0))

    def for_the_unknown(self, job: Job) -> float:
        return 0.0 if job in self._slowest_frames else _FIRST_FRAME_SECONDS

    def note_frame(self, job: Job, seconds: float) -> None:
        self._slowest_frames[job] = max(self._slowest_frames.get(job, 0.0), seconds)

    def forget_frames(self) -> None:
        self._slowest_frames.clear()

    def _after(self, slowest: float) -> float:
        """More after each failure, in case it is the board that has become slow."""
        return max(_MIN_SECONDS, _SLOWEST_FACTOR * slowest) * (1 + self.failures)
