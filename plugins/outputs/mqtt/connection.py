"""One connection to the broker, driven by the event loop. It never reconnects, so paho keeps no queue of its own."""

import asyncio
import contextlib
import socket
import ssl
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from sightd.plugins.outputs.mqtt.errors import BrokerError, connect_fault, no_welcome, refusal
from sightd.plugins.outputs.mqtt.options import MqttOptions
from sightd.plugins.outputs.mqtt.tls import full_context

KEEPALIVE_SECONDS = 15
_GOODBYE_SECONDS = 2.0
_WINDOW = 20


@dataclass(frozen=True)
class IncomingMessage:
    topic: str
    payload: bytes
    is_replay: bool
    """It comes from the broker's store of retained messages, and not from a client just now."""


class Link:
    """`news` is set whenever something has happened, and whoever else wants `until` to look again may set it."""

    def __init__(self, options: MqttOptions, client_id: str, news: asyncio.Event) -> None:
        self._options, self._news = options, news
        self._loop = asyncio.get_running_loop()
        self._client = Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        self._socket: socket.socket | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._fault: str | None = None
        self._is_welcome = False
        self._unconfirmed = 0

    async def open(self, status_topic: str, hear: Callable[[IncomingMessage], None]) -> None:
        client, options = self._client, self._options
        client.will_set(status_topic, "offline", qos=1, retain=True)
        if options.username:
            client.username_pw_set(options.username, options.password.reveal() if options.password else None)
        # With this set, paho writes nothing until the event loop asks it to.
        client.on_socket_register_write = lambda *_: None
        dialled: Future[None] = Future()
        # Not the loop's executor: the process would wait at its exit for a name server that hangs.
        threading.Thread(target=self._dial, args=(dialled,), name="mqtt", daemon=True).start()
        try:
            await asyncio.wrap_future(dialled)
        except asyncio.CancelledError:
            dialled.add_done_callback(lambda _: self._hang_up())
            raise
        sock = client.socket()
        assert isinstance(sock, socket.socket)
        self._socket = sock
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._note_answer(reason)
        client.on_message = lambda _client, _data, it: hear(IncomingMessage(it.topic, bytes(it.payload), it.retain))
        client.on_publish = lambda *_: self._note_confirmation()
        client.on_socket_close = lambda *_: self.drop()
        client.on_socket_register_write = lambda *_: self._watch_writes(on=True)
        client.on_socket_unregister_write = lambda *_: self._watch_writes(on=False)
        self._loop.add_reader(sock, self._read)
        self._watch_writes(on=True)
        self._keep_alive()
        await self.until(lambda: self._is_welcome)

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """False if the time ran out. Raises `BrokerError` once the connection is over."""
        try:
            async with asyncio.timeout(seconds):
                while not self._fault and not condition():
                    self._news.clear()
                    await self._news.wait()
        except TimeoutError:
            return False
        if self._fault:
            raise BrokerError(self._fault)
        return True

    def subscribe(self, filters: Iterable[str]) -> None:
        self._client.subscribe([(it, 0) for it in filters])

    def unsubscribe(self, filters: Iterable[str]) -> None:
        self._client.unsubscribe(list(filters))

    def tell(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        self._unconfirmed += 1
        self._client.publish(topic, payload, qos=1, retain=retain)

    async def deliver(self, messages: Iterable[tuple[str, bytes]], *, retain: bool) -> None:
        """Returns when the broker has confirmed them all."""
        for topic, payload in messages:
            await self.until(lambda: self._unconfirmed < _WINDOW)
            self.tell(topic, payload, retain=retain)
        await self.until(lambda: not self._unconfirmed)

    async def leave(self) -> None:
        """With a goodbye, so that the broker forgets the will."""
        if not self._socket:
            return
        # paho closes at once. With anything unread that resets the connection, and the broker may miss the goodbye.
        with socket.fromfd(self._socket.fileno(), self._socket.family, self._socket.type) as copy:
            copy.setblocking(False)
            self._client.disconnect()
            self._client.loop_write()
            self.drop()
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    while await self._loop.sock_recv(copy, 65_536):
                        pass

    def drop(self) -> None:
        self._fault = self._fault or ("the connection was lost" if self._is_welcome else no_welcome(self._options))
        self._news.set()
        if self._timer:
            self._timer.cancel()
        if sock := self._socket:
            self._socket = self._client.on_socket_close = None
            self._loop.remove_reader(sock)
            self._loop.remove_writer(sock)
            sock.close()

    def _dial(self, dialled: Future[None]) -> None:
        if not dialled.set_running_or_notify_cancel():
            return
        try:
            if self._options.uses_tls:
                self._client.tls_set_context(full_context(self._options))
            self._client.connect(self._options.host, self._options.broker_port, KEEPALIVE_SECONDS)
        except Exception as cause:
            dialled.set_exception(BrokerError(connect_fault(cause, self._options)))
        else:
            dialled.set_result(None)

    def _hang_up(self) -> None:
        if sock := self._client.socket():
            sock.close()

    def _read(self) -> None:
        try:
            self._client.loop_read()
            # What TLS has already decrypted does not make the socket readable.
            while isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
                self._client.loop_read()
        except Exception:
            # paho raises all sorts at a peer that does not speak MQTT.
            self.drop()
        self._news.set()

    def _watch_writes(self, *, on: bool) -> None:
        if self._socket and on:
            self._loop.add_writer(self._socket, self._client.loop_write)
        elif self._socket:
            self._loop.remove_writer(self._socket)

    def _keep_alive(self) -> None:
        self._timer = self._loop.call_later(1, self._keep_alive)
        self._client.loop_misc()

    def _note_answer(self, reason: ReasonCode) -> None:
        self._is_welcome = not reason.is_failure
        if reason.is_failure:
            self._fault = refusal(reason, self._options)

    def _note_confirmation(self) -> None:
        self._unconfirmed -= 1
