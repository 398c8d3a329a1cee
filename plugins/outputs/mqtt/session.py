"""Keeps the broker up to date for as long as one connection lasts."""

import asyncio
import ssl
import time
from collections.abc import Container

from paho.mqtt.client import MQTTMessage

from sightd.core.messages import Message, to_json
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.mqtt.cameras import CameraTopics, NodeState
from sightd.plugins.outputs.mqtt.connection import Connection
from sightd.plugins.outputs.mqtt.discovery import EXPIRY_SECONDS, discovery_configs
from sightd.plugins.outputs.mqtt.errors import BrokerError
from sightd.plugins.outputs.mqtt.names import ROOT, board_id, event_path, slug
from sightd.plugins.outputs.mqtt.node import NodeStatus, node_topics
from sightd.plugins.outputs.mqtt.options import MqttOptions
from sightd.plugins.outputs.mqtt.sweep import Sweep

# After a broker's restart Home Assistant tries every 10 seconds, and would miss events sent before it is back.
HOLD_SECONDS = 15.0
REPEAT_SECONDS = EXPIRY_SECONDS / 3
PICTURE_SIDE = 960
PICTURE_PAUSE_SECONDS = 2.0
_COMMANDS = {b"ON": True, b"OFF": False}


class Session:
    """States are not queued: each call of `send` publishes those that differ from what the broker has."""

    def __init__(self, options: MqttOptions, context: OutputContext, state: NodeState, in_use: Container[str]) -> None:
        self._options, self._context, self._state, self._board = options, context, state, board_id()
        self._base, self._birth = f"{ROOT}/{options.node_name}", f"{options.discovery_prefix}/status"
        self._status, self._arm = f"{self._base}/status", f"{self._base}/armed/set"
        client_id = f"{ROOT}-{options.node_name}-{state.run_id[-8:]}"
        self.connection = Connection(options, client_id, self._receive, on_end=context.queue.wake)
        self._sweep = Sweep(self.connection, options, state, in_use)
        self._retained: dict[str, bytes | None] = {}
        """What the broker has. A payload of None must be sent again, or cleared."""
        self._must_sweep = True
        self._counts_due = self._pictures_due = 0.0

    async def open(self, tls: ssl.SSLContext | None) -> None:
        await self.connection.open(self._status, tls)
        self._context.queue.hold(HOLD_SECONDS if self._options.discovery and self._context.queue.is_held else 0)
        if self._options.discovery:
            self.connection.subscribe(self._birth)

    async def send(self, events: list[Message]) -> None:
        """The states go first, so that whoever gets an event finds its counts already there."""
        if self._must_sweep:
            self._must_sweep = False
            found = await self._sweep.find_topics(self._about())
            self._retained = dict.fromkeys(found)
            if not self._sweep.is_name_taken:
                self._obey_retained(found)
                self.connection.subscribe(self._status, self._arm, f"{self._base}/+/detection/set")
        if self._sweep.is_name_taken:
            # If this daemon has begun to report, its will makes the other one sweep again.
            if not self._retained:
                await self.connection.disconnect()
            raise BrokerError(f'another sightd is the node "{self._options.node_name}" there; give each its own node')
        await self._send_states()
        if events:
            messages = [(f"{self._base}/{path}", payload) for path, payload in map(event_message, events)]
            await self.connection.deliver(messages, retain=False)
            # Pictures get a call of their own, so that one that fails does not repeat events.
            self._context.queue.wake()
        else:
            await self._send_pictures()

    async def close(self) -> None:
        if not self._sweep.is_name_taken:
            await self._send_states()
            await self.connection.deliver([(self._status, b"offline")], retain=True)
        await self.connection.disconnect()

    def _about(self) -> Message:
        """A later run finds this one's topics by it, whatever its own options are."""
        prefix = self._options.discovery_prefix
        return {"board": self._board, "cameras": list(self._state.cameras), "discovery_prefix": prefix}

    def _obey_retained(self, found: dict[str, bytes]) -> None:
        """An old command can only do what is safe: arm the alerts, or turn off detection, which guards privacy.

        So can the detection's own retained state when sightd has no record of it, as after its state folder was lost.
        """
        if _read_command(found.get(self._arm, b"")):
            self._context.daemon.set_armed(True)
        paths = ("detection/set",) if self._context.saved.get("has_connected") else ("detection/set", "detection")
        self._context.saved["has_connected"] = True
        for camera in self._state.cameras.values():
            if any(_read_command(found.get(f"{self._base}/{camera.slug}/{path}", b"")) is False for path in paths):
                self._switch(camera, on=False)

    def _obey(self, topic: str, *, on: bool) -> None:
        # MQTT does not tell a subscriber whether a new message is retained, so its topic is cleared in any case.
        if topic == self._arm:
            self._retained[topic] = None
            self._context.daemon.set_armed(on)
            self._context.queue.wake()
        for camera in self._state.cameras.values():
            if topic == self._command_topic(camera):
                self._retained[topic] = None
                self._switch(camera, on=on)

    def _switch(self, camera: CameraTopics, *, on: bool) -> None:
        # The daemon confirms it only later, and until then "ON" must not go out, nor the command be cleared.
        camera.is_detecting &= on
        self._context.daemon.set_detection(camera.name, on=on)

    def _command_topic(self, camera: CameraTopics) -> str:
        return f"{self._base}/{camera.slug}/detection/set"

    async def _send_states(self) -> None:
        cameras = list(self._state.cameras.values())
        if self._options.discovery and time.monotonic() >= self._counts_due:
            self._counts_due = self._wake_in(REPEAT_SECONDS)
            for camera in cameras:
                self._retained |= {f"{self._base}/{camera.slug}/{path}": None for path in camera.counts()}
        about = {f"{self._base}/about": to_json(self._about()).encode()}
        self._state.status = NodeStatus.of(self._context)
        node = node_topics(self._state.status, self._options, self._state.version)
        totals = [camera.totals() for camera in cameras]
        # "online" comes last, or a state from before a crash would show for a moment.
        wanted = about | retained_states(self._state, self._options) | node | {self._status: b"online"}
        kept = wanted.keys() | {topic for topic, camera in self._picture_topics() if camera.jpeg}
        # A retained "OFF" stays until detection is switched on.
        kept |= {self._command_topic(camera) for camera in cameras if not camera.is_detecting}
        stale = {topic: b"" for topic in self._retained if topic not in kept}
        changes = {topic: payload for topic, payload in wanted.items() if self._retained.get(topic) != payload}
        self._retained = {topic: payload for topic, payload in self._retained.items() if topic in kept} | changes
        await self.connection.deliver((stale | changes).items(), retain=True)
        for camera, confirmed in zip(cameras, totals, strict=True):
            camera.confirm(confirmed)

    def _picture_topics(self) -> list[tuple[str, CameraTopics]]:
        cameras = self._state.cameras.values() if self._options.pictures else ()
        return [(f"{self._base}/{camera.slug}/picture", camera) for camera in cameras]

    async def _send_pictures(self) -> None:
        is_due = time.monotonic() >= self._pictures_due
        for topic, camera in self._picture_topics():
            if is_due and (picture := camera.next_picture):
                camera.next_picture, self._pictures_due = None, self._wake_in(PICTURE_PAUSE_SECONDS)
                camera.jpeg = await self._context.run_blocking(picture.render, PICTURE_SIDE)
            if (jpeg := camera.jpeg) and self._retained.get(topic) != jpeg:
                self._retained[topic] = jpeg
                try:
                    await self.connection.deliver([(topic, jpeg)], retain=True)
                except BrokerError:
                    # A broker hangs up on a message that is too large for it, so the picture is not tried again.
                    camera.jpeg = None
                    advice = "if the broker limits a message's size, raise that or set pictures: false"
                    raise BrokerError(f"the connection broke on a picture; {advice}") from None

    def _wake_in(self, seconds: float) -> float:
        """Has `send` called after that long, and returns the time when that is due."""
        due = time.monotonic() + seconds
        asyncio.get_running_loop().call_later(seconds, self._context.queue.wake)
        return due

    def _receive(self, message: MQTTMessage) -> None:
        self._sweep.receive(message)
        # An old command must not act again.
        if message.retain:
            return
        if (message.topic, message.payload) == (self._birth, b"online"):
            self._retained = dict.fromkeys(self._retained)
            self._context.queue.hold(0)
        elif message.topic == self._status and message.payload != b"online":
            # It is the will of an earlier connection, which the broker has only now given up.
            self._must_sweep = True
        elif (on := _read_command(bytes(message.payload))) is not None:
            self._obey(message.topic, on=on)
        if self._must_sweep or self._sweep.is_name_taken:
            self._context.queue.wake()


def _read_command(payload: bytes) -> bool | None:
    return _COMMANDS.get(payload.strip().upper())


def event_message(event: Message) -> tuple[str, bytes]:
    """Returns its topic below the node's, and its payload."""
    path = event_path(event["kind"], event.get("zone", event.get("line")))
    payload = to_json(event | {"event_type": event.get("direction", event["phase"])})
    return f"{slug(event['camera'])}/{path}", payload.encode()


def retained_states(state: NodeState, options: MqttOptions) -> dict[str, bytes]:
    """Returns the cameras' entities and states by their topics. Each entity comes before its state."""
    topics: dict[str, bytes] = {}
    for camera in state.cameras.values():
        if options.discovery:
            camera.configs = camera.configs or discovery_configs(camera, options, state.version)
            topics |= camera.configs
        base = f"{ROOT}/{options.node_name}/{camera.slug}"
        topics |= {f"{base}/{path}": payload.encode() for path, payload in camera.states().items()}
    return topics
