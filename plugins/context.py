"""What the daemon offers an output besides messages."""

import asyncio
import secrets
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

from sightd.core.errors import SightdError
from sightd.core.histogram import Histogram
from sightd.core.messages import CameraState, Message
from sightd.core.records import DetectionResult, Frame, Size
from sightd.core.rules import CameraRules
from sightd.core.store import StateStore
from sightd.plugins.delivery import DeliveryQueue
from sightd.plugins.outbox import Outbox

T = TypeVar("T")
RequestOutcome = Literal["answered", "refused", "failed"]


class BusyError(SightdError):
    """The engine cannot take a picture now, but may soon."""


@dataclass(frozen=True)
class ModelInfo:
    name: str
    labels: tuple[str, ...]
    size: Size
    letterboxes: bool = False


@dataclass(frozen=True)
class CameraStats:
    """The counts start from 0 when a reload opens the camera again."""

    state: CameraState
    detecting: bool
    problem: str | None
    """Why it gives no results, if it should."""
    fps: float
    analysed: int
    skipped: int
    crops: int
    dropped: Mapping[str, int]
    """By reason."""
    restarts: int
    inference: Histogram
    latency: Histogram
    """From capture to publication."""


@dataclass(frozen=True)
class OutputStats:
    lost: int
    queued: int
    problem: str | None
    """Why it does not work, such as why its last delivery failed."""


@dataclass(frozen=True)
class Stats:
    engine_problem: str | None
    engine_restarts: int
    overloaded: bool
    cameras: Mapping[str, CameraStats]
    requests: Mapping[str, int]
    """Other programs' pictures, by outcome."""
    request_latency: Histogram
    outputs: Mapping[str, OutputStats]
    state_problem: str | None = None
    """Why the daemon's state is not being saved."""
    reload_problem: str | None = None
    """Why the last reload was refused."""


class SettingsApi(Protocol):
    """What the page can change of the cameras. It serves the page alone, and is no public interface."""

    def describe(self) -> Message: ...

    def export(self) -> str:
        """The changed settings as YAML."""

    async def edit(self, camera: str, edits: Sequence[object]) -> str:
        """Saves and applies them all and says what it did, or raises `SightdError` and changes nothing."""


class DaemonApi(Protocol):
    @property
    def settings(self) -> SettingsApi: ...

    @property
    def model(self) -> ModelInfo:
        """The top-level model, which `detect` uses. A reload may change it."""

    async def detect(self, frame: Frame, threshold: float, *, max_wait: float) -> DetectionResult:
        """Raises `BusyError` if its turn does not come in `max_wait` seconds, and at once if that is foreseeable.

        Any other `SightdError` says why this picture cannot be analysed. Cancelling gives up its place in the queue.
        """

    def count_request(self, outcome: RequestOutcome) -> None:
        """Counts a caller's request in the metrics. Many end before they reach `detect`."""

    def set_detection(self, camera: str, *, on: bool) -> None:
        """Switches a camera's detection, which a `camera` message confirms. An unknown name is ignored."""

    @property
    def armed(self) -> bool:
        """Whether alerts are to be sent."""

    def set_armed(self, armed: bool) -> None:
        """It holds at once, and the next `status` message shows it."""

    def explaining(self, camera: str) -> AbstractContextManager[None]:
        """Within it, that camera's messages to `publish_frame` have the fields of `replay --explain`."""

    def mark(self, event: str) -> Message:
        """Marks an event as false, and returns the mark. Raises `SightdError` for one that is too old."""

    def unmark(self, event: str) -> Message: ...

    def marks(self) -> list[Message]:
        """Each has its `event`, `camera`, `label`, `time` and `box`."""

    def camera_rules(self, name: str) -> CameraRules | None:
        """The rules that are in force, or None for an unknown name."""

    def stats(self) -> Stats: ...

    def options_of(self, output: str) -> Any | None:
        """The options of the first output of that kind, if the configuration has one."""


class OutputContext:
    """When a reload changes an output's options, the new instance takes over the old one's context."""

    def __init__(self, name: str, daemon: DaemonApi, store: StateStore | None = None, slot: str = "") -> None:
        """`slot` begins the names of its tables in `store`, and is that of an earlier run if it carries on from one."""
        self.daemon, self.slot, store = daemon, slot or f"@{secrets.token_hex(4)}", store or StateStore()
        self.queue = DeliveryQueue(name, Outbox(store, self.slot))
        self.queues = [self.queue]
        """One for each destination. See `set_queue_count`."""
        self._store = store
        self.saved = store.table(f"{self.slot}/saved")
        """What the output wants to keep across restarts."""
        self.faults: dict[Hashable, str] = {}
        """Why it does not work, apart from its queue, by what failed."""
        self.state: dict[str, Any] = {}
        """Whatever else the output wants to hand to its successor."""
        self.has_successor = False
        """In `close`: whether another instance takes over, so that what is open in `state` can stay open."""
        self.lost = 0
        """The messages that it lost outside its queue, such as those that a slow client missed."""
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=name)

    @property
    def name(self) -> str:
        """As in the log and the metrics: `webhook`, and `webhook-2` for a second one."""
        return self.queue.name

    @property
    def folder(self) -> Path | None:
        """For files that are too large for `saved`. It may not exist yet, and is deleted with the output."""
        return self._store.folder and self._store.folder / self.slot

    def set_queue_count(self, count: int) -> None:
        """For an output with several destinations, before it starts their queues. The surplus are emptied."""
        self.lost += sum(queue.lost + len(queue) for queue in self.queues[count:])
        del self.queues[count:]
        for number in range(len(self.queues), count):
            self.queues.append(DeliveryQueue(self.name, Outbox(self._store, f"{self.slot}/{number}")))
        for table in self._store.table_names():
            slot, _, rest = table.partition("/")
            if slot == self.slot and (part := rest.partition("/")[0]).isdigit() and int(part) >= count:
                self._store.remove_table(table)

    async def run_blocking(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls it in this output's own thread. Calls run one at a time and in order, also across a reload."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    def stats(self) -> OutputStats:
        problem = next(filter(None, (*self.faults.values(), *(queue.problem for queue in self.queues))), None)
        return OutputStats(self.lost + sum(queue.lost for queue in self.queues), sum(map(len, self.queues)), problem)
