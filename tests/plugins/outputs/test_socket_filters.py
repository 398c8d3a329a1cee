import asyncio
import fcntl
import json
import termios
import threading

import numpy as np
import pytest

import sightd
from sightd.cli.main import main
from sightd.core.messages import message
from sightd.plugins.outputs.common.filter import MAX_FILTER_BYTES, Filter
from tests.support.outputs.sockets import HELLO, serving


@pytest.fixture
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("s") / "s.sock"


def found(camera, *detections):
    listed = [{"label": label, "score": score, "box": [0, 0, 1, 1]} for label, score in detections]
    return message("detections", camera=camera, frame=1, age_ms=2, detections=listed)


def status(*cameras):
    rates = {"state": "online", "fps": 3.24, "wanted_fps": 5, "analysed": 9, "dropped": 2, "damaged": 1}
    return message("status", overloaded=True, cameras=dict.fromkeys(cameras, rates))


DOOR, YARD = found("door", ("person", 0.9), ("dog", 0.5), ("person", 0.4)), found("yard", ("fox", 0.7))
LOST = message("camera", camera="yard", state="offline")
SCRIPT = [DOOR, status("door", "yard"), YARD, LOST]


def is_still_sending(writer):
    unread = fcntl.ioctl(writer.get_extra_info("socket").fileno(), termios.TIOCOUTQ, bytes(4))
    return writer.transport.get_write_buffer_size() or any(unread)


def heard(path, *requests):
    """What each client gets, by the bytes that it sends."""

    async def scenario():
        async with serving(path) as output:
            clients = [await asyncio.open_unix_connection(path) for _ in requests]
            for (_, writer), request in zip(clients, requests, strict=True):
                writer.write(request)
                writer.write_eof()
            while sum(client._request is None for client in output._clients) < len(clients):
                await asyncio.sleep(0.01)
            # A socket that is closed with bytes unread resets its peer.
            while any(is_still_sending(writer) for _, writer in clients):
                await asyncio.sleep(0.01)
            for content in SCRIPT:
                output.publish(content)
            answers = [asyncio.create_task(reader.read()) for reader, _ in clients]
        answers = await asyncio.gather(*answers)
        for _, writer in clients:
            writer.close()
        return [[json.loads(line) for line in answer.splitlines()] for answer in answers]

    return asyncio.run(scenario())


def test_each_client_gets_what_it_asked_for(path):
    cases = {
        b"": [DOOR, YARD, LOST],
        b"{}\n": [DOOR, YARD, LOST],
        b'{"types": ["camera"]}\r\n{"types": ["status"]}\n': [LOST],
        b'{"types": ["status"]}': [status("door", "yard")],
        b'{"types": ["status", "detections", "camera"], "cameras": ["door"]}\n': [DOOR, status("door")],
        b'{"labels": ["dog", "fox"]}\n': [found("door", ("dog", 0.5)), YARD, LOST],
        b'{"min_score": 0.5, "labels": ["person", "dog"], "cameras": null}\n': [
            *(found("door", ("person", 0.9), ("dog", 0.5)), found("yard"), LOST)
        ],
        b'{"types": ["camera"]}'.ljust(MAX_FILTER_BYTES) + b"\n": [LOST],
    }
    assert heard(path, *cases) == [[HELLO, *messages] for messages in cases.values()]


def test_a_bad_filter_is_answered_and_filters_nothing(path):
    cases = {
        b"{types: camera}\n": "a JSON object on one line",
        b'["person"]\n': "a JSON object on one line",
        b'{"labels": ["\xff"]}\n': "a JSON object on one line",
        b"[" * 10_000 + b"\n": "a JSON object on one line",
        b'{"label": ["person"]}\n': 'unknown key "label"; did you mean "labels"?',
        b'{"types": ["detection"]}\n': 'did you mean "detections"?',
        b'{"cameras": ["dor"]}\n': 'unknown camera "dor"; did you mean "door"?',
        b'{"labels": ["persn"]}\n': 'did you mean "person"?',
        b'{"labels": "person"}\n': '"labels" must be a list',
        b'{"cameras": []}\n': '"cameras" must be a list',
        b'{"min_score": 50}\n': "from 0 to 1",
        b'{"min_score": NaN}\n': "from 0 to 1",
        b'{"min_score": true}\n': "from 0 to 1",
        b"{".ljust(MAX_FILTER_BYTES) + b"}\n": "longer than the limit of 16,384 bytes",
        b"{" + b" " * 3_000_000: "longer than the limit",
    }
    for (hello, error, *rest), reason in zip(heard(path, *cases), cases.values(), strict=True):
        assert (hello, error["type"], rest) == (HELLO, "error", [DOOR, YARD, LOST])
        assert reason in error["reason"]


def test_subscribe_filters_and_raises_what_the_daemon_refuses(path):
    async def scenario():
        async with serving(path) as output:
            good = sightd.subscribe(path, cameras="door", labels=("dog",), min_score=np.float32(0.5))
            bad = sightd.subscribe(path, cameras=["dor"])
            assert [await asyncio.to_thread(next, client) for client in (good, bad)] == [HELLO, HELLO]
            with pytest.raises(sightd.SightdError, match='did you mean "door"'):
                await asyncio.to_thread(next, bad)
            for content in SCRIPT:
                output.publish(content)
        assert list(good) == [found("door", ("dog", 0.5))]

    asyncio.run(scenario())
    with pytest.raises(sightd.SightdError, match="must be a list"):
        sightd.subscribe(path, labels=object(), reconnect=True)


def test_subscribe_reconnects_with_its_filter(path):
    async def scenario():
        client = sightd.subscribe(path, reconnect=True, types=["status"])
        for _ in range(2):
            greeting = asyncio.create_task(asyncio.to_thread(next, client))
            await asyncio.sleep(0.1)
            async with serving(path) as output:
                assert await greeting == HELLO
                while not all(peer.filter.types for peer in output._clients):
                    await asyncio.sleep(0.01)
                for content in SCRIPT:
                    output.publish(content)
                assert next(client) == status("door", "yard")
        client.close()

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        ("--rates --camera door", ["overloaded: door 3.2 of 5 fps (9 analysed, 2 dropped, 1 damaged)"]),
        ("--type detections --label fox --label dog --min-score 0.6", ["nothing", "fox 0.70 [0 0 1 1]"]),
    ],
)
def test_watch_takes_the_filters(path, capsys, flags, lines):
    async def daemon(listening):
        async with serving(path) as output:
            listening.set()
            while not any(client.filter.types for client in output._clients):
                await asyncio.sleep(0.01)
            for content in SCRIPT:
                output.publish(content)

    thread = threading.Thread(target=asyncio.run, args=[daemon(listening := threading.Event())])
    thread.start()
    assert listening.wait(60)
    assert main(["watch", str(path), *flags.split()]) == 0
    thread.join()
    printed = capsys.readouterr().out.splitlines()[1:]
    assert all(line.endswith(end) for line, end in zip(printed, lines, strict=True))


def test_an_event_that_ever_had_a_wanted_label_comes_to_its_end():
    story = [
        message("event", phase="start", label="cat", score=0.4),
        message("event", phase="update", label="dog", was=["cat"], score=0.9),
        message("event", phase="end", label="dog", was=["cat"], score=0.9),
    ]
    for label, expected in (("cat", story), ("dog", story[1:]), ("fox", [])):
        assert list(filter(Filter(labels=frozenset([label]), min_score=0.8).apply, story)) == expected
