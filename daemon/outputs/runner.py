"""Stands between the supervisor and one output, whose faults must not stop the cameras or the other outputs."""

import asyncio
import contextlib
import logging
import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sightd.config.schema import Plugin
from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.core.registry import describe_fault
from sightd.core.state import is_state_fault
from sightd.core.store import StateStore
from sightd.core.throttle import Throttle
from sightd.daemon.outputs.succession import Identity
from sightd.plugins.context import DaemonApi, OutputContext
from sightd.plugins.protocols import Output
from sightd.plugins.registry import OUTPUTS

log = logging.getLogger(__name__)

REOPEN_SECONDS = 3.0
# Of the time that an output has to close, its queue may take this much.
_QUEUE_SHARE = 0.7
_MAX_BACKLOG = 10_000
_DEFAULT_PICTURE_SIDE, _DEFAULT_PICTURE_INTERVAL = 1280, 10.0


MakeOutput = Callable[[Plugin], Output]


def make_output(plugin: Plugin) -> Output:
    return OUTPUTS.load(plugin.name)(plugin.options)


@dataclass
class Backlog:
    """The daemon's state when an output's predecessor stopped, and everything since."""

    hello: Message
    calls: deque[tuple[str, tuple[object, ...]]] = field(default_factory=lambda: deque(maxlen=_MAX_BACKLOG))


