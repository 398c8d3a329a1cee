"""PoCL passed off as a GPU, with faults at pyopencl's calls. Files in a folder switch them, also in other processes."""

import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from sightd.backends.native.program import NativeProgram
from sightd.backends.numpy.backend import NumpyProgram
from sightd.backends.opencl import discovery

HANDICAP_SECONDS = 0.04


class Faults:
    def __init__(self, folder):
        self.folder = Path(folder)

    def set(self, fault, times=10**6):
        """Whole or not at all, as a worker may be reading."""
        (self.folder / "new").write_text(str(times))
        (self.folder / "new").replace(self.folder / fault)

    def strikes(self, fault):
        left = int(path.read_text()) if (path := self.folder / fault).exists() else 0
        if 0 < left < 10**6:
            self.set(fault, left - 1)
        return left > 0

    def install(self, patch=setattr):
        from sightd.backends.opencl.driver import cl

        describe, launch, copy = discovery._describe, cl.enqueue_nd_range_kernel, cl.enqueue_copy
        platforms = cl.get_platforms

        def only_pocl():
            self._disturb("listing")
            return [platform for platform in platforms() if "Portable" in platform.name]

        def faulty_launch(*arguments, **options):
            self._disturb("launch")
            return launch(*arguments, **options)

        def faulty_copy(queue, target, *arguments, **options):
            event = copy(queue, target, *arguments, **options)
            if isinstance(target, np.ndarray):
                if self.strikes("wrong"):
                    # The last value is the frame's stamp.
                    target[:-1] *= 1.001
                if self.strikes("slow_gpu"):
                    time.sleep(HANDICAP_SECONDS)
            return event

        def handicapped(run):
            def slowly(*arguments):
                if self.strikes("slow_cpu"):
                    time.sleep(HANDICAP_SECONDS)
                return run(*arguments)

            return slowly

        patch(
            discovery, "_describe", lambda *arguments: replace(describe(*arguments), is_gpu=not self.strikes("honest"))
        )
        patch(cl, "get_platforms", only_pocl)
        patch(cl, "enqueue_nd_range_kernel", faulty_launch)
        patch(cl, "enqueue_copy", faulty_copy)
        for program in (NativeProgram, NumpyProgram):
            patch(program, "run", handicapped(program.run))

    def _disturb(self, call):
        from sightd.backends.opencl.driver import cl

        if self.strikes(f"{call}_dies"):
            os.kill(os.getpid(), signal.SIGKILL)
        if self.strikes(f"{call}_hangs"):
            signal.pause()
        if self.strikes(f"{call}_fails"):
            raise cl.RuntimeError(f"the {call} failed: OUT_OF_RESOURCES")
