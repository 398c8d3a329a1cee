"""The start of a connection: is the node's name free, and what have earlier runs left on the broker?"""

import logging
from collections.abc import Iterator

from sightd.plugins.outputs.mqtt.connection import IncomingMessage, Link
from sightd.plugins.outputs.mqtt.errors import BrokerError
from sightd.plugins.outputs.mqtt.names import ROOT, config_filter
from sightd.plugins.outputs.mqtt.options import NODE_NAME
from sightd.plugins.outputs.mqtt.retained import RetainedTopics, read_about
from sightd.plugins.outputs.mqtt.state import MqttState

log = logging.getLogger(__name__)

RIVAL_SECONDS = 1.0
ECHO_SECONDS = 10.0
_MAX_BYTES = 64_000_000


class RetainedSync:
    """A daemon says its run on the `claim` topic, and one that started earlier under that name answers with its own.

    The echo of a claim also marks the end of the retained messages, for which MQTT has no sign.
    """

    def __init__(self, link: Link, journal: MqttState, notices: RetainedTopics) -> None:
        self.is_outranked = False
        self._link, self._journal, self._notices = link, journal, notices
        self._claim = f"{notices.base}/claim"
        self._found: dict[str, bytes] | None = None
        self._room = _MAX_BYTES
        self._asked, self._echo = 0, b""
        self._unheard: str | None = None

    def hear(self, message: IncomingMessage) -> None:
        if message.is_replay:
            if self._found is not None and (size := len(message.topic) + len(message.payload)) <= self._room:
                self._found[message.topic] = message.payload
                self._room -= size
        elif message.topic == self._unheard:
            self._unheard = None
        elif message.topic == self._claim:
            theirs, ours = message.payload.partition(b" ")[0], self._journal.run.encode()
            if theirs == ours:
                self._echo = max(self._echo, message.payload)
            elif theirs > ours:
                self._link.tell(self._claim, ours)
            elif theirs:
                self.is_outranked = True

    async def leftovers(self, discovery_prefix: str) -> list[str]:
        """The retained topics that are this daemon's to keep or clear. Lets the journal carry on from them."""
        base, node = self._notices.base, self._notices.node
        self._room = _MAX_BYTES
        self._link.subscribe([self._claim])
        fleet = await self._retained([f"{ROOT}/+/about", f"{ROOT}/+/status", f"{base}/about", f"{base}/status"])
        if fleet.get(f"{base}/status") == b"online":
            # Either another daemon has the name, or the last one lost its power and the broker has yet to notice.
            await self._link.until(lambda: self.is_outranked, RIVAL_SECONDS)
        if self.is_outranked:
            return []
        nodes = [*self._former_nodes(fleet), node]
        abouts = filter(None, (read_about(fleet.get(f"{ROOT}/{it}/about", b"")) for it in nodes))
        prefixes = {discovery_prefix, *(about.discovery_prefix for about in abouts)}
        configs = await self._retained([config_filter(prefix, it) for prefix in prefixes for it in nodes])
        states: dict[str, bytes] = {}
        for it in nodes:
            states |= await self._retained([f"{ROOT}/{it}/#"])
        self._journal.recall({topic.split("/", 2)[-1]: payload for topic, payload in states.items()})
        # An `about` goes last, so that a clearing that is cut short is taken up again.
        return [*configs, *sorted(states, key=lambda topic: topic.endswith("/about"))]

    async def check_discovery(self, prefix: str) -> None:
        """MQTT 3.1.1 confirms even what the broker throws away, so only an echo shows that entities get through."""
        own = f"{ROOT}-{self._notices.node}"
        advice = f"let this user read and write {prefix}/+/{own}/#, or set discovery: false"
        self._unheard = probe = f"{prefix}/sensor/{own}/claim"
        self._link.subscribe([probe])
        self._link.tell(probe, b"")
        try:
            await self._retained([probe])
        except BrokerError:
            raise BrokerError(f"it hung up at a topic for Home Assistant; {advice}") from None
        lacked_rights, self._journal.lacks_rights = self._journal.lacks_rights, bool(self._unheard)
        if self._unheard and not lacked_rights:
            log.error("the MQTT broker withholds a topic for Home Assistant, which may miss entities; %s", advice)

    def _former_nodes(self, fleet: dict[str, bytes]) -> Iterator[str]:
        """The names under which this board reported these cameras before."""
        for topic, payload in fleet.items():
            node = topic.removeprefix(f"{ROOT}/").removesuffix("/about")
            about = read_about(payload) if node != self._notices.node and NODE_NAME.fullmatch(node) else None
            is_ours = about and about.board == self._notices.board and self._journal.views.keys() & about.cameras
            if is_ours and fleet.get(f"{ROOT}/{node}/status") != b"online":
                log.info('the MQTT node "%s" takes the place of "%s"', self._notices.node, node)
                yield node

    async def _retained(self, filters: list[str]) -> dict[str, bytes]:
        self._asked += 1
        question = f"{self._journal.run} {self._asked:06d}".encode()
        found: dict[str, bytes] = {}
        self._found = found
        self._link.subscribe(filters)
        self._link.tell(self._claim, question)
        if not await self._is_echoed(question):
            raise BrokerError(f"it passes nothing on; let this user read and write {self._notices.base}/#")
        self._link.unsubscribe(filters)
        self._found = None
        return found

    async def _is_echoed(self, question: bytes) -> bool:
        """A broker refuses a topic by keeping silent, or by hanging up."""
        try:
            while True:
                room = self._room
                if await self._link.until(lambda: self._echo == question, ECHO_SECONDS):
                    return True
                # While retained messages arrive, it is only slow.
                if room == self._room:
                    return False
        except BrokerError:
            if self._echo:
                raise
            return False
