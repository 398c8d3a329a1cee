import asyncio
import contextlib
import json
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from sightd.core.errors import ConfigError, SightdError
from sightd.core.secret import Secret
from sightd.daemon.configuration import resolve_config
from sightd.plugins.outputs.common.http import connection
from sightd.plugins.outputs.common.http.listener import Listener
from sightd.plugins.outputs.common.http.names import OwnNames
from sightd.plugins.outputs.common.http.options import ListenOptions
from tests.support.servers import free_port
from tests.support.web import fetch, in_loop

HEAD = b" HTTP/1.1\r\nHost: localhost\r\n"


async def measure(request):
    return JSONResponse({"bytes": len(await request.body())})


async def fail(request):
    raise RuntimeError("broken")


async def flood(request):
    return Response(bytes(8 << 20))


def make_listener(port):
    app = Starlette(routes=[Route("/", measure, methods=["GET", "POST"]), Route("/fail", fail), Route("/big", flood)])
    return Listener(
        "some",
        ListenOptions(port=port),
        app,
        refuse=lambda status, reason: JSONResponse({"why": reason}, status),
        most_connections=2,
        most_body_bytes=10,
    )


@contextlib.asynccontextmanager
async def listening():
    """Yields a function that connects and sends, and the port."""
    listener, writers = make_listener(port := free_port()), []

    async def send(data):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writers.append(writer)
        writer.write(data)
        return reader, writer

    listener.open()
    await listener.started()
    try:
        async with asyncio.timeout(60):
            yield send, port
    finally:
        for writer in writers:
            writer.close()
        await listener.close()


