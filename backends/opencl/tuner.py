"""Measures variants on the device, for as long as it may, and goes on from there the next time."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from sightd.backends.opencl.cache import DeviceCache, digest
from sightd.backends.opencl.context import Context
from sightd.backends.opencl.device import Device
from sightd.backends.opencl.driver import cl
from sightd.backends.opencl.job import Job, Variant
from sightd.backends.opencl.sources import kernels_digest
from sightd.backends.opencl.trial import Trials
from sightd.backends.opencl.variants import estimated_seconds, neighbours_of, variants_for
from sightd.backends.opencl.windows import launches_for

log = logging.getLogger(__name__)

_TRIED_OF_EACH_KIND = 60
_FINALISTS = 3
_HOPELESS = 3.0
_BUILT_AT_ONCE = 8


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
        trials, timings = Trials(context, job), self.timings_of(job)
        while time.monotonic() < deadline and (batch := self._untried(job)[:_BUILT_AT_ONCE]):
            context.prepare(launch for variant in batch for launch in launches_for(job, variant))
            for variant in batch:
                try:
                    fits = all(map(context.runs, launches_for(job, variant)))
                    timings[variant] = trials.seconds(variant) if fits else math.inf
                except cl.Error as cause:
                    log.debug("%s failed: %s", variant, cause)
                    timings[variant] = math.inf
                if time.monotonic() >= deadline:
                    break
            # A device that has broken fails everything, which says nothing of the variants.
            if min(timings.values()) == math.inf or trials.seconds(min(timings, key=timings.__getitem__)) == math.inf:
                timings.clear()
                return
            rows = [[*variant, seconds if seconds < math.inf else None] for variant, seconds in timings.items()]
            self._cache.write_json(_entry(job), rows)

    def _untried(self, job: Job) -> list[Variant]:
        """Of the first round that has any. The last builds for this layer alone, which the others save time by not doing."""
        timings = self.timings_of(job)
        for variants in (self._likely, self._near_the_best, self._finalists):
            if untried := [it for it in dict.fromkeys(variants(job)) if it not in timings]:
                return untried
        return []

    def _likely(self, job: Job) -> Iterable[Variant]:
        """The untuned choice comes first, so that a tuning that is cut short never loses to it."""
        ranked = variants_for(job, self._device)
        yield variants_for(job, self._device, usual=True)[0]
        for kind in dict.fromkeys((it.kernel, it.winograd) for it in ranked):
            yield from islice((it for it in ranked if (it.kernel, it.winograd) == kind), _TRIED_OF_EACH_KIND)

    def _ranked(self, job: Job, among: Iterable[Variant]) -> list[Variant]:
        timings = self.timings_of(job)
        return sorted((it for it in among if timings[it] < math.inf), key=timings.__getitem__)

    def _near_the_best(self, job: Job) -> Iterable[Variant]:
        for best in self._ranked(job, self._likely(job))[:2]:
            yield from neighbours_of(best)

    def _finalists(self, job: Job) -> Iterable[Variant]:
        """With the best of each method, for programs that must save memory."""
        ranked = self._ranked(job, [it for it in self.timings_of(job) if not it.specialised])
        best_of_each = {it.winograd: it for it in reversed(ranked)}
        return (it._replace(specialised=True) for it in (*ranked[:_FINALISTS], *best_of_each.values()))


def _entry(job: Job) -> str:
    return f"{digest(kernels_digest(), Variant._fields, job.key)}.json"
