"""Keeps the broker up to date for as long as one connection lasts."""

import time
from collections.abc import Callable

from sightd.plugins.outputs.mqtt.connection import IncomingMessage, Link
from sightd.plugins.outputs.mqtt.discovery import EXPIRY_SECONDS
from sightd.plugins.outputs.mqtt.errors import BrokerError
from sightd.plugins.outputs.mqtt.names import ROOT
from sightd.plugins.outputs.mqtt.options import MqttOptions
from sightd.plugins.outputs.mqtt.pictures import Pictures
from sightd.plugins.outputs.mqtt.retained import RetainedTopics
from sightd.plugins.outputs.mqtt.state import MqttState
from sightd.plugins.outputs.mqtt.sync import RetainedSync

# After a broker's restart Home Assistant tries every 10 seconds, and would miss events sent before it is back.
HOLD_SECONDS = 15.0
REPEAT_SECONDS = EXPIRY_SECONDS / 3
_COMMANDS = {b"ON": True, b"OFF": False}


class Session:
    """States are not queued: each round sends those that differ from what the broker was last told."""

    def __init__(self, options: MqttOptions, journal: MqttState, notices: RetainedTopics, pictures: Pictures) -> None:
        self._options, self._journal, self._notices, self._pictures = options, journal, notices, pictures
        self._link = Link(options, f"{ROOT}-{notices.node}-{journal.run[-8:]}", journal.news)
        self._survey = RetainedSync(self._link, journal, notices)
        self._status, self._birth = f"{notices.base}/status", f"{options.discovery_prefix}/status"
        self._told: dict[str, bytes | None] = {}
        self._must_repeat = self._was_declared_dead = self._is_ending = False
        self._held_until = self._counts_due = 0.0

    def end(self) -> None:
        """`run` returns once all is delivered."""
        self._is_ending = True
        self._journal.touch()

    async def run(self, on_online: Callable[[], None]) -> None:
        link, journal = self._link, self._journal
        try:
            await link.open(self._status, self._hear)
            if self._options.discovery:
                link.subscribe([self._birth])
                self._held_until = time.monotonic() + HOLD_SECONDS if journal.follows_outage else 0.0
            await self._take_stock()
            if self._survey.is_outranked:
                await link.leave()
            elif self._options.discovery:
                await self._survey.check_discovery(self._options.discovery_prefix)
            while not self._survey.is_outranked:
                journal.has_changed, is_last = False, self._is_ending
                # Chosen before the states are, so that whoever hears an event finds its counts already there.
                events = self._due_events()
                await self._send_states()
                on_online()
                await self._send_events(events)
                await self._send_pictures()
                if is_last and not self._may_send_events():
                    await link.deliver([(self._status, b"offline")], retain=True)
                    await link.leave()
                    return
                await link.until(self._has_work, self._seconds_until_due())
                if self._was_declared_dead:
                    await self._take_stock()
            # If it had begun to report, its will now makes the other daemon take stock again.
            raise BrokerError(f'another sightd is the node "{self._notices.node}" there; give each its own node')
        finally:
            link.drop()

    def _has_work(self) -> bool:
        return self._journal.has_changed or self._is_ending or self._survey.is_outranked or self._may_send_events()

    def _seconds_until_due(self) -> float:
        now = time.monotonic()
        return (min(self._held_until, self._counts_due) if self._held_until > now else self._counts_due) - now

    async def _take_stock(self) -> None:
        self._was_declared_dead = False
        self._told = dict.fromkeys(await self._survey.leftovers(self._options.discovery_prefix))
        self._link.subscribe([self._status, f"{self._notices.base}/+/detection/set"])

    async def _send_states(self) -> None:
        if self._must_repeat:
            self._must_repeat, self._told = False, dict.fromkeys(self._told)
        if time.monotonic() >= self._counts_due:
            self._counts_due = time.monotonic() + REPEAT_SECONDS
            self._told |= dict.fromkeys(self._notices.expiring())
        # "online" comes last, or a state from before a crash would show for a moment.
        wanted = self._notices.states() | {self._status: b"online"}
        pictures = self._notices.pictures()
        stale = [topic for topic in self._told if topic not in wanted and topic not in pictures]
        await self._link.deliver(((topic, b"") for topic in stale), retain=True)
        for topic in stale:
            del self._told[topic]
        changes = {topic: payload for topic, payload in wanted.items() if self._told.get(topic) != payload}
        await self._link.deliver(changes.items(), retain=True)
        self._told |= changes

    def _may_send_events(self) -> bool:
        """At a reload, those that are held are left to the next output."""
        is_last_chance = self._is_ending and self._journal.users == 1
        return bool(self._journal.backlog) and (is_last_chance or time.monotonic() >= self._held_until)

    def _due_events(self) -> list[tuple[str, bytes]]:
        batch = self._journal.backlog.next_batch() if self._may_send_events() else []
        return [(f"{self._notices.base}/{path}", payload) for path, payload in batch]

    async def _send_events(self, events: list[tuple[str, bytes]]) -> None:
        self._journal.follows_outage &= time.monotonic() < self._held_until
        if events:
            await self._link.deliver(events, retain=False)
            self._journal.backlog.confirm()

    async def _send_pictures(self) -> None:
        for topic, jpeg in self._notices.pictures().items():
            if self._told.get(topic) is not jpeg:
                with self._pictures.sending(jpeg):
                    await self._link.deliver([(topic, jpeg)], retain=True)
                self._told[topic] = jpeg

    def _hear(self, message: IncomingMessage) -> None:
        self._survey.hear(message)
        # An old command must not act again.
        if message.is_replay:
            return
        if (message.topic, message.payload) == (self._birth, b"online"):
            self._held_until, self._must_repeat = 0.0, True
            self._journal.touch()
        elif message.topic == self._status and message.payload != b"online":
            # The will of an earlier connection, which the broker has only now given up.
            self._was_declared_dead = True
            self._journal.touch()
        elif (on := _COMMANDS.get(message.payload.strip().upper())) is not None:
            for view in self._journal.views.values():
                if message.topic == f"{self._notices.base}/{view.slug}/detection/set":
                    self._journal.host.set_detection(view.name, on=on)
