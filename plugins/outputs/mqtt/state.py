"""What a daemon has to tell the broker. It outlives a connection, and the output itself at a reload."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Mapping

from sightd.core.log import is_worth_logging
from sightd.core.messages import Message, to_json
from sightd.core.rules import CameraRules
from sightd.plugins.context import DaemonApi
from sightd.plugins.outputs.mqtt.entities import CameraEntities
from sightd.plugins.outputs.mqtt.names import event_path, place_of, slug

log = logging.getLogger(__name__)

MAX_EVENTS = 10_000
BATCH = 20


class Backlog:
    """Events with their topics below the node's, which wait until the broker has confirmed them."""

    def __init__(self) -> None:
        self.lost = 0
        self._waiting: deque[tuple[str, bytes]] = deque()
        self._batch: list[tuple[str, bytes]] = []

    def __len__(self) -> int:
        return len(self._batch) + len(self._waiting)

    def add(self, event: Message) -> None:
        if len(self) >= MAX_EVENTS:
            self._waiting.popleft()
            self.lost += 1
            if is_worth_logging(self.lost):
                log.error('the output "mqtt" has lost %d event(s), as %d wait for the broker', self.lost, MAX_EVENTS)
        path = f"{slug(event['camera'])}/{event_path(event['kind'], place_of(event))}"
        event_type = event.get("direction", event["phase"])
        self._waiting.append((path, to_json(event | {"event_type": event_type}).encode()))

    def next_batch(self) -> list[tuple[str, bytes]]:
        """The same again until it is confirmed."""
        self._batch = self._batch or [self._waiting.popleft() for _ in range(min(BATCH, len(self._waiting)))]
        return self._batch

    def confirm(self) -> None:
        self._batch = []

    def give_up(self) -> None:
        self.lost += len(self)
        self._batch, self._waiting = [], deque()
        if self.lost:
            log.error('the output "mqtt" could not deliver %d event(s) in all', self.lost)


class MqttState:
    def __init__(self, host: DaemonApi) -> None:
        self.host = host
        self.views: dict[str, CameraEntities] = {}
        self.backlog = Backlog()
        self.version = ""
        self.run = f"{int(time.time() * 1000):014d}-{secrets.token_hex(4)}"
        """Of two daemons, the one that started first has the lesser."""
        self.has_changed, self.news = False, asyncio.Event()
        self.turn = asyncio.Lock()
        """Held by the output that may connect, so that its successor's "online" follows its "offline"."""
        self.users = 0
        self.follows_outage = False
        """Until events flow again."""
        self.lacks_rights = False
        """For discovery, at the last connection."""
        self._has_recalled = False
        self._latest: Message | None = None

    def touch(self) -> None:
        self.has_changed = True
        self.news.set()

    def note(self, message: Message) -> None:
        # During a reload, two outputs pass on each message, one right after the other.
        if message is self._latest or message["type"] not in ("hello", "camera", "event"):
            return
        self._latest = message
        self.touch()
        if message["type"] == "hello":
            self._arrange(message)
        elif message["type"] == "event":
            self.backlog.add(message)
            if view := self.views.get(message["camera"]):
                view.note_event(message)
        elif view := self.views.get(message["camera"]):
            view.note_state(message)

    def recall(self, retained: Mapping[str, bytes]) -> None:
        """Only once: from then on, the broker knows no more than this run has told it."""
        if not self._has_recalled:
            self._has_recalled = True
            for view in self.views.values():
                view.recall(retained)

    def _arrange(self, hello: Message) -> None:
        self.version = hello["version"]
        self.views = {name: self.views.get(name) or CameraEntities(name) for name in hello["cameras"]}
        for name, described in hello["cameras"].items():
            rules = self.host.camera_rules(name) or CameraRules(name)
            self.views[name].become(described, rules, described.get("labels", hello["labels"]))
