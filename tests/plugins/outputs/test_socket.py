import asyncio
import itertools
import json
import os
import socket
import stat
import subprocess
import sys
import threading

import pytest

import sightd
from sightd.core.messages import message
from sightd.plugins.outputs.common.subscribers import MAX_UNREAD_BYTES
from sightd.plugins.outputs.socket import client as socket_client
from sightd.plugins.outputs.socket import output as socket_output
from sightd.plugins.outputs.socket import paths
from sightd.plugins.outputs.socket.output import SocketOptions, SocketOutput
from tests.support.outputs.runtime import plugin, running_outputs
from tests.support.outputs.sockets import HELLO, serving


@pytest.fixture
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("s") / "s.sock"


async def greeted(path):
    client = sightd.subscribe(path)
    assert await asyncio.to_thread(next, client) == HELLO
    return client


def test_a_reader_that_lags_is_told_what_it_missed_and_delays_nobody(path):
    async def scenario():
        async with serving(path) as output:
            slow, quick = await greeted(path), await greeted(path)
            for seq in range(3000):
                output.publish(message("detections", seq=seq, filler="x" * 500))
                assert next(quick)["seq"] == seq
            received = await asyncio.to_thread(
                lambda: list(itertools.takewhile(lambda heard: heard["type"] != "gap", slow))
            )
            assert [heard["seq"] for heard in received] == list(range(len(received)))
            assert output.context.lost == 3000 - len(received) > 0
            output.publish(message("detections", seq=3000))
            assert next(slow)["seq"] == 3000

    asyncio.run(scenario())


def test_a_client_that_only_shuts_its_sending_side_still_reads_and_one_that_left_is_forgotten(path):
    async def scenario():
        async with serving(path) as output:
            reader, writer = await asyncio.open_unix_connection(path)
            writer.write(b"ignored\n")
            writer.write_eof()
            await reader.readline()
            for _ in range(50):
                (await greeted(path)).close()
            while len(output._clients) > 1:
                await asyncio.sleep(0.01)
            output.publish(message("camera", camera='the "door"\né'))
            assert json.loads(await reader.readline())["camera"] == 'the "door"\né'
            writer.close()

    asyncio.run(scenario())


def test_a_stale_socket_is_replaced_and_a_live_one_is_not(path):
    async def scenario():
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(str(path))
        async with serving(path):
            assert stat.S_IMODE(path.stat().st_mode) == 0o660
            with pytest.raises(sightd.SightdError, match="already listens"):
                async with serving(path):
                    pass
            await greeted(path)
        assert not path.exists()

    asyncio.run(scenario())


def test_a_file_in_the_sockets_place_is_kept(path):
    path.write_text("notes")
    with pytest.raises(sightd.SightdError, match="is not a socket"):
        SocketOutput(SocketOptions(path)).open()
    assert path.read_text() == "notes"


def test_daemon_and_subscriber_meet_at_the_default_paths(path, monkeypatch):
    async def scenario(expected):
        async with serving(None) as output:
            assert output.path == expected
            await greeted(None)

    monkeypatch.setattr(paths, "SERVICE_SOCKET", path)
    asyncio.run(scenario(paths.user_socket()))
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(path.parent))
    asyncio.run(scenario(path))


def test_a_default_folder_that_others_may_write_is_refused():
    folder = paths.user_socket().parent
    folder.mkdir()
    folder.chmod(0o777)
    with pytest.raises(sightd.SightdError, match="not this user's own private folder"):
        SocketOutput(SocketOptions()).open()


def test_subscribing_to_nothing_says_so(path):
    with pytest.raises(sightd.SightdError, match=r"nothing listens on .*s\.sock"):
        sightd.subscribe(path, wait=0.1)


def connected(path):
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(path))
    return client


async def until_subscribers(output, count):
    while len(output._clients) != count:
        await asyncio.sleep(0.01)


