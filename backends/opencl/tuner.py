"""Measures variants on the device, for as long as it may, and goes on from there the next time."""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from sightd.backends.opencl.cache import DeviceCache, digest
from sightd.backends.opencl.context import Context
from sightd.backends.opencl.device import Device
from sightd.backends.opencl.estimates import estimated_seconds
from sightd.backends.opencl.job import Job, Variant
from sightd.backends.opencl.sources import kernels_digest
from sightd.backends.opencl.variants import neighbours_of, variants_for
from sightd.backends.opencl.workbench import Workbench

log = logging.getLogger(__name__)

_FIRST_OF_EACH_KIND, _MOST_OF_EACH_KIND = 2, 8
# A kind whose first variants take this much longer than the best is given up.
_PROMISING = 1.3
_FINALISTS = 2


class Tuner:
    def __init__(self, device: Device) -> None:
        self._device, self._cache = device, DeviceCache(device)
        self._timings: dict[str, dict[Variant, float]] = {}

    def timings_of(self, job: Job) -> dict[Variant, float]:
        if job.key not in self._timings:
            rows = self._cache.read_json(_entry(job)) or []
            self._timings[job.key] = {Variant(*fields): seconds or math.inf for *fields, seconds in rows}
        return self._timings[job.key]

    def unfinished(self, jobs: Sequence[Job]) -> list[Job]:
        """One of each shape, those with the most of a frame's time first."""
        counts = Counter(job.key for job in jobs)

        def share(job: Job) -> float:
            return counts[job.key] * estimated_seconds(
                job, variants_for(job, self._device, usual=True)[0], self._device
            )

        return sorted(filter(self._untried, {job.key: job for job in jobs}.values()), key=share, reverse=True)

    def tune(self, context: Context, jobs: Sequence[Job], seconds: float) -> None:
        deadline, waiting = time.monotonic() + seconds, self.unfinished(jobs)
        if not waiting:
            return
        if not self._cache.is_writable():
            log.warning("the GPU's kernels stay untuned, as nothing can be saved in %s", self._cache.folder)
            return
        log.info("tuning %d layer(s) on %s, for up to %g s", len(waiting), self._device.name, seconds)
        for job in waiting:
            if time.monotonic() < deadline:
                self._tune(context, job, deadline)
        if left := self.unfinished(waiting):
            log.info("%d layer(s) are left to tune at the next start", len(left))

    def _tune(self, context: Context, job: Job, deadline: float) -> None:
        workbench, timings = Workbench(context, job), self.timings_of(job)
        # At least one, so that a short budget gets there too, start by start.
        while untried := self._untried(job):
            timings[untried[0]] = workbench.seconds(untried[0])
            if time.monotonic() >= deadline:
                break
        # A device that has broken fails everything, which says nothing of the variants.
        if workbench.seconds(min(timings, key=timings.__getitem__)) == math.inf:
            log.warning("%s gives no right result for a layer that is being tuned", self._device.name)
            del self._timings[job.key]
            return
        rows = [[*variant, seconds if seconds < math.inf else None] for variant, seconds in timings.items()]
        self._cache.write_json(_entry(job), rows)

    def _untried(self, job: Job) -> list[Variant]:
        """Of the first round that has any."""
        timings = self.timings_of(job)
        for variants in _rounds(job, self._device, timings):
            if untried := [it for it in dict.fromkeys(variants) if it not in timings]:
                return untried
        return []


def _rounds(job: Job, device: Device, timings: Mapping[Variant, float]) -> Iterator[list[Variant]]:
    """Each is drawn from the timings of those before. Only the last needs builds that no other layer can use."""
    kinds = defaultdict(list)
    for variant in variants_for(job, device):
        kinds[variant.kernel, variant.winograd].append(variant)

    # The untuned choice comes first, so that a tuning that is cut short never loses to it.
    tried = variants_for(job, device, usual=True)[:1]
    yield (tried := tried + [it for kind in kinds.values() for it in kind[:_FIRST_OF_EACH_KIND]])

    def fastest() -> list[Variant]:
        return sorted((it for it in dict.fromkeys(tried) if timings[it] < math.inf), key=timings.__getitem__)

    bar = _PROMISING * min(timings[it] for it in tried)
    promising = dict.fromkeys((it.kernel, it.winograd) for it in fastest() if timings[it] <= bar)
    yield (tried := tried + [it for kind in promising for it in kinds[kind][:_MOST_OF_EACH_KIND]])
    yield (tried := tried + [it for best in fastest()[:1] for it in neighbours_of(best)])
    yield [it._replace(specialised=True) for it in fastest()[:_FINALISTS]]


def _entry(job: Job) -> str:
    return f"{digest(kernels_digest(), Variant._fields, job.key)}.json"