class OutputRunner:
    """Until it has started, what it is to publish waits in `backlog`.

    One that cannot open because the state folder is read-only misses its messages, and is opened when that is mended.
    """

    def __init__(self, plugin: Plugin, daemon: DaemonApi, make: MakeOutput, store: StateStore | None = None) -> None:
        self.plugin, self.context = plugin, OutputContext(plugin.name, daemon, store)
        self.is_open = False
        self._make = make
        self._destination = getattr(plugin.options, "writes_to", getattr(plugin.options, "path", None))
        self._state_fault: str | None = None
        self._reopening: asyncio.Task[None] | None = None
        self.backlog: Backlog | None = None
        self._failures, self._failure_log = 0, Throttle()
        with self._needed_to("load"):
            self._output = make(plugin)
        self.wants_status = bool(getattr(self._output, "wants_status", False))
        default_side = _DEFAULT_PICTURE_SIDE if hasattr(self._output, "publish_picture") else 0
        self.picture_side: int = getattr(self._output, "picture_side", default_side)
        self.picture_interval: float = getattr(self._output, "picture_interval", _DEFAULT_PICTURE_INTERVAL)
        listens_on = getattr(plugin.options, "listens_on", None)
        # Found now, just before it opens: a later reload must not wait for a disk that has died meanwhile.
        address = os.path.realpath(str(self)) if os.path.isabs(str(self)) else str(self)
        self.place = str(listens_on[1]) if listens_on else address
        """The same however a path is spelt, and for a listener's port on any address."""
        self.identity = Identity.of(plugin, self.place)

    def __str__(self) -> str:
        return self.plugin.name if type(self._output).__str__ is object.__str__ else str(self._output)

    def open(self) -> None:
        with self._unless_state_fault():
            self._open()

    async def start(self, hello: Callable[[], Message]) -> None:
        self.context.faults.clear()
        if not self._state_fault:
            with self._unless_state_fault():
                await self._start(hello)
        if self._state_fault:
            log.error('sightd goes on without the output "%s" for now: %s', self.context.name, self._state_fault)
            self.context.faults["open"] = self._state_fault
            self._reopening = asyncio.create_task(self._reopen(hello))
        self._clear_backlog()

    def call(self, method: str, *arguments: Any) -> Any:
        """Calls a method if the output has it. After a fault it is called again all the same: a disk may recover."""
        if self.backlog:
            self.context.lost += len(self.backlog.calls) == _MAX_BACKLOG
            self.backlog.calls.append((method, arguments))
            return None
        subject = arguments[0]["type"] if method == "publish" else method
        try:
            if self._state_fault:
                self.context.lost += subject == "event"
                return None
            self.context.faults.pop(subject, None)
            return (bound := getattr(self._output, method, None)) and bound(*arguments)
        except Exception as cause:
            self._failures += 1
            self.context.lost += 1
            self.context.faults[subject] = _explain(cause)
            if self._failure_log.allow():
                self._report(f"has missed {self._failures:,} message(s)", cause, trace=self._failures == 1)
            return None
        finally:
            if subject == "event" and self.context.queue.begun and arguments[0]["phase"] == "end":
                self.context.queue.begun.pop(arguments[0]["id"], None)

    async def stop(self, seconds: float, *, hand_over: bool) -> None:
        """Stops the queue and closes the output, both within `seconds`."""
        deadline = asyncio.get_running_loop().time() + seconds
        self.context.has_successor = hand_over
        if self._reopening:
            self._reopening.cancel()
        queues = self.context.queues
        await asyncio.gather(*(queue.stop(_QUEUE_SHARE * seconds, hand_over=hand_over) for queue in queues))
        await self.close(deadline - asyncio.get_running_loop().time())

    async def close(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                await self._output.close()
        except TimeoutError:
            log.warning('the output "%s" had not finished in the time that it has to close', self.context.name)
        except Exception as cause:
            # After a failed `open`, this would only hide the reason.
            if self.is_open:
                self._report("did not close", cause, trace=True)
        if self._failures:
            log.error('the output "%s" missed %d message(s) in all', self.context.name, self._failures)

    def _open(self) -> None:
        if getattr(self._output, "wants_context", False):
            self._output.context = self.context  # type: ignore[attr-defined]
        with self._needed_to("open"):
            self._output.open()
        self.is_open = True

    async def _start(self, hello: Callable[[], Message]) -> None:
        with self._needed_to("start"):
            await self._output.start(lambda: self.backlog.hello if self.backlog else hello())

    def _clear_backlog(self) -> None:
        backlog, self.backlog = self.backlog, None
        for method, arguments in backlog.calls if backlog else ():
            self.call(method, *arguments)

    async def _reopen(self, hello: Callable[[], Message]) -> None:
        while self._state_fault:
            await asyncio.sleep(REOPEN_SECONDS)
            if await self.context.run_blocking(is_state_fault, self._destination):
                continue
            await self.close(REOPEN_SECONDS)
            self.is_open, self.backlog = False, Backlog(hello())
            try:
                with self._needed_to("load"):
                    self._output = self._make(self.plugin)
                self._open()
                await self._start(hello)
            except SightdError as error:
                self.context.faults["open"] = str(error)
            else:
                self._state_fault = None
                del self.context.faults["open"]
                log.info('the output "%s" works again', self.context.name)
            self._clear_backlog()

    @contextlib.contextmanager
    def _unless_state_fault(self) -> Iterator[None]:
        """A card that wears out turns read-only, and the alerts must go on. Any other fault is the user's to mend."""
        self._state_fault = None
        try:
            yield
        except SightdError as error:
            if not is_state_fault(self._destination):
                raise
            self._state_fault = str(error)

    @contextlib.contextmanager
    def _needed_to(self, step: str) -> Iterator[None]:
        try:
            yield
        except SightdError:
            raise
        except Exception as cause:
            if not isinstance(cause, OSError):
                log.exception('the output "%s" raised an exception', self.context.name)
            raise SightdError(f'the output "{self.context.name}" cannot {step}: {describe_fault(cause)}') from None

    def _report(self, problem: str, cause: Exception, *, trace: bool) -> None:
        has_trace = trace and not isinstance(cause, SightdError)
        log.error('the output "%s" %s: %s', self.context.name, problem, _explain(cause), exc_info=has_trace)


def _explain(cause: Exception) -> str:
    return str(cause) if isinstance(cause, SightdError) else describe_fault(cause)
