import asyncio
import contextlib
import gc
import json
import os
import signal
import socket
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from sightd.core.errors import ConfigError, SightdError
from sightd.core.secret import Secret
from sightd.daemon.configuration import resolve_config
from sightd.plugins.outputs.common.http import bodies, connections, server
from sightd.plugins.outputs.common.http.hosts import check_host_and_origin
from sightd.plugins.outputs.common.http.options import ListenOptions
from sightd.plugins.outputs.common.http.protocol import HttpProtocol
from sightd.plugins.outputs.common.http.server import HttpServer
from tests.support.outputs.web import fetch, in_loop, until
from tests.support.servers import free_port

HEAD = b" HTTP/1.1\r\nHost: localhost\r\n"
GET, GET_HANGING = b"GET /" + HEAD + b"\r\n", b"GET /hang" + HEAD + b"\r\n"
HANGING = set()


async def measure(request):
    return JSONResponse({"bytes": len(await request.body())})


async def fail(request):
    raise RuntimeError("broken")


async def flood(request):
    return Response(bytes(8 << 20))


async def hang(request):
    HANGING.add(task := asyncio.current_task())
    try:
        await asyncio.Event().wait()
    finally:
        HANGING.remove(task)


def make_server(port):
    return HttpServer(
        "some",
        ListenOptions(port=port),
        [
            Route("/", measure, methods=["GET", "POST"]),
            Route("/fail", fail),
            Route("/big", flood),
            Route("/hang", hang),
        ],
        lambda status, reason: JSONResponse({"why": reason}, status),
        max_connections=2,
        max_body_bytes=10,
    )


@contextlib.asynccontextmanager
async def listening():
    """Yields a function that connects and sends, and the port."""
    http_server, writers = make_server(port := free_port()), []

    async def send(data):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writers.append(writer)
        writer.write(data)
        return reader, writer

    http_server.open()
    try:
        async with asyncio.timeout(60):
            yield send, port
    finally:
        for writer in writers:
            writer.close()
        await http_server.close()


def is_accepted(headers, options):
    with contextlib.suppress(HTTPException):
        check_host_and_origin(headers, options)
        return True
    return False


async def answer_on(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(await reader.readuntil(b"}"))


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        (b"GET / HTTP/1.1\r\nHost: other.example\r\n\r\n", 403, "allowed_hosts"),
        (b"GET /" + HEAD + b"Origin: http://other.example\r\n\r\n", 403, "Origin"),
        (b"GET /missing" + HEAD + b"\r\n", 404, "Not Found"),
        (b"POST /" + HEAD + b"Content-Length: 11\r\n\r\n", 413, "10 bytes"),
        (b"POST /" + HEAD + b"Transfer-Encoding: chunked\r\n\r\n6\r\n123456\r\n6\r\n123456\r\n", 413, "10 bytes"),
        (b"GET /fail" + HEAD + b"\r\n", 500, "internal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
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


@in_loop
async def test_what_is_not_http_is_refused_and_not_logged(caplog, capfd):
    async with listening() as (send, _):
        for junk in (b"\x16\x03\x01 not http\r\n\r\n", b"GET /" + HEAD + b"X: " + b"x" * 17_000):
            assert b" 400 " in await (await send(junk))[0].readline()
    assert (caplog.text, capfd.readouterr().err) == ("", "")


@in_loop
async def test_a_slow_body_is_cut_short(monkeypatch):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.02)
    async with listening() as (send, _):
        reader, _ = await send(b"POST /" + HEAD + b"Content-Length: 9\r\n\r\n1")
        assert (await answer_on(reader))[0] == 408
        assert await reader.read() == b""


@pytest.mark.parametrize(("sent", "answers"), [(b"", 0), (b"GET / HT", 0), (GET, 1), (GET + b"GET / HT", 1)])
@in_loop
async def test_a_client_that_completes_no_request_is_closed_but_a_long_answer_is_not(sent, answers, monkeypatch):
    monkeypatch.setattr(connections, "FIRST_REQUEST_SECONDS", 0.5)
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.02)
    async with listening() as (send, _), asyncio.timeout(9):
        await send(GET_HANGING)
        assert (await (await send(sent))[0].read()).count(b"200 OK") == answers
        await asyncio.sleep(0.05)
        assert len(HANGING) == 1


