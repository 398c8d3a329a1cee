"""Takes the GPU away from `auto` when it costs workers. A worker cannot do so itself once a driver has killed it."""

import logging
import math
import time
from dataclasses import replace

from sightd.backends.opencl.discovery import NO_GPU
from sightd.backends.options import gpu_name
from sightd.backends.registry import GPU_BACKEND
from sightd.backends.selection.gpu_presence import reason_to_skip_gpu
from sightd.config.schema import EngineSettings

log = logging.getLogger(__name__)

_COMPILING_SECONDS = 300.0
_LOSS_REMEMBERED_SECONDS = 3600.0


class GpuPolicy:
    def __init__(self, settings: EngineSettings) -> None:
        self.settings = settings
        """For the next worker."""
        self._is_suspect = False
        self._last_loss = -math.inf

    @property
    def may_leave(self) -> bool:
        """Whether a worker may take a GPU, and could do without."""
        return self.settings.backend == "auto" and not reason_to_skip_gpu(gpu_name(self.settings.gpu))

    @property
    def compiling_seconds(self) -> float:
        """How long one size may take to build, tune and try, in two precisions. Zero without a GPU."""
        has_gpu = self.may_leave or self.settings.backend == GPU_BACKEND
        return _COMPILING_SECONDS + 2 * self.settings.gpu_tuning if has_gpu else 0

    def note_compiling(self) -> None:
        self._is_suspect = True

    def note_backend(self, backend: str | None) -> None:
        self._is_suspect = backend == GPU_BACKEND

    def note_loss(self) -> None:
        # Cameras are waiting, and it may have been a kernel on trial that did it.
        self.settings = replace(self.settings, gpu_tuning=0)
        if self._is_suspect and self.may_leave:
            if time.monotonic() - self._last_loss < _LOSS_REMEMBERED_SECONDS:
                self.leave("two workers were lost while they may have been using it")
            self._last_loss = time.monotonic()
        self._is_suspect = False

    def leave(self, reason: str) -> None:
        again = "a restart, or a reload that changes a model or the engine's settings, tries it again"
        log.warning("going on without the GPU, as %s; %s", reason, again)
        self.settings = replace(self.settings, gpu=NO_GPU)
