"""One POST, with one deadline from the connection to the answer, however slowly the server's bytes come."""

import contextlib
import http.client
import io
import socket
import ssl
import time
from collections.abc import Mapping
from typing import Any, cast

from sightd.plugins.outputs.webhook.address import Address

MAX_ANSWER_BYTES = 64 << 10
_BODY_SECONDS = 0.1


def post(
    address: Address, tls: ssl.SSLContext | None, headers: Mapping[str, str], body: bytes, seconds: float
) -> tuple[int, http.client.HTTPMessage]:
    """The answer's status and headers. Raises `OSError` or `HTTPException`."""
    places = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    # The resolver has timeouts of its own, and cannot be interrupted.
    deadline = time.monotonic() + seconds
    with contextlib.closing(http.client.HTTPConnection(address.host, address.port)) as connection:
        connection.sock = _connect(places, deadline)
        if tls:
            connection.sock.settimeout(_left_until(deadline))
            connection.sock = tls.wrap_socket(connection.sock, server_hostname=address.host)
        connection.sock.settimeout(_left_until(deadline))
        connection.request("POST", address.target.reveal(), body, headers)
        return _read_answer(_Incoming(connection.sock, deadline))


def _connect(places: list[Any], deadline: float) -> socket.socket:
    """Each address gets a share of the time, so that a dead IPv6 route leaves some for IPv4."""
    (family, kind, protocol, _, place), *others = places
    try:
        with contextlib.ExitStack() as on_failure:
            stream = on_failure.enter_context(socket.socket(family, kind, protocol))
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            stream.settimeout(_left_until(deadline) / len(places))
            stream.connect(place)
            on_failure.pop_all()
            return stream
    except OSError:
        if not others:
            raise
    return _connect(others, deadline)


def _read_answer(incoming: "_Incoming") -> tuple[int, http.client.HTTPMessage]:
    with http.client.HTTPResponse(cast(socket.socket, incoming), method="POST") as answer:
        answer.begin()
        while answer.status < 200:
            # http.client passes over 100, but takes 102 and 103 for the answer.
            answer.headers = cast(Any, None)
            answer.begin()
        # The status has decided. The body is read only so that the server sees no reset.
        incoming.deadline = min(incoming.deadline, time.monotonic() + _BODY_SECONDS)
        with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
            answer.read(MAX_ANSWER_BYTES)
        return answer.status, answer.headers


def _left_until(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


class _Incoming(io.RawIOBase):
    """Stands for the socket, whose own timeout would start anew with each byte."""

    def __init__(self, stream: socket.socket, deadline: float) -> None:
        self._stream, self.deadline = stream, deadline
        self._room = MAX_ANSWER_BYTES

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._room:
            raise http.client.LineTooLong("the answer")
        self._stream.settimeout(_left_until(self.deadline))
        count = self._stream.recv_into(buffer, min(len(buffer), self._room))
        self._room -= count
        return count
