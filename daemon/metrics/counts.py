"""One camera's counts of frames since it was opened."""

import contextlib
import time
from collections.abc import Iterator

from sightd.core.histogram import Histogram
from sightd.daemon.cameras.messages import Progress
from sightd.daemon.ipc.shared_memory import SharedMemory, Slot
from sightd.daemon.metrics.rates import RateMeter


class CameraCounts:
    def __init__(self, fps: float | None, next_frame: int = 0) -> None:
        self.progress = Progress(next_frame=next_frame)
        """The counts that its workers keep."""
        self.meter = RateMeter(fps)
        self.analysed = self.crops = self.too_old = self.restarts = 0
        self.skipped = 0
        """Those of `analysed` that needed no inference."""
        self.latency = Histogram()
        self.quiet_since = time.monotonic()
        """When it last gave a result or changed its state."""
        self._late = 0

    @property
    def dropped(self) -> int:
        return int(self.progress.overtaken + self.progress.late) + self.too_old

    @contextlib.contextmanager
    def shared(self, memory: SharedMemory, slot: Slot) -> Iterator[None]:
        """Keeps `progress` in that slot for the length of the block."""
        own = bytes(self.progress)
        memory.map(slot, len(own))[: len(own)] = own
        self.progress = Progress.in_slot(memory, slot)
        try:
            yield
        finally:
            self.progress = Progress.from_buffer_copy(self.progress)

    def count_analysed(self, captured_at: float, *, skipped: bool, crops: int) -> float:
        """Returns the frame's age."""
        self.analysed += 1
        self.skipped += skipped
        self.crops += crops
        self.quiet_since = time.monotonic()
        self.latency.add(age := self.quiet_since - captured_at)
        self._late += age * (self.meter.wanted_fps or 0) > 1
        return age

    def sample(self, *, is_online: bool, is_stills: bool) -> None:
        if not is_online:
            self.meter.reset()
            return
        # Stills are never dropped, but each that is late holds up the next. A camera without `fps` takes what the
        # engine can do, so only a frame that grew old is a loss.
        lost = self._late if is_stills else self.dropped if self.meter.wanted_fps else self.too_old + self.progress.late
        self.meter.sample(time.monotonic(), self.analysed, lost)
