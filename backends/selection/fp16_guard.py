"""Runs a model in fp16 for as long as that gives finite results."""

import logging
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from sightd.backends.protocols import LayerTiming, ProfiledProgram
from sightd.core.errors import BackendError
from sightd.core.records import Floats

log = logging.getLogger(__name__)


class GuardedProgram:
    """Watches the outputs for an fp16 overflow. The frame that shows one, and all later frames, run in fp32."""

    def __init__(self, program: ProfiledProgram, build_fp32: Callable[[], ProfiledProgram]) -> None:
        self.backend, self.precision = program.backend, program.precision
        self._program: ProfiledProgram | None = program
        self._build_fp32 = build_fp32
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        """Forwards the program's optional members, such as its device's name."""
        return getattr(self._program, name)

    def run(self, image: Floats) -> dict[str, Floats]:
        with self._lock:
            outputs = self._current().run(image)
            if self.precision == "fp32" or all(map(_is_finite, outputs.values())) or not _is_finite(image):
                return outputs
            log.warning('this model overflows fp16, so it runs in fp32 from now on; set "precision: fp32" to start so')
            # Drop the fp16 program first, so that the two are never in memory together.
            self._program, self.precision = None, "fp32"
            return self._current().run(image)

    def time_layers(self, image: Floats, runs: int) -> list[LayerTiming]:
        with self._lock:
            return self._current().time_layers(image, runs)

    def _current(self) -> ProfiledProgram:
        try:
            self._program = self._program or self._build_fp32()
        except MemoryError:
            raise BackendError("there is not enough memory to run this model in fp32; use a smaller one") from None
        return self._program


def _is_finite(values: Floats) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.isfinite(values.sum()))
