"""Events and durable items reach their outputs across stops, kills and long outages."""

import asyncio
import json
import math
import random
import shutil

import pytest

from sightd.config.schema import Plugin
from sightd.core import store
from sightd.core.journal import Journal
from sightd.core.secret import Secret
from sightd.core.store import StateStore
from sightd.daemon.outputs import open_events
from sightd.plugins import delivery
from sightd.plugins.delivery import DAY, DeliveryQueue, QueuePolicy
from sightd.plugins.outbox import Outbox
from sightd.plugins.pipeline.events import EventTable
from tests.support.daemon import DEADLINE, wait_for
from tests.support.events import EventScript
from tests.support.outputs.output_thread import serving
from tests.support.outputs.runtime import plugin, running_outputs
from tests.support.outputs.web import in_loop, until
from tests.support.outputs.webhook_server import Receiver


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0.002)
    monkeypatch.setattr(store, "WAIT_SECONDS", DEADLINE)
    return tmp_path / "daemons/one/state.log"


@pytest.fixture
def server():
    with Receiver() as receiver:
        yield receiver


def hook(server, path="/hunter2", **options):
    return plugin("webhook", url=Secret(server.url + path), **options)


def outline(events):
    return [(event["id"], event["phase"]) for event in events]


def test_what_waits_at_a_stop_goes_to_the_same_webhook_after_the_restart_and_only_once(server, state, caplog):
    script, visits, lines = EventScript(), hook(server, kinds=("visit",)), hook(server, "/lines", kinds=("line",))
    with serving(visits, lines, hook(server, "/gone", timeout=3), state=state) as outputs:
        outputs.publish(events := [*script.arrive(0), *script.leave(1), *script.cross(2)])
    assert (outputs.lost, b"hunter2" in state.read_bytes()) == (0, False)
    server.come_up()
    for _ in range(2):
        with serving(hook(server, "/lines", kinds=("line",), timeout=20), visits, state=state):
            pass
    by_path = {path: [post.event for post in server.posts if post.path == path] for path in ("/hunter2", "/lines")}
    assert (outline(by_path["/hunter2"]), outline(by_path["/lines"])) == (outline(events[:2]), outline(events[2:]))
    assert (len(server.posts), "removed, and with it 3 item(s)" in caplog.text) == (3, True)


def test_after_a_kill_each_output_that_got_a_start_gets_one_end(server, state, tmp_path, monkeypatch):
    script, at_kill = EventScript(), tmp_path / "daemons/copy/state.log"
    file = plugin("jsonl", path=tmp_path / "seen.jsonl", min_score=0.5)
    with serving(hook(server.come_up(), labels=("person",)), file, state=state) as outputs:
        outputs.publish(person := script.arrive(0) + script.arrive(1, kind="zone", zone="porch"))
        outputs.publish(script.arrive(2, 2, label="dog", score=0.4))
        monkeypatch.setattr(open_events, "time", type("Later", (), {"time": lambda: script.start + 100}))
        outputs.publish([{"type": "detections", "camera": "door", "detections": [{"track": 1, "score": 0.1}]}])
        server.events(2)
        wait_for(lambda: not any(rows for name, rows in Journal(state).read().items() if name.endswith("/queue")))
        wait_for(lambda: any(row["time"] > script.start + 99 for row in Journal(state).read()["open_events"].values()))
        shutil.copytree(state.parent, at_kill.parent)
    for _ in range(2):
        with serving(hook(server, labels=("person",)), file, state=at_kill):
            pass
    events = server.events()
    assert outline(events) == outline(person) + [(event["id"], "end") for event in reversed(person)]
    assert [(end["reason"], round(end["duration"]), end["count"]) for end in events[2:]] == [
        ("interrupted", 99, 0),
        ("interrupted", 100, 0),
    ]
    assert outline(map(json.loads, (tmp_path / "seen.jsonl").read_text().splitlines())) == outline(events)


def test_an_event_that_the_server_chokes_on_does_not_hold_up_the_rest_but_an_outage_costs_none(
    server, state, monkeypatch
):
    monkeypatch.setattr(delivery, "STUCK_SECONDS", 0)
    script = EventScript()
    first, second, third = (script.cross(at)[0] for at in range(3))
    server.come_up().answers = [500, 500, 500, 200, 500]
    with serving(hook(server)) as outputs:
        outputs.publish([first, second, third])
        assert outline(server.events(6)) == outline([first, third, first, third, first, second])
    assert outputs.lost == 1


