"""Stands between the supervisor and an output, whose faults must not stop the cameras or the other outputs."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator

from sightd.config.schema import Plugin
from sightd.core.errors import SightdError
from sightd.core.log import is_worth_logging
from sightd.core.messages import Message
from sightd.core.records import Frame
from sightd.core.registry import describe_fault
from sightd.plugins.context import DaemonApi
from sightd.plugins.registry import OUTPUTS

log = logging.getLogger(__name__)


class OutputRunner:
    def __init__(self, plugin: Plugin, host: DaemonApi) -> None:
        self.plugin, self._name = plugin, plugin.name
        self._is_open = False
        self._failures = 0
        with self._needed_to("load"):
            self._output = OUTPUTS.load(plugin.name)(plugin.options)
        self.wants_status = bool(getattr(self._output, "wants_status", False))
        self.wants_frames = bool(getattr(self._output, "wants_frames", False))
        if getattr(self._output, "wants_host", False):
            self._output.host = host  # type: ignore[attr-defined]

    @property
    def lost(self) -> int:
        own = getattr(self._output, "lost", 0)
        return self._failures + (own if isinstance(own, int) else 0)

    def __str__(self) -> str:
        return self._name if type(self._output).__str__ is object.__str__ else str(self._output)

    def open(self) -> None:
        with self._needed_to("open"):
            self._output.open()
        self._is_open = True

    async def start(self, hello: Callable[[], Message]) -> None:
        with self._needed_to("start"):
            await self._output.start(hello)

    def publish(self, message: Message) -> None:
        self._offer("publish", message)

    def publish_frame(self, message: Message, frame: Frame) -> None:
        self._offer("publish_frame", message, frame)

    async def close(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                await self._output.close()
        except TimeoutError:
            log.warning('the output "%s" had not finished after the %g s that it has to close', self._name, seconds)
        except Exception as cause:
            # After a failed `open`, this would only hide the reason.
            if self._is_open:
                self._report("did not close", cause, trace=True)
        if self._failures:
            log.error('the output "%s" missed %d message(s) in all', self._name, self._failures)

    def _offer(self, method: str, *content: object) -> None:
        """After a fault it is offered the next message all the same: a full disk or a broker may recover."""
        try:
            getattr(self._output, method)(*content)
        except Exception as cause:
            self._failures += 1
            if is_worth_logging(self._failures):
                self._report(f"has missed {self._failures:,} message(s)", cause, trace=self._failures == 1)

    @contextlib.contextmanager
    def _needed_to(self, step: str) -> Iterator[None]:
        try:
            yield
        except SightdError:
            raise
        except Exception as cause:
            if not isinstance(cause, OSError):
                log.exception('the output "%s" raised an exception', self._name)
            raise SightdError(f'the output "{self._name}" cannot {step}: {describe_fault(cause)}') from None

    def _report(self, problem: str, cause: Exception, *, trace: bool) -> None:
        is_meant = isinstance(cause, SightdError)
        reason = cause if is_meant else describe_fault(cause)
        log.error('the output "%s" %s: %s', self._name, problem, reason, exc_info=trace and not is_meant)
