"""The state that all programs on one device share: its context, the built kernels and the weights."""

import functools
import logging
import math
import threading
import warnings
import weakref
from dataclasses import dataclass

from sightd.backends.opencl.cache import DeviceCache, digest
from sightd.backends.opencl.device import Device
from sightd.backends.opencl.driver import cl, summary_of
from sightd.backends.opencl.launch import Launch
from sightd.backends.opencl.sources import source_of
from sightd.backends.planning.views import Constant

log = logging.getLogger(__name__)

# Fast maths stays off, since an overflow must remain visible.
_BUILD_OPTIONS = ["-cl-std=CL1.2", "-w"]
# A compiler may define an extension's own macro for a device that lacks it, so the device's list decides.
_MACROS = {"cl_arm_integer_dot_product_int8": "HAS_DOT", "cl_arm_integer_dot_product_accumulate_int8": "HAS_DOT_ACC"}


@dataclass(frozen=True)
class Uploaded:
    """A constant that stays on the device for as long as this object is referenced."""

    buffer: cl.Buffer


class Context:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.handle = cl.Context([device.handle])
        self._programs: dict[str, cl.Program] = {}
        self._uploaded: weakref.WeakValueDictionary[Constant, Uploaded] = weakref.WeakValueDictionary()
        self._unbuildable: set[str] = set()
        self._lock = threading.Lock()

    def allocate(self, size: int) -> cl.Buffer:
        return cl.Buffer(self.handle, cl.mem_flags.READ_WRITE, size)

    def upload(self, constant: Constant) -> Uploaded:
        with self._lock:
            if (found := self._uploaded.get(constant)) is None:
                flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
                found = self._uploaded[constant] = Uploaded(cl.Buffer(self.handle, flags, hostbuf=constant()))
            return found

    def kernel(self, launch: Launch) -> cl.Kernel:
        """Returns a new kernel object each time, since it will hold the launch's arguments."""
        return cl.Kernel(self._program(source_of(launch)), launch.kernel)

    def max_items(self, kernel: cl.Kernel) -> int:
        own = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device.handle)
        return min(own, self.device.max_group)

    def runs(self, launch: Launch) -> bool:
        """Builds the kernel to learn whether it compiles, and whether its registers leave room for a whole group."""
        if (source := source_of(launch)) in self._unbuildable:
            return False
        try:
            kernel = self.kernel(launch)
        except cl.Error as cause:
            if "BUILD_PROGRAM_FAILURE" not in str(cause):
                raise
            self._unbuildable.add(source)
            log.warning("%s cannot build a %s kernel: %s", self.device.name, launch.kernel, summary_of(cause))
            return False
        return not launch.local_bytes or math.prod(launch.group) <= self.max_items(kernel)

    def _program(self, source: str) -> cl.Program:
        # Not every driver's compiler survives two builds at once.
        with self._lock:
            if source not in self._programs:
                cache, name = DeviceCache(self.device), f"{digest(source, self._options())}.bin"
                program = self._from_binary(cache.read(name))
                if program is None:
                    program = cl.Program(self.handle, source).build(self._options())
                    cache.write(name, program.get_info(cl.program_info.BINARIES)[0])
                self._programs[source] = program
            return self._programs[source]

    def _options(self) -> list[str]:
        offered = self.device.handle.extensions.split()
        return [*_BUILD_OPTIONS, *(f"-D{macro}" for extension, macro in _MACROS.items() if extension in offered)]

    def _from_binary(self, binary: bytes | None) -> cl.Program | None:
        try:
            return cl.Program(self.handle, [self.device.handle], [binary]).build(self._options()) if binary else None
        except cl.Error:
            return None


@functools.cache
def context_for(device: Device) -> Context:
    # Drivers write remarks to the log even when a build succeeds.
    warnings.filterwarnings("ignore", category=cl.CompilerWarning)
    return Context(device)