@pytest.mark.parametrize("drop_oldest", [False, True])
@in_loop
async def test_however_full_or_old_the_queue_starts_and_ends_come_in_pairs(drop_oldest, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0)
    chance, script, state, got, now = random.Random(1), EventScript(), StateStore(), [], 1
    state.clock = lambda: now

    async def send(events):
        got.extend(events)

    queue = DeliveryQueue("test", Outbox(state, "slot"))
    queue.start(send, QueuePolicy(6, drop_oldest, max_age=DAY))
    for at in range(600):
        number, now = chance.randrange(5), now + chance.choice([1, 1, DAY // 3])
        for event in script.leave(at, number) if number in script.live else script.arrive(at, number):
            queue.put_event(event)
        assert len(queue) <= 6 + 5
        if chance.random() < 0.1:
            await until(lambda: not len(queue))
    for event in script.table.end_all("stopped", 0):
        queue.put_event(event)
    await queue.stop(DEADLINE, hand_over=False)
    phases = {}
    for event in got:
        phases.setdefault(event["id"], []).append(event["phase"])
    assert {tuple(listed) for listed in phases.values()} == {("start", "end")}
    assert min(len(phases), queue.lost) > 30


@pytest.mark.parametrize(("boot", "uptime", "waited"), [("a", 1001, 1), ("a", 4600, 3600), ("b", 5, math.inf)])
@in_loop
async def test_send_can_tell_how_long_its_items_have_waited(boot, uptime, waited, state, tmp_path, monkeypatch):
    def start_machine(boot, uptime):
        for name, text in (("_BOOT_ID", boot), ("_UPTIME", f"{uptime} 0")):
            (tmp_path / name).write_text(text)
            monkeypatch.setattr(store, name, tmp_path / name)

    async def send(items):
        got.extend(zip(items, queue.waited, strict=True))

    got, (event,) = [], EventScript().cross(0)
    start_machine("a", 1000)
    async with StateStore().saving(state) as saved:
        queue = DeliveryQueue("test", Outbox(saved, "slot"))
        queue.put({"text": "old"}, key="alert", durable=True)
        queue.put(object())
        queue.put({"text": "new"}, key="alert", durable=True)
        queue.put_event(event)
    start_machine(boot, uptime)
    async with StateStore().saving(state) as saved:
        queue = DeliveryQueue("test", Outbox(saved, "slot"))
        queue.start(send, QueuePolicy(batch=10, max_age=DAY))
        await queue.stop(DEADLINE, hand_over=False)
    expected = pytest.approx(waited, abs=25)
    assert got == [({"text": "new"}, expected), (event | ({"late": True} if waited > 30 else {}), expected)]


@in_loop
async def test_a_crossings_count_goes_on_after_a_restart(state):
    counts = []
    for run in ("one", "two"):
        async with StateStore().saving(state) as saved:
            script = EventScript()
            script.table = EventTable("door", run, saved.table("crossings"))
            counts += [script.cross(0, direction=way)[0]["count"] for way in ("in", "in", "out")]
    assert counts == [1, 2, 1, 3, 4, 2]


def test_a_message_that_is_delivered_at_once_costs_the_disk_under_a_kilobyte(server, state):
    script = EventScript()
    with serving(hook(server.come_up()), state=state) as outputs:
        for at in range(10):
            outputs.publish(script.arrive(at))
            outputs.publish(script.leave(at))
            server.events(2 * at + 2)
    assert state.stat().st_size < 20 * 1000


@in_loop
async def test_an_output_that_raises_is_unhealthy_until_it_takes_that_type_of_message_again():
    class Picky:
        start = close = lambda *_: asyncio.sleep(0)

        def open(self):
            pass

        def publish(self, message):
            assert message.get("line") != "gate", "no gates"

    script, problems = EventScript(), []
    async with running_outputs(Plugin("picky", None), make=lambda _: Picky()) as outputs:
        for content in (*script.cross(0), {"type": "camera"}, *script.cross(1, line="path")):
            outputs.publish(content)
            problems.append("no gates" in (outputs.stats()["picky"].problem or ""))
    assert problems == [True, True, False]
