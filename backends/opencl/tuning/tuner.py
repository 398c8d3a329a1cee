"""Measures variants on the device within a time budget, and resumes at the next start."""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from sightd.backends.opencl.cache import DeviceCache, digest
from sightd.backends.opencl.context import Context
from sightd.backends.opencl.device import Device
from sightd.backends.opencl.driver import cl, summary_of
from sightd.backends.opencl.job import Job, Variant
from sightd.backends.opencl.sources import kernels_digest
from sightd.backends.opencl.tuning.estimates import bytes_of, estimated_seconds
from sightd.backends.opencl.tuning.kernel_bench import KernelBench
from sightd.backends.opencl.tuning.selection import MEGABYTE
from sightd.backends.opencl.tuning.variants import neighbours_of, variants_for

log = logging.getLogger(__name__)

_FIRST_ROUND_PER_KIND, _SECOND_ROUND_PER_KIND = 2, 8
# A kind of variant is dropped if its first ones are slower than the best by this factor.
_MAX_SLOWDOWN = 1.3
_FINALISTS = 2


class Tuner:
    """Tunes layers on one device. With `megabytes`, it tries no variant that alone would need that much."""

    def __init__(self, device: Device, megabytes: int | None = None) -> None:
        self._device, self._cache = device, DeviceCache(device)
        self._max_bytes = megabytes * MEGABYTE if megabytes else math.inf
        self._timings: dict[str, dict[Variant, float]] = {}

    def timings_of(self, job: Job) -> dict[Variant, float]:
        if job.key not in self._timings:
            rows = self._cache.read_json(_entry(job)) or []
            self._timings[job.key] = {Variant(*fields): seconds or math.inf for *fields, seconds in rows}
        return self._timings[job.key]

    def unfinished(self, jobs: Sequence[Job]) -> list[Job]:
        """Returns one job of each shape that still needs tuning, ordered by their share of a frame's time."""
        counts = Counter(job.key for job in jobs)

        def share(job: Job) -> float:
            default = variants_for(job, self._device, default=True)[0]
            return counts[job.key] * estimated_seconds(job, default, self._device)

        return sorted(filter(self._untried, {job.key: job for job in jobs}.values()), key=share, reverse=True)

    def tune(self, context: Context, jobs: Sequence[Job], seconds: float) -> None:
        deadline, waiting = time.monotonic() + seconds, self.unfinished(jobs)
        if not waiting:
            return
        if not self._cache.is_writable():
            log.warning("the GPU's kernels stay untuned, as nothing can be saved in %s", self._cache.folder)
            return
        log.info("tuning %d layer(s) on %s, for up to %g s", len(waiting), self._device.name, seconds)
        try:
            for job in waiting:
                if time.monotonic() < deadline:
                    self._tune(context, job, deadline)
        except cl.Error as cause:
            log.warning("tuning has stopped at an error of the driver's: %s", summary_of(cause))
        if left := self.unfinished(waiting):
            log.info("%d layer(s) are left to tune at the next start", len(left))

    def _tune(self, context: Context, job: Job, deadline: float) -> None:
        bench, timings = KernelBench(context, job, self._max_bytes), self.timings_of(job)
        try:
            while untried := self._untried(job):
                timings[untried[0]] = self._measured(bench, job, untried[0])
                # Go on until one variant works, so that even a short budget makes progress at each start.
                if time.monotonic() >= deadline and min(timings.values()) < math.inf:
                    break
        finally:
            rows = [[*variant, seconds if seconds < math.inf else None] for variant, seconds in timings.items()]
            self._cache.write_json(_entry(job), rows)

    def _measured(self, bench: KernelBench, job: Job, variant: Variant) -> float:
        try:
            return bench.seconds(variant)
        except cl.Error:
            # The first failure may be the device's fault, such as a lack of memory.
            if self._cache.read(mark := f"{digest(_entry(job), variant)}.failed"):
                return math.inf
            self._cache.write(mark, b"once")
            raise

    def _untried(self, job: Job) -> list[Variant]:
        """Returns the untried variants of the first round that has any."""
        timings = self.timings_of(job)
        room = self._max_bytes - sum(view.buffer.bytes for view in (job.source, job.output))

        def fitting(*, default: bool) -> list[Variant]:
            return [
                variant
                for variant in variants_for(job, self._device, default=default)
                if sum(bytes_of(job, variant)) <= room
            ]

        for variants in _rounds(fitting(default=True)[:1], fitting(default=False), timings):
            if untried := [variant for variant in dict.fromkeys(variants) if variant not in timings]:
                return untried
        return []


def _rounds(default: list[Variant], ranked: list[Variant], timings: Mapping[Variant, float]) -> Iterator[list[Variant]]:
    """Yields rounds of variants, each chosen by the timings so far. Only the last needs builds for this layer alone."""
    kinds = defaultdict(list)
    for variant in ranked:
        kinds[variant.winograd, variant.kernel].append(variant)

    # The untuned choice comes first, so that an interrupted tuning is never worse than none.
    yield (tried := default + [variant for kind in sorted(kinds) for variant in kinds[kind][:_FIRST_ROUND_PER_KIND]])

    def fastest() -> list[Variant]:
        return sorted(
            (variant for variant in dict.fromkeys(tried) if timings[variant] < math.inf), key=timings.__getitem__
        )

    promising = {
        (variant.winograd, variant.kernel)
        for variant in fastest()
        if timings[variant] <= _MAX_SLOWDOWN * timings[fastest()[0]]
    }
    yield (tried := tried + [variant for kind in sorted(promising) for variant in kinds[kind][:_SECOND_ROUND_PER_KIND]])
    yield (tried := tried + [variant for best in fastest()[:1] for variant in neighbours_of(best)])
    yield [variant._replace(specialised=True) for variant in fastest()[:_FINALISTS]]


def _entry(job: Job) -> str:
    return f"{digest(kernels_digest(), Variant._fields, job.key)}.json"