@in_loop
async def test_a_client_that_does_not_read_is_closed(monkeypatch):
    monkeypatch.setattr(server, "UNREAD_MS", 100)
    async with listening() as (send, _):
        reader, _ = await send(b"GET /big" + HEAD + b"\r\n")
        await reader.readline()
        descriptors = len(os.listdir("/proc/self/fd"))
        await until(lambda: len(os.listdir("/proc/self/fd")) < descriptors)
        with pytest.raises((asyncio.IncompleteReadError, ConnectionResetError)):
            await reader.readexactly(8 << 20)


@in_loop
async def test_beyond_the_limit_an_idle_connection_makes_room_and_a_busy_one_does_not():
    async with listening() as (send, _):
        used, _ = await send(GET)
        await answer_on(used)
        silent, _ = await send(b"")
        busy = [await send(GET_HANGING) for _ in range(2)]
        assert (await used.read(), await silent.read()) == (b"", b"")
        await until(lambda: len(HANGING) == 2)
        assert await answer_on((await send(GET))[0]) == (503, {"why": "there are already 2 connections"})
        busy[0][1].close()
        await until(lambda: len(HANGING) == 1)
        assert await answer_on((await send(GET))[0]) == (200, {"bytes": 0})


@pytest.mark.parametrize(
    "sent",
    [b"", b"POST /" + HEAD + b"Content-Length: 9\r\n\r\n1", (b"GET /big" + HEAD + b"\r\n") * 2],
    ids=["nothing", "half a body", "no reading"],
)
@in_loop
async def test_clients_that_keep_the_server_waiting_lock_nobody_out(sent):
    async with listening() as (send, _):
        for _ in range(3):
            await send(sent)
            await asyncio.sleep(0.03)
        assert await answer_on((await send(GET))[0]) == (200, {"bytes": 0})


@in_loop
async def test_a_connection_that_is_reset_is_forgotten_at_once():
    def is_forgotten():
        gc.collect()
        return not any(type(found) is HttpProtocol and found.server[1] == port for found in gc.get_objects())

    async with listening() as (send, port), asyncio.timeout(connections.IDLE_SECONDS / 2):
        reader, writer = await send(GET)
        await answer_on(reader)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.transport.abort()
        await asyncio.sleep(0.02)
        await until(is_forgotten)


@in_loop
async def test_it_leaves_the_signals_alone_and_closing_ends_every_request():
    handler, tasks = signal.getsignal(signal.SIGTERM), asyncio.all_tasks()
    (http_server := make_server(port := free_port())).open()
    with (
        socket.create_connection(("127.0.0.1", port)) as hanging,
        socket.create_connection(("127.0.0.1", port)) as deaf,
    ):
        hanging.sendall(GET_HANGING)
        deaf.sendall(b"GET /big" + HEAD + b"\r\n")
        await until(lambda: HANGING)
        assert signal.getsignal(signal.SIGTERM) is handler
        await asyncio.wait_for(http_server.close(), 9)
        assert (asyncio.all_tasks(), hanging.recv(100)) == (tasks, b"")


@in_loop
async def test_a_taken_port_names_the_option_and_is_free_after_close():
    async with listening() as (_, port):
        second = make_server(port)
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
        assert is_accepted(headers, ListenOptions(host=address, port=1, allowed_hosts=("Cams.example",))) == expected


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.text("localhost127.:[]@/# ", max_size=20))
def test_nothing_before_a_foreign_name_makes_it_ours(start):
    assert not is_accepted(Headers({"host": f"{start}other.example"}), ListenOptions(host="::", port=1))


def test_another_address_needs_a_secret_or_the_waiver():
    ListenOptions(port=1).validate(None, "key")
    ListenOptions(host="0.0.0.0", port=1).validate(Secret("x"), "key")
    ListenOptions(host="::", port=1, allow_unauthenticated=True).validate(None, "key")
    with pytest.raises(ValueError, match="set key, or allow_unauthenticated"):
        ListenOptions(host="0.0.0.0", port=1).validate(None, "key")
    with pytest.raises(ValueError, match="key: is empty"):
        ListenOptions(host="0.0.0.0", port=1).validate(Secret(""), "key")


@pytest.mark.parametrize("wrong", [{"host": "board"}, {"port": 0}, {"allowed_hosts": ("https://cams.example",)}])
def test_a_wrong_option_is_named(wrong):
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))}: "):
        ListenOptions(**{"port": 1} | wrong).validate(None, "key")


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
