"""Clients of every kind that visit a daemon once. Each raises if it does not get its answer."""

import json
import socket
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import sightd
from tests.support.outputs.recorders import call, exchange, form, handshake, tensor_parts, zmq_caller
from tests.support.outputs.web import fetch

TOKEN = "for-this-benchmark-only"
_RESET = struct.pack("ii", 1, 0)


@dataclass(frozen=True)
class Clients:
    path: Path
    web: int
    deepstack: int
    frigate: str
    camera: str
    jpeg: bytes

    def kinds(self) -> dict[str, Callable[[], None]]:
        return {
            "subscribers": self._subscribe,
            "hasty subscribers": self._touch_socket,
            "pages": partial(self._get, "/"),
            "health checks": partial(self._get, "/healthz"),
            "scrapes": partial(self._get, "/metrics"),
            "event lists": self._list_events,
            "wrong addresses": partial(self._get, "/missing", 404),
            "strangers": self._get_without_token,
            "message streams": partial(self._read_and_reset, "/messages"),
            "viewers": partial(self._read_and_reset, "/page/live"),
            "reset connections": partial(self._read_and_reset, "/page/style.css"),
            "abandoned pictures": partial(
                self._send_and_leave, self.web, self._head(f"/picture.jpg?camera={self.camera}")
            ),
            "silent connections": partial(self._send_and_leave, self.web, b""),
            "abandoned forms": partial(
                self._send_and_leave,
                self.deepstack,
                b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n1",
            ),
            "posted pictures": partial(self._post, self.jpeg, 200),
            "posted junk": partial(self._post, self.jpeg[:1000], 400),
            "handshakes": self._greet,
            "tensors": self._send_tensor,
        }

    def _subscribe(self) -> None:
        messages = sightd.subscribe(self.path, types=["event"])
        assert next(messages)["type"] == "hello"
        messages.close()

    def _touch_socket(self) -> None:
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(self.path))

    def _get(self, target: str, status: int = 200) -> None:
        assert fetch(self.web, target, Authorization=f"Bearer {TOKEN}").status in (status, 503)

    def _get_without_token(self) -> None:
        assert fetch(self.web, "/metrics").status == 401

    def _list_events(self) -> None:
        for event in fetch(self.web, f"/events?token={TOKEN}").json()["events"][:1]:
            assert fetch(self.web, f"/page/events/{event['id']}.jpg?token={TOKEN}").status in (200, 404)

    def _head(self, target: str) -> bytes:
        return f"GET {target} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()

    def _read_and_reset(self, target: str) -> None:
        with socket.create_connection(("127.0.0.1", self.web), 60) as client:
            client.sendall(self._head(target))
            assert b" 200 " in client.recv(100)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)

    def _send_and_leave(self, port: int, data: bytes) -> None:
        with socket.create_connection(("127.0.0.1", port), 60) as client:
            client.sendall(data)

    def _post(self, image: bytes, status: int) -> None:
        assert call(self.deepstack, *form(image=image))[0] in (status, 503)

    def _greet(self) -> None:
        with zmq_caller(self.frigate) as caller:
            assert handshake(caller)["model_loaded"]

    def _send_tensor(self) -> None:
        with zmq_caller(self.frigate) as caller:
            reply = exchange(caller, tensor_parts(np.zeros((1, 320, 320, 3), np.uint8)))
            assert len(reply) == 1 or "busy" in json.loads(reply[0])["error"]
