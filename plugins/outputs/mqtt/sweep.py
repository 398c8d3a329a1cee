"""The start of a connection: is the node's name free, and what have earlier runs left on the broker?"""

import asyncio
import contextlib
import json
import logging
from collections.abc import Container

from paho.mqtt.client import MQTTMessage

from sightd.core.messages import Message
from sightd.plugins.outputs.mqtt.cameras import NodeState
from sightd.plugins.outputs.mqtt.connection import Connection
from sightd.plugins.outputs.mqtt.errors import BrokerError
from sightd.plugins.outputs.mqtt.names import ROOT, config_filter
from sightd.plugins.outputs.mqtt.options import DISCOVERY_PREFIX, NODE_NAME, MqttOptions

log = logging.getLogger(__name__)

ANSWER_SECONDS = 1.0
ECHO_SECONDS = 10.0


class Sweep:
    """A daemon publishes its run's id on `claim`, and one that started earlier under that name answers with its own.

    The echo of a claim also marks the end of the retained messages, for which MQTT has no sign.
    """

    def __init__(self, connection: Connection, options: MqttOptions, state: NodeState, in_use: Container[str]) -> None:
        """`in_use` has the nodes of all this daemon's outputs, which are nobody's former names even while offline."""
        self.is_name_taken = False
        self._connection, self._options, self._state, self._in_use = connection, options, state, in_use
        self._base = f"{ROOT}/{options.node_name}"
        self._claim = f"{self._base}/claim"
        self._received: dict[str, bytes] | None = None
        self._fetches, self._awaited_echo = 0, b""

    def receive(self, message: MQTTMessage) -> None:
        if message.topic != self._claim or message.retain:
            if self._received is not None and (message.retain or message.topic.endswith("/claim")):
                self._received[message.topic] = bytes(message.payload)
            return
        theirs, ours = message.payload.partition(b" ")[0], self._state.run_id.encode()
        if message.payload == self._awaited_echo:
            self._awaited_echo = b""
        self.is_name_taken |= b"" < theirs < ours
        if theirs > ours:
            self._connection.publish(self._claim, ours)

    async def find_topics(self, about: Message) -> dict[str, bytes]:
        """Returns the retained topics that this node must renew or clear, and restores the cameras from them."""
        self._connection.subscribe(self._claim)
        # A user may have the right to the node's own topics alone.
        found = await self._fetch(f"{ROOT}/+/about", f"{ROOT}/+/status", f"{self._base}/about", f"{self._base}/status")
        if found.get(f"{self._base}/status") == b"online":
            # Either another daemon has the name, or the last one lost its power and the broker has yet to notice.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ANSWER_SECONDS):
                    await self._connection.wait_until(lambda: self.is_name_taken)
        if self.is_name_taken:
            return {}
        configs: dict[str, bytes] = {}
        states: dict[str, bytes] = {}
        for node in [*self._former_nodes(found, about), self._options.node_name]:
            earlier = read_about(found.get(f"{ROOT}/{node}/about", b"")) or about
            prefixes = {about["discovery_prefix"], earlier["discovery_prefix"]}
            configs |= await self._fetch(*(config_filter(prefix, node) for prefix in prefixes))
            states |= await self._fetch(f"{ROOT}/{node}/#")
        if self._options.discovery:
            await self._check_discovery_rights()
        if not self._state.is_restored:
            self._state.is_restored = True
            by_path = {topic.split("/", 2)[-1]: payload for topic, payload in states.items()}
            for camera in self._state.cameras.values():
                camera.restore(by_path)
        # `about` is cleared last, so that a sweep that is cut short is taken up again.
        order = sorted(states, key=lambda topic: (topic.endswith("/about"), topic.endswith("/status")))
        return configs | {topic: states[topic] for topic in order}

    async def _check_discovery_rights(self) -> None:
        """MQTT 3.1.1 confirms even what the broker discards, so only an echo shows that entities get through."""
        prefix, own = self._options.discovery_prefix, f"{ROOT}-{self._options.node_name}"
        advice = f"let this user read and write {prefix}/+/{own}/#, or set discovery: false"
        probe = f"{prefix}/sensor/{own}/claim"
        received = await self._fetch(probe, probe=probe, problem=f"it hung up at a topic for Home Assistant; {advice}")
        lacks_rights = probe not in received
        if lacks_rights and not self._state.lacks_discovery_rights:
            log.error("the MQTT broker withholds a topic for Home Assistant, which may miss entities; %s", advice)
        self._state.lacks_discovery_rights = lacks_rights

    def _former_nodes(self, found: dict[str, bytes], about: Message) -> list[str]:
        """Returns the offline nodes under which this board reported one of its cameras."""
        nodes = []
        for topic, payload in found.items():
            node = topic.removeprefix(f"{ROOT}/").removesuffix("/about")
            if node in self._in_use or not NODE_NAME.fullmatch(node) or not (other := read_about(payload)):
                continue
            shares_camera = any(camera in other["cameras"] for camera in about["cameras"])
            if other["board"] == about["board"] and shares_camera and found.get(f"{ROOT}/{node}/status") != b"online":
                log.info('the MQTT node "%s" takes the place of "%s"', self._options.node_name, node)
                nodes.append(node)
        return nodes

    async def _fetch(self, *filters: str, probe: str = "", problem: str = "") -> dict[str, bytes]:
        """Returns the retained messages under the filters, and an empty one on `probe` if the broker passes that on."""
        received: dict[str, bytes] = {}
        self._fetches += 1
        self._received, self._awaited_echo = received, f"{self._state.run_id} {self._fetches}".encode()
        self._connection.subscribe(*filters)
        if probe:
            self._connection.publish(probe, b"")
        self._connection.publish(self._claim, self._awaited_echo)
        try:
            await self._connection.wait_until(lambda: not self._awaited_echo, max_silence=ECHO_SECONDS)
        except (BrokerError, TimeoutError) as cause:
            # A broker refuses a topic by keeping silent, or by hanging up at its first use.
            if isinstance(cause, BrokerError) and self._fetches > 1 and not probe:
                raise
            raise BrokerError(problem or f"it passes nothing on; let this user read and write {self._base}/#") from None
        self._connection.unsubscribe(*filters)
        self._received = None
        return received


def read_about(payload: bytes) -> Message | None:
    """Returns the content of a node's `about` topic if it is valid, since anyone may have written it."""
    try:
        about: Message = json.loads(payload)
    except (ValueError, RecursionError):
        return None
    match about:
        case {"board": str(), "cameras": list(), "discovery_prefix": str(prefix)} if DISCOVERY_PREFIX.fullmatch(prefix):
            return about
    return None
