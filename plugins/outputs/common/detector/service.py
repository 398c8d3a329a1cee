"""Hands a caller's picture to the engine, and returns its detections under the caller's labels."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Iterator

from sightd.core import limits
from sightd.core.errors import printable
from sightd.core.records import Detection, Frame
from sightd.core.throttle import Throttle
from sightd.plugins.context import BusyError, OutputContext
from sightd.plugins.outputs.common.detector.options import ServingOptions

log = logging.getLogger(__name__)

MAX_INFERENCE_SECONDS = 30.0


class DetectionService:
    def __init__(self, output: str, options: ServingOptions, context: OutputContext) -> None:
        self._output, self._options, self._context = output, options, context
        self._waiting = 0
        self._failures, self._throttle = Counter[str](), Throttle(burst=5)
        self._map_labels()

    @contextlib.contextmanager
    def slot(self) -> Iterator[None]:
        """A place in the queue. It is taken before a picture is decoded, so that one too many costs nothing."""
        if self._waiting >= limits.MAX_REQUESTS:
            raise BusyError(f"the detector is busy: {self._waiting} pictures are waiting already")
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1

    async def detect(self, frame: Frame, threshold: float, limit: int) -> list[Detection]:
        daemon, seconds = self._context.daemon, self._options.max_wait + MAX_INFERENCE_SECONDS
        try:
            async with asyncio.timeout(seconds):
                result = await daemon.detect(frame, threshold, max_wait=self._options.max_wait)
        except TimeoutError:
            raise BusyError(f"the detector gave no result in {seconds:g} s") from None
        if self._mapper.labels != daemon.model.labels:
            self._map_labels()
        daemon.count_request("answered")
        return self._mapper.translate(result.detections, limit)

    def report_failure(self, reason: str, *, is_busy: bool) -> None:
        """Frigate shows no reason, so the log must. Overload is counted apart, or it would hide a wrong setting."""
        verb = "refused" if is_busy else "could not use"
        self._failures[verb] += 1
        self._context.lost += 1
        self._context.daemon.count_request("refused" if is_busy else "failed")
        if self._throttle.allow(verb):
            name, count = self._context.name, self._failures[verb]
            log.warning('the output "%s" %s %d request(s): %s', name, verb, count, printable(reason))

    def _map_labels(self) -> None:
        self._mapper = self._options.label_mapper(self._context.daemon.model.labels)
        for warning in self._mapper.warnings(self._output):
            log.warning("%s", warning)
