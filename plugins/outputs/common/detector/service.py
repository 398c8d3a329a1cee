"""Where a caller's picture is handed to the engine, and its detections come back in the caller's words."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator

from sightd.core import limits
from sightd.core.errors import printable
from sightd.core.log import is_worth_logging
from sightd.core.records import Detection, Frame
from sightd.plugins.context import BusyError, DaemonApi, ModelInfo
from sightd.plugins.outputs.common.detector.label_mapper import LabelMapper
from sightd.plugins.outputs.common.detector.options import ServingOptions

log = logging.getLogger(__name__)

MAX_INFERENCE_SECONDS = 30.0


class DetectionService:
    def __init__(self, output: str, options: ServingOptions, host: DaemonApi) -> None:
        self._output, self._options, self._host = output, options, host
        self.max_wait = options.max_wait
        self._in_hand = 0
        self._failures = {"refused": 0, "could not use": 0}
        self._vocabulary = self._learn()

    @property
    def lost(self) -> int:
        return sum(self._failures.values())

    @property
    def model(self) -> ModelInfo:
        return self._host.model

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        """Held from before a picture is decoded, so that one too many costs nothing."""
        if self._in_hand >= limits.MAX_REQUESTS:
            raise BusyError(f"the detector is busy: {self._in_hand} pictures are waiting already")
        self._in_hand += 1
        try:
            yield
        finally:
            self._in_hand -= 1

    async def detect(self, frame: Frame, threshold: float, most: int) -> list[Detection]:
        seconds = self.max_wait + MAX_INFERENCE_SECONDS
        try:
            async with asyncio.timeout(seconds):
                findings = await self._host.detect(frame, threshold, max_wait=self.max_wait)
        except TimeoutError:
            raise BusyError(f"the detector gave no result in {seconds:g} s") from None
        if self._vocabulary.labels != self._host.model.labels:
            self._vocabulary = self._learn()
        self._host.count_request("answered")
        return self._vocabulary.translate(findings.detections, most)

    def note_failure(self, error: Exception) -> None:
        """Frigate shows no reason, so the log must. Overload is counted apart, or it would hide a wrong setting."""
        kind = "refused" if isinstance(error, BusyError) else "could not use"
        self._failures[kind] += 1
        self._host.count_request("refused" if kind == "refused" else "failed")
        if is_worth_logging(count := self._failures[kind]):
            log.warning('the output "%s" %s %d request(s): %s', self._output, kind, count, printable(str(error)))

    def _learn(self) -> LabelMapper:
        vocabulary = self._options.vocabulary(self._host.model.labels)
        for gap in vocabulary.gaps(self._output):
            log.warning("%s", gap)
        return vocabulary