async def answer_on(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(await reader.readuntil(b"}"))


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        (b"\x16\x03\x01 not http\r\n\r\n", 400, "not a valid"),
        (b"GET /" + HEAD + b"X: " + b"x" * 70_000, 400, "not a valid"),
        (b"POST /" + HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400, "not a valid"),
        (b"GET / HTTP/1.1\r\nHost: other.example\r\n\r\n", 403, "allowed_hosts"),
        (b"GET /" + HEAD + b"Origin: http://other.example\r\n\r\n", 403, "Origin"),
        (b"GET /missing" + HEAD + b"\r\n", 404, "Not Found"),
        (b"POST /" + HEAD + b"Content-Length: 11\r\n\r\n", 413, "10 bytes"),
        (b"POST /" + HEAD + b"Transfer-Encoding: chunked\r\n\r\n6\r\n123456\r\n6\r\n123456\r\n", 413, "10 bytes"),
        (b"GET /fail" + HEAD + b"\r\n", 500, "internal"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
@in_loop
async def test_refusals_have_the_outputs_own_form(request_, status, words, caplog):
    async with listening() as (send, _):
        found, body = await answer_on((await send(request_))[0])
        assert (found, words in body["why"]) == (status, True)
        reader, _ = await send(b"POST /" + HEAD + b"Content-Length: 10\r\n\r\n0123456789")
        assert await answer_on(reader) == (200, {"bytes": 10})
    assert len(caplog.records) == (status == 500)


@in_loop
async def test_a_client_that_sends_a_whole_large_body_first_still_gets_its_answer():
    async with listening() as (_, port):
        assert (await asyncio.to_thread(fetch, port, "/", "POST", bytes(8 << 20))).status == 413


@pytest.mark.parametrize("start", [b"GET / HT", b"POST /" + HEAD + b"Content-Length: 9\r\n\r\n1"])
@pytest.mark.parametrize("is_reused", [False, True])
@in_loop
async def test_a_slow_request_is_cut_short(start, is_reused, monkeypatch):
    async with listening() as (send, _):
        reader, writer = await send(b"GET /" + HEAD + b"\r\n" if is_reused else b"")
        if is_reused:
            await answer_on(reader)
        monkeypatch.setattr(connection, "REQUEST_SECONDS", 0.02)
        writer.write(start)
        assert (await answer_on(reader))[0] == 408


@pytest.mark.parametrize(("limit", "sent"), [("REQUEST_SECONDS", b""), ("IDLE_SECONDS", b"GET /" + HEAD + b"\r\n")])
@in_loop
async def test_a_silent_client_is_let_go(limit, sent, monkeypatch):
    monkeypatch.setattr(connection, limit, 0.02)
    async with listening() as (send, _), asyncio.timeout(9):
        assert (await (await send(sent))[0].read()).count(b"200 OK") == bool(sent)


@in_loop
async def test_a_client_that_does_not_read_is_let_go(monkeypatch):
    monkeypatch.setattr(connection, "UNREAD_SECONDS", 0.01)
    async with listening() as (send, _):
        reader, _ = await send(b"GET /big" + HEAD + b"\r\n")
        await reader.readline()
        await asyncio.sleep(0.05)
        with pytest.raises((asyncio.IncompleteReadError, ConnectionResetError)):
            await reader.readexactly(8 << 20)


@in_loop
async def test_beyond_the_limit_an_idle_connection_makes_room_and_a_busy_one_does_not():
    unfinished = b"POST /" + HEAD + b"Content-Length: 1\r\n\r\n"
    async with listening() as (send, _):
        idle, _ = await send(b"GET /" + HEAD + b"\r\n")
        await answer_on(idle)
        busy = [await send(unfinished) for _ in range(2)]
        assert await idle.read() == b""
        assert await answer_on((await send(unfinished))[0]) == (503, {"why": "there are already 2 connections"})
        for reader, writer in busy:
            writer.write(b"x")
            assert await answer_on(reader) == (200, {"bytes": 1})


@in_loop
async def test_a_taken_port_names_the_option_and_is_free_after_close():
    async with listening() as (_, port):
        second = make_listener(port)
        with pytest.raises(SightdError, match=rf"127.0.0.1:{port}: Address already in use.*outputs.some.port"):
            second.open()
        await second.close()
    second.open()
    await second.close()


@pytest.mark.parametrize(
    ("host", "origin", "on_loopback", "exposed"),
    [
        ("localhost:8480", None, True, True),
        ("[::1]:8480", "http://[::1]:8480", True, True),
        ("192.0.2.7:8480", None, False, True),
        ("Board.local.", None, False, True),
        ("board:8480", "http://board:8480", False, True),
        ("cams.example", "https://cams.example", True, True),
        ("127.0.0.1:8480", "https://cams.example", True, True),
        ("localhost:8480", "http://localhost:3000", False, False),
        ("localhost", "null", False, False),
        ("localhost.other.example", None, False, False),
        ("other.example@localhost", None, False, False),
        ("", None, False, False),
    ],
)
def test_which_names_are_ours(host, origin, on_loopback, exposed, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "board")
    headers = Headers({"host": host} | ({"origin": origin} if origin else {}))
    for address, expected in (("127.0.0.1", on_loopback), ("0.0.0.0", exposed)):
        names = OwnNames(ListenOptions(host=address, port=1, allowed_hosts=("Cams.example",)))
        assert (names.objection(headers) is None) == expected


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.text("localhost127.:[]@/# ", max_size=20))
def test_nothing_before_a_foreign_name_makes_it_ours(start):
    assert OwnNames(ListenOptions(host="::", port=1)).objection(Headers({"host": f"{start}other.example"}))


def test_another_address_needs_a_secret_or_the_waiver():
    ListenOptions(port=1).check_exposure(None, "key")
    ListenOptions(host="0.0.0.0", port=1).check_exposure(Secret("x"), "key")
    ListenOptions(host="::", port=1, allow_unauthenticated=True).check_exposure(None, "key")
    with pytest.raises(ValueError, match="set key, or allow_unauthenticated"):
        ListenOptions(host="0.0.0.0", port=1).check_exposure(None, "key")
    with pytest.raises(ValueError, match="key: is empty"):
        ListenOptions(host="0.0.0.0", port=1).check_exposure(Secret(""), "key")


@pytest.mark.parametrize("wrong", [{"host": "board"}, {"port": 0}, {"allowed_hosts": ("https://cams.example",)}])
def test_a_wrong_option_is_named(wrong):
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))}: "):
        ListenOptions(**{"port": 1} | wrong)


@pytest.mark.parametrize(
    ("second", "is_refused"),
    [
        ("deepstack: {port: 8480}", True),
        ("deepstack: {port: 8480, host: 0.0.0.0, allow_unauthenticated: true}", True),
        ("frigate: {endpoint: 'tcp://localhost:8480'}", True),
        ("deepstack: {port: 8480, host: 127.0.0.2}", False),
        ("deepstack: {port: 8481}", False),
    ],
)
def test_two_outputs_on_one_port_are_refused_before_either_listens(tmp_path, second, is_refused):
    path = tmp_path / "c.yaml"
    path.write_text(f"outputs:\n  web: {{port: 8480}}\n  {second}\n")
    refusal = pytest.raises(ConfigError, match=r'c.yaml:3: outputs.\w+: the output "web" also uses port 8480')
    with refusal if is_refused else contextlib.nullcontext():
        assert len(resolve_config(path).config.outputs) == 2
