import asyncio
import contextlib
import itertools
import json
import socket
import stat

import pytest

import sightd
from sightd.core.messages import message
from sightd.plugins.outputs import socket_paths
from sightd.plugins.outputs.socket import SocketOptions, SocketOutput


@pytest.fixture
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("s") / "s.sock"


@contextlib.asynccontextmanager
async def serving(path):
    output = SocketOutput(SocketOptions(path))
    try:
        output.open()
        await output.start(lambda: message("hello"))
        async with asyncio.timeout(60):
            yield output
    finally:
        await output.close()


async def greeted(path):
    client = sightd.subscribe(path)
    assert await asyncio.to_thread(next, client) == {"v": 1, "type": "hello"}
    return client


def test_a_reader_that_lags_is_told_what_it_missed_and_delays_nobody(path):
    async def scenario():
        async with serving(path) as output:
            slow, quick = await greeted(path), await greeted(path)
            for seq in range(3000):
                output.publish(message("detections", seq=seq, filler="x" * 500))
                assert next(quick)["seq"] == seq
            received = await asyncio.to_thread(lambda: list(itertools.takewhile(lambda it: it["type"] != "gap", slow)))
            assert [it["seq"] for it in received] == list(range(len(received)))
            assert len(received) < 3000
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
            while len(output._subscribers) > 1:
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

    monkeypatch.setattr(socket_paths, "SERVICE_SOCKET", path)
    asyncio.run(scenario(socket_paths.user_socket()))
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(path.parent))
    asyncio.run(scenario(path))


def test_a_default_folder_that_others_may_write_is_refused():
    folder = socket_paths.user_socket().parent
    folder.mkdir()
    folder.chmod(0o777)
    with pytest.raises(sightd.SightdError, match="not this user's own private folder"):
        SocketOutput(SocketOptions()).open()


def test_subscribing_to_nothing_says_so(path):
    with pytest.raises(sightd.SightdError, match=r"nothing listens on .*s\.sock"):
        sightd.subscribe(path, wait=0.1)
