"""One connection to the broker. paho runs it in a thread, and everything here is used on the event loop."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable, Iterable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from sightd.plugins.outputs.mqtt.errors import BrokerError, explain_failure, explain_refusal
from sightd.plugins.outputs.mqtt.options import MqttOptions

KEEPALIVE_SECONDS = 15
MAX_UNCONFIRMED = 20


class _SingleUseClient(Client):
    """Its thread makes one attempt and reports what ended it, which paho's callbacks do not."""

    on_end: Callable[[Exception | None], None]

    def loop_forever(self, timeout: float = 1.0, retry_first_connection: bool = False) -> MQTTErrorCode:
        try:
            super().loop_forever(timeout, retry_first_connection=False)
            self.on_end(None)
        except Exception as cause:
            self.on_end(cause)
        return MQTTErrorCode.MQTT_ERR_NO_CONN


class Connection:
    """Once it has ended, whatever waits on it raises `BrokerError`. It never reconnects."""

    def __init__(
        self,
        options: MqttOptions,
        client_id: str,
        on_message: Callable[[MQTTMessage], None],
        on_end: Callable[[], None],
    ) -> None:
        self._options, self._on_end = options, on_end
        self._loop, self._activity = asyncio.get_running_loop(), asyncio.Event()
        self._problem: str | None = None
        self._is_accepted = False
        self._unconfirmed = 0
        client = self._client = _SingleUseClient(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        client.username_pw_set(options.username or None, options.password.reveal() if options.password else None)
        client.on_socket_open = lambda _client, _data, sock: self._prepare_socket(sock)
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._relay(self._note_answer, reason)
        client.on_message = lambda _client, _data, message: self._relay(on_message, message)
        client.on_publish = lambda *_: self._relay(self._note_confirmation)
        client.on_end = lambda cause: self._relay(self._note_end, explain_failure(cause, options))

    async def open(self, status_topic: str, tls: ssl.SSLContext | None) -> None:
        self._client.will_set(status_topic, "offline", qos=1, retain=True)
        if tls:
            self._client.tls_set_context(tls)
        # The name is then looked up in paho's daemon thread, so a name server that hangs cannot delay the exit.
        self._client.connect_async(self._options.host, self._options.broker_port, KEEPALIVE_SECONDS)
        self._client.loop_start()
        await self.wait_until(lambda: self._is_accepted)

    async def wait_until(self, condition: Callable[[], object], max_silence: float | None = None) -> None:
        """Raises `TimeoutError` if the broker first stays silent for `max_silence` seconds."""
        while not self._problem and not condition():
            self._activity.clear()
            async with asyncio.timeout(max_silence):
                await self._activity.wait()
        if self._problem:
            raise BrokerError(self._problem)

    def subscribe(self, *filters: str) -> None:
        self._client.subscribe([(topic_filter, 0) for topic_filter in filters])

    def unsubscribe(self, *filters: str) -> None:
        self._client.unsubscribe(list(filters))

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        self._unconfirmed += 1
        self._client.publish(topic, payload, qos=1, retain=retain)

    async def deliver(self, messages: Iterable[tuple[str, bytes]], *, retain: bool) -> None:
        """Returns when the broker has confirmed them all."""
        for topic, payload in messages:
            await self.wait_until(lambda: self._unconfirmed < MAX_UNCONFIRMED)
            self.publish(topic, payload, retain=retain)
        await self.wait_until(lambda: not self._unconfirmed)

    async def disconnect(self) -> None:
        """Ends it in order, so that the broker discards the will."""
        self._client.disconnect()
        with contextlib.suppress(BrokerError):
            await self.wait_until(lambda: False)

    def abort(self) -> None:
        """Ends it at once, so that the broker publishes the will. Nothing may be called afterwards."""
        self._problem = "the connection was closed"
        if isinstance(sock := self._client.socket(), socket.socket):
            with contextlib.suppress(OSError):
                # A TLS socket's own method would switch encryption off under paho's thread.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)
        # paho frees its sockets only with the client, which a reference cycle would keep.
        del self._client

    def _prepare_socket(self, sock: Any) -> None:
        if self._problem:
            raise BrokerError(self._problem)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _relay(self, function: Callable[..., None], *arguments: object) -> None:
        """Passes a call from paho's thread to the event loop, which may have closed."""

        def call() -> None:
            if not self._problem:
                function(*arguments)
                self._activity.set()

        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(call)

    def _note_answer(self, reason: ReasonCode) -> None:
        self._is_accepted = not reason.is_failure
        if reason.is_failure:
            self._problem = explain_refusal(reason, self._options)

    def _note_confirmation(self) -> None:
        self._unconfirmed -= 1

    def _note_end(self, explanation: str) -> None:
        self._problem = "the connection was lost" if self._is_accepted else explanation
        self._on_end()
