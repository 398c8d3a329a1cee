"""The `mqtt` output. Its queue connects, retries and reports failures by calling `_send`."""

import contextlib
import math
from collections.abc import Callable
from typing import ClassVar

from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.core.rules import CameraRules
from sightd.imaging.jpeg import Picture
from sightd.plugins.context import OutputContext
from sightd.plugins.delivery import DAY, DeliveryError, QueuePolicy
from sightd.plugins.outputs.mqtt.cameras import CameraTopics, NodeState
from sightd.plugins.outputs.mqtt.connection import MAX_UNCONFIRMED
from sightd.plugins.outputs.mqtt.errors import BrokerError
from sightd.plugins.outputs.mqtt.names import ROOT
from sightd.plugins.outputs.mqtt.node import NodeStatus
from sightd.plugins.outputs.mqtt.options import MqttOptions
from sightd.plugins.outputs.mqtt.session import PICTURE_SIDE, REPEAT_SECONDS, Session
from sightd.plugins.outputs.mqtt.tls import load_tls_context

POLICY = QueuePolicy(
    capacity=20_000, drop_oldest=True, batch=MAX_UNCONFIRMED, max_age=DAY, max_pause=30.0, idle=REPEAT_SECONDS
)
_open_nodes: dict["MqttOutput", str] = {}


class MqttOutput:
    Options: ClassVar[type] = MqttOptions
    wants_context: ClassVar[bool] = True
    wants_status: ClassVar[bool] = True
    picture_interval: ClassVar[float] = 5.0
    context: OutputContext

    def __init__(self, options: MqttOptions) -> None:
        self.picture_side = PICTURE_SIDE if options.pictures else 0
        self._options = options
        self._session: Session | None = None

    def __str__(self) -> str:
        return f"mqtt{'s' if self._options.uses_tls else ''}://{self._options.broker}/{ROOT}/{self._options.node_name}"

    def open(self) -> None:
        _open_nodes[self] = self._options.node_name
        if self._options.ca_file or self._options.cert_file:
            load_tls_context(self._options)

    async def start(self, hello: Callable[[], Message]) -> None:
        self._state: NodeState = self.context.state.setdefault("node", NodeState())
        self.publish(hello())
        self.context.queue.start(self._send, POLICY)

    def publish(self, message: Message) -> None:
        kind, camera = message["type"], self._state.cameras.get(message.get("camera", ""))
        if kind == "hello":
            self._configure(message)
        elif kind == "event":
            self.context.queue.put_event(message)
            if camera:
                camera.note_event(message)
                if message["phase"] in ("start", "instant"):
                    camera.latest_event_id = message["id"]
        elif kind == "camera" and camera:
            camera.note_state(message)
        elif kind == "detections" and camera and camera.is_interrupted:
            camera.is_interrupted = False
        elif kind != "status" or NodeStatus.of(self.context) == self._state.status:
            return
        self.context.queue.wake()

    def publish_picture(self, event: Message, picture: Picture) -> None:
        camera = self._state.cameras.get(event["camera"])
        if camera and camera.latest_event_id == event["id"]:
            camera.next_picture = picture
            self.context.queue.wake()

    async def close(self) -> None:
        _open_nodes.pop(self, None)
        try:
            if self._session:
                with contextlib.suppress(BrokerError):
                    await self._session.close()
        finally:
            self._abort()

    def _configure(self, hello: Message) -> None:
        state, saved = self._state, self.context.saved
        state.version = hello["version"]
        state.cameras = {name: state.cameras.get(name) or CameraTopics(name, saved) for name in hello["cameras"]}
        for name, entry in hello["cameras"].items():
            rules = self.context.daemon.camera_rules(name) or CameraRules(name)
            state.cameras[name].configure(entry, rules, entry.get("labels", hello["labels"]))

    async def _send(self, events: list[Message]) -> None:
        try:
            if not self._session:
                tls = await self.context.run_blocking(load_tls_context, self._options)
                self._session = Session(self._options, self.context, self._state, _open_nodes.values())
                await self._session.open(tls)
            await self._session.send(events)
        except SightdError as error:
            self._abort()
            # The next connection ends the hold, once Home Assistant has had time to come back.
            self.context.queue.hold(math.inf)
            raise DeliveryError(f"the MQTT broker at {self._options.broker}: {error}") from None
        except BaseException:
            self._abort()
            raise

    def _abort(self) -> None:
        if self._session:
            self._session.connection.abort()
            self._session = None
