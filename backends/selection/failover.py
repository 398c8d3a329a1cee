"""Runs a model on a GPU for as long as that can be relied on, and then on the CPU."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from sightd.backends.opencl.device import Device
from sightd.backends.protocols import LayerTiming, Profiled, Program
from sightd.backends.selection.verify import precision_of
from sightd.core.errors import BackendError
from sightd.core.records import Floats

log = logging.getLogger(__name__)

# The failures need not be consecutive, or a GPU that fails every other frame would be kept for ever.
_MAX_FAILURES = 3
_FAILURE_WINDOW_FRAMES = 1000

abandoned: set[Device] = set()
"""The devices that `auto` has given up in this process, for every model and size."""


class FailoverProgram:
    """A frame that fails is run again, so that every call gives its own frame's result."""

    def __init__(self, program: Program, device: Device, on_cpu: Callable[[], Program]) -> None:
        self._device, self._on_cpu = device, on_cpu
        self._gpu: Program | None = program
        self._cpu: Program | None = None
        self._frame = 0
        self._failed_frames: deque[int] = deque(maxlen=_MAX_FAILURES)
        self._lock = threading.Lock()
        self._copy_attributes(program)

    def run(self, image: Floats) -> dict[str, Floats]:
        with self._lock:
            self._frame += 1
            while True:
                try:
                    outputs = self._current().run(image)
                except BackendError as error:
                    if self._gpu is None:
                        raise
                    self._note_failure(str(error))
                else:
                    self._copy_attributes(self._gpu or self._current())
                    return outputs

    def time_layers(self, image: Floats, runs: int) -> list[LayerTiming]:
        with self._lock:
            if not isinstance(program := self._current(), Profiled):
                raise BackendError(f"the {program.backend} backend cannot time its layers")
            return program.time_layers(image, runs)

    def _current(self) -> Program:
        if self._gpu and self._device not in abandoned:
            return self._gpu
        # Drop the GPU's program first, since on a board both programs use main memory.
        self._gpu = None
        self._cpu = self._cpu or self._on_cpu()
        return self._cpu

    def _copy_attributes(self, program: Program) -> None:
        self.backend, self.precision = program.backend, precision_of(program)
        self.device_name: str | None = getattr(program, "device_name", None)
        self.device_bytes: int | None = getattr(program, "device_bytes", None)

    def _note_failure(self, problem: str) -> None:
        failed = self._failed_frames
        failed.append(self._frame)
        if len(failed) < _MAX_FAILURES or self._frame - failed[0] >= _FAILURE_WINDOW_FRAMES:
            log.warning("%s; running the frame again", problem)
            return
        abandoned.add(self._device)
        log.warning("%s has failed %d times, so the CPU runs from now on: %s", self._device.name, len(failed), problem)
