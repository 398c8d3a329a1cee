"""The `mqtt` output: connects again and again for as long as it is open."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable
from typing import ClassVar

from sightd.core.messages import Message
from sightd.core.registry import describe_fault
from sightd.imaging.jpeg import Picture
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.mqtt.errors import BrokerError
from sightd.plugins.outputs.mqtt.names import ROOT, board_id, default_node
from sightd.plugins.outputs.mqtt.options import MqttOptions
from sightd.plugins.outputs.mqtt.pictures import BETTER_SECONDS, MAX_SIDE, Pictures
from sightd.plugins.outputs.mqtt.retained import RetainedTopics
from sightd.plugins.outputs.mqtt.session import Session
from sightd.plugins.outputs.mqtt.state import MqttState
from sightd.plugins.outputs.mqtt.tls import own_context

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.5, 30.0
CLOSE_SECONDS = 0.6
_STEADY_SECONDS = 10.0
_QUIET_SECONDS = 600.0
# At a reload the old output and the new one share their daemon's journal, so no event or count is lost between them.
_journals: dict[int, MqttState] = {}


class MqttOutput:
    Options: ClassVar[type] = MqttOptions
    wants_context: ClassVar[bool] = True
    context: OutputContext

    def __init__(self, options: MqttOptions) -> None:
        self.picture_side, self.picture_interval = MAX_SIDE * options.pictures, BETTER_SECONDS
        self._options, self._board = options, board_id()
        self._node = options.node or default_node(socket.gethostname(), self._board)
        self._tasks: list[asyncio.Task[None]] = []
        self._session: Session | None = None
        self._is_closing = False
        self._complaints: dict[str, float] = {}
        self._owes_all_clear = False

    def __str__(self) -> str:
        return f"mqtt{'s' if self._options.uses_tls else ''}://{self._options.broker}/{ROOT}/{self._node}"

    @property
    def lost(self) -> int:
        return self._journal.backlog.lost if self._tasks else 0

    def open(self) -> None:
        if self._options.uses_tls:
            own_context(self._options)

    async def start(self, hello: Callable[[], Message]) -> None:
        self._journal = _journals.setdefault(id(self.context.daemon), MqttState(self.context.daemon))
        self._journal.users += 1
        self._pictures = Pictures(self._journal)
        self._tasks = [asyncio.create_task(self._keep_connected()), asyncio.create_task(self._pictures.develop())]
        self.publish(hello())

    def publish(self, message: Message) -> None:
        self._journal.note(message)
        if self.picture_side and message["type"] == "event":
            self._pictures.note(message)

    def publish_picture(self, event: Message, picture: Picture) -> None:
        self._pictures.see(event, picture)

    async def close(self) -> None:
        if not self._tasks or self._is_closing:
            return
        self._is_closing = True
        try:
            if self._session:
                self._session.end()
                await asyncio.wait(self._tasks[:1], timeout=CLOSE_SECONDS)
        finally:
            for task in self._tasks:
                task.cancel()
            self._journal.users -= 1
            if not self._journal.users:
                _journals.pop(id(self.context.daemon)).backlog.give_up()
        await asyncio.wait(self._tasks)

    async def _keep_connected(self) -> None:
        notices = RetainedTopics(self._journal, self._options, self._node, self._board)
        pause = FIRST_PAUSE_SECONDS
        async with self._journal.turn:
            while True:
                began = time.monotonic()
                await self._connect(notices)
                if self._is_closing:
                    return
                self._journal.follows_outage = True
                if self._pictures.is_wanted.is_set() and time.monotonic() - began > _STEADY_SECONDS:
                    pause = FIRST_PAUSE_SECONDS
                self._pictures.is_wanted.clear()
                await asyncio.sleep(pause)
                pause = min(2 * pause, MAX_PAUSE_SECONDS)

    async def _connect(self, notices: RetainedTopics) -> None:
        try:
            self._session = Session(self._options, self._journal, notices, self._pictures)
            await self._session.run(self._note_online)
        except Exception as cause:
            self._complain(str(cause) if isinstance(cause, BrokerError) else describe_fault(cause))
        finally:
            self._session = None

    def _note_online(self) -> None:
        self._pictures.is_wanted.set()
        if self._owes_all_clear:
            self._owes_all_clear = False
            self._complaints = dict.fromkeys(self._complaints, time.monotonic() + _QUIET_SECONDS)
            log.info("connected to the MQTT broker at %s", self._options.broker)

    def _complain(self, reason: str) -> None:
        """Once for each reason in an outage, and not for one that keeps coming back."""
        if time.monotonic() >= self._complaints.get(reason, 0.0):
            self._complaints[reason], self._owes_all_clear = float("inf"), True
            log.error("the MQTT broker at %s will be tried again: %s", self._options.broker, reason)