@pytest.mark.parametrize(("news", "counted"), [(HELLO, 0), (message("camera", camera="door", state="offline"), 1)])
def test_a_reader_that_never_reads_costs_bounded_memory_and_gets_a_hello_for_the_news_it_missed(path, news, counted):
    async def scenario():
        async with serving(path) as output:
            deaf = sightd.subscribe(path)
            await until_subscribers(output, 1)
            for seq in range(5000):
                output.publish(message("detections", seq=seq, filler="x" * 1000))
            output.publish(news)
            (subscriber,) = output._clients
            assert subscriber.transport.get_write_buffer_size() < MAX_UNREAD_BYTES + 2000
            assert next(deaf) == HELLO
            *received, gap = await asyncio.to_thread(list, itertools.takewhile(lambda heard: heard != HELLO, deaf))
            assert gap == message("gap", missed=5000 + counted - len(received))

    asyncio.run(scenario())


def test_200_clients_share_one_encoding_and_leave_nothing_behind_however_they_go(path, monkeypatch):
    def held():
        return len(os.listdir("/proc/self/fd")), threading.active_count(), len(asyncio.all_tasks())

    async def scenario():
        async with serving(path) as output:
            before = held()
            clients = [connected(path) for _ in range(200)]
            for client in clients[::2]:
                client.sendall(b'{"types": ["status"]}\n')
                client.shutdown(socket.SHUT_WR)
            await until_subscribers(output, 200)
            encoded.clear()
            output.publish(message("camera", camera="door"))
            assert len(encoded) == 1
            # Closing with unread data resets the connection. The others go quietly, and nothing is written to them.
            for client in clients[:100]:
                client.recv(10_000)
            for client in clients:
                client.close()
            await until_subscribers(output, 0)
            assert all(now <= then for now, then in zip(held(), before, strict=True))
            # Nothing is left for the loop to wake for but the listener, its own pipe and this test's deadline.
            await asyncio.sleep(1.1)
            loop = asyncio.get_running_loop()
            assert (len(loop._selector.get_map()), len(loop._scheduled)) == (2, 1)

    encoded, encode = [], socket_client.as_line
    monkeypatch.setattr(socket_client, "as_line", lambda content: encoded.append(content) or encode(content))
    asyncio.run(scenario())


def test_the_socket_is_never_open_to_others_whatever_the_umask(path, monkeypatch):
    monkeypatch.setattr(type(path), "chmod", lambda *_: None)

    async def scenario():
        async with serving(path):
            assert stat.S_IMODE(path.stat().st_mode) == 0o660

    umask = os.umask(0)
    try:
        asyncio.run(scenario())
    finally:
        os.umask(umask)


ACTIVATED = """
import asyncio, os, pathlib, subprocess, sys
from sightd.plugins.outputs.socket.output import SocketOptions, SocketOutput

async def serve():
    # Twice, as after a reload.
    for named in (None, pathlib.Path(sys.argv[2])):
        output = SocketOutput(SocketOptions(named))
        output.open()
        await output.start(lambda: {"type": "hello"})
        await asyncio.sleep(0.05)
        await output.close()

os.dup2(int(sys.argv[1]), 3)
os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS="1", LISTEN_FDNAMES="sightd.socket")
asyncio.run(serve())
subprocess.run("env; ls -l /proc/$$/fd/3", shell=True, close_fds=False)
"""


def activate(listener, path):
    command = [sys.executable, "-c", ACTIVATED, str(listener.fileno()), path]
    return subprocess.run(command, pass_fds=[listener.fileno()], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(("names", "warns"), [(["other", "s.sock"], False), (["other"], True)])
def test_a_socket_from_systemd_is_reported_only_if_no_output_serves_it(path, monkeypatch, caplog, names, warns):
    async def scenario():
        async with running_outputs(*(plugin("socket", path=path.with_name(name)) for name in names)):
            assert ("nobody serves" in caplog.text) == warns

    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        monkeypatch.setattr(socket_output, "inherited_listeners", lambda: {path: listener})
        asyncio.run(scenario())


def test_a_socket_from_systemd_is_served_left_in_place_and_kept_from_children(path):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        early = sightd.subscribe(path)
        done = activate(listener, path)
    assert done.returncode == 0, done.stderr
    assert list(early) == [{"type": "hello"}]
    assert path.is_socket()
    assert "LISTEN_" not in done.stdout
    assert "socket:" not in done.stdout


def test_a_network_socket_from_systemd_is_refused(path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "needs ListenStream=/PATH" in activate(listener, path).stderr
