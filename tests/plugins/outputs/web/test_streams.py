import asyncio
from urllib.parse import quote

import pytest

from sightd.core.messages import message
from sightd.plugins.outputs.web import routes, streams
from tests.support.events import EventScript, publish
from tests.support.outputs.web import ODD_NAME, in_loop, serving, until


@in_loop
async def test_hello_comes_first_and_then_what_the_filter_lets_through():
    async with serving() as site:
        everything = await site.listen("/messages")
        some = await site.listen(f"/messages?cameras={quote(ODD_NAME)}&types=detections&types=status&min_score=0.95")
        site.show("door")
        site.outputs.publish(message("status", cameras={}))
        site.show(ODD_NAME)
        assert [(await everything.next()).get("camera") for _ in range(3)] == [None, "door", ODD_NAME]
        hello, status, found = [await some.next() for _ in range(3)]
        assert (hello["type"], status["type"], found["camera"], found["detections"]) == (
            "hello",
            "status",
            ODD_NAME,
            [],
        )
        assert (await site.get("/messages", "HEAD")).headers.get_content_type() == "text/event-stream"


@pytest.mark.parametrize(
    ("query", "words"), [("camera=door", '"cameras"'), ("cameras=dor", '"door"'), ("min_score=nan", "from 0 to 1")]
)
@in_loop
async def test_a_bad_filter_is_refused_with_the_fix(query, words):
    async with serving() as site:
        answer = await site.get(f"/messages?{query}")
        assert (answer.status, words in answer.json()["error"]) == (400, True)


@in_loop
async def test_a_slow_client_is_told_what_it_missed_and_costs_the_others_nothing():
    async with serving() as site:
        slow, quick = await site.listen("/messages"), await site.listen("/messages")
        await quick.next()
        sent = 0
        while site.outputs.stats()["web"].lost < 3:
            site.outputs.publish(EventScript().cross(0)[0] | {"seq": sent, "padding": "x" * 30_000})
            assert (await quick.next())["seq"] == sent
            sent += 1
        await slow.next()
        expected = missed = 0
        while expected < sent:
            if (heard := await slow.next())["type"] == "gap":
                expected, missed = expected + heard["missed"], missed + heard["missed"]
                assert (await slow.next())["type"] == "hello"
            else:
                assert heard["seq"] == expected
                expected += 1
        assert missed == await site.metric('sightd_output_lost_total{output="web"}') == 3


@in_loop
async def test_a_quiet_stream_is_kept_alive(monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.01)
    async with serving() as site:
        client = await site.listen("/messages")
        await client.next()
        assert await client.reader.readexactly(6) == b":\n\n:\n\n"


@in_loop
async def test_streams_are_limited_and_leave_nothing_behind(monkeypatch):
    monkeypatch.setattr(routes, "MAX_STREAMS", 2)
    async with serving() as site:
        tasks = len(asyncio.all_tasks())
        clients = [await site.listen(path) for path in ("/messages", "/page/live")]
        assert [(await site.get(path)).status for path in ("/messages", "/healthz")] == [503, 200]
        for client in clients:
            client.writer.transport.abort()
        await until(lambda: len(asyncio.all_tasks()) == tasks)
        assert (await (await site.listen("/messages")).next())["type"] == "hello"


@in_loop
async def test_the_last_events_go_out_before_it_closes():
    async with serving() as site:
        client, script = await site.listen("/messages"), EventScript()
        publish(site.outputs, script.arrive(0), script.leave(1))
        await site.outputs.close(60)
        assert [(await client.next()).get("phase") for _ in range(3)] == [None, "start", "end"]
        assert await client.reader.read() == b""
