"""How outputs stop, hand over and start at a reload."""

import asyncio
import itertools
import json
import os
import random
from dataclasses import dataclass
from ipaddress import ip_address

import pytest

from sightd.config.schema import Plugin
from sightd.core.errors import SightdError
from sightd.daemon.outputs import runner
from sightd.plugins.delivery import DeliveryError
from sightd.plugins.outputs.socket.paths import daemon_socket
from tests.support.daemon import DEADLINE
from tests.support.outputs.runtime import plugin, running_outputs


@dataclass(frozen=True)
class Options:
    place: str
    version: int = 0
    fails_in: str = ""
    port: int = 0

    @property
    def listens_on(self):
        return self.port and (ip_address("127.0.0.1"), self.port)


class World:
    """Makes outputs that claim their place, take their time, and deliver through their queue."""

    def __init__(self):
        self.claimed, self.running, self.delivered, self.hellos, self.down = set(), [], {}, [], set()
        self.while_closing = []

    def __call__(self, plugin):
        return Output(self, plugin.options)


class Output:
    wants_context = True

    def __init__(self, world, options):
        self.world, self.options, self.claim = world, options, None

    def __str__(self):
        return self.options.place

    def open(self):
        if self.options.fails_in == "open" or (claim := self.options.port or self.options.place) in self.world.claimed:
            raise SightdError("it cannot open")
        self.claim = claim
        self.world.claimed.add(claim)

    async def start(self, hello):
        assert all(other.context is not self.context for other in self.world.running)
        await asyncio.sleep(0.002)
        if self.options.fails_in == "start":
            raise SightdError("it cannot start")
        self.world.hellos.append(hello())
        self.world.running.append(self)
        self.context.queue.start(self._send)

    def publish(self, message):
        assert self in self.world.running
        self.context.queue.put(message["number"])

    async def close(self):
        while self in self.world.running and self.world.while_closing:
            self.world.while_closing.pop(0)()
        await asyncio.sleep(0.002)
        self.world.claimed.discard(self.claim)
        self.world.running = [other for other in self.world.running if other is not self]

    async def _send(self, numbers):
        if self.options.place in self.world.down:
            raise DeliveryError("it is down")
        self.world.delivered.setdefault(self.options.place, []).extend(numbers)


def hook(*options, **named):
    return Plugin("hook", Options(*options, **named))


def numbered(number):
    return {"type": "camera", "number": number}


@pytest.mark.parametrize("seed", range(4))
def test_every_message_arrives_once_and_in_order_through_good_and_failed_reloads(seed):
    chance, world, numbers = random.Random(seed), World(), itertools.count()

    async def run():
        async with running_outputs(hook("a"), hook("b"), make=world) as outputs:

            async def keep_publishing():
                while True:
                    outputs.publish(numbered(next(numbers)))
                    await asyncio.sleep(0.001)

            publishing, expected = asyncio.create_task(keep_publishing()), {"a": 0, "b": 0}
            for _ in range(15):
                world.down = {place for place in "ab" if chance.random() < 0.3}
                plugins = [
                    hook(place, chance.randrange(3), chance.choice(["", "", "", "open", "start"])) for place in "ab"
                ]
                if any(wanted.options.fails_in for wanted in plugins):
                    with pytest.raises(SightdError, match="it cannot"):
                        await outputs.change_to(plugins)
                else:
                    await outputs.change_to(plugins)
                    expected = {wanted.options.place: wanted.options.version for wanted in plugins}
                assert {output.options.place: output.options.version for output in world.running} == expected
            publishing.cancel()
            world.down = set()
            assert {name: stats.lost for name, stats in outputs.stats().items()} == {"hook": 0, "hook-2": 0}

    asyncio.run(run())
    every = list(range(next(numbers)))
    assert (world.delivered, world.claimed) == ({"a": every, "b": every}, set())


def test_a_successor_starts_from_the_state_at_which_its_predecessor_stopped():
    world, state = World(), {"seq": 1}

    async def run():
        async with running_outputs(hook("a"), make=world, hello=state.copy) as outputs:
            world.while_closing = [lambda: state.update(seq=2), lambda: outputs.publish(numbered(2))]
            await outputs.change_to([hook("c")])

    asyncio.run(run())
    assert (world.hellos, world.delivered) == ([{"seq": 1}] * 2, {"c": [2]})


@pytest.mark.parametrize(
    ("before", "after", "delivered"),
    [("a", "c", {"c": [7]}), ("ab", "bc", {"b": [7]})],
    ids=["the only one moves", "one of several goes"],
)
def test_a_queue_follows_its_output_to_another_place_only_if_there_is_no_doubt(before, after, delivered):
    world = World()
    world.down = {"a"}

    async def run():
        async with running_outputs(*map(hook, before), make=world) as outputs:
            outputs.publish(numbered(7))
            await outputs.change_to(list(map(hook, after)))

    asyncio.run(run())
    assert world.delivered == delivered


def test_a_listener_can_move_to_another_address_on_its_port_and_anothers_failure_spares_it():
    world, moved = World(), hook("[::1]", port=8480)

    async def run():
        async with running_outputs(hook("127.0.0.1", port=8480), make=world) as outputs:
            first = list(world.running)
            with pytest.raises(SightdError, match="cannot open"):
                await outputs.change_to([moved, Plugin("other", Options("elsewhere", port=8480))])
            assert world.running == first
            await outputs.change_to([moved])
            return str(outputs)

    assert asyncio.run(run()) == "[::1]"


def test_a_socket_takes_its_predecessors_path_however_that_is_spelt():
    path = daemon_socket()

    async def greeting():
        reader, writer = await asyncio.open_unix_connection(path)
        try:
            return json.loads(await asyncio.wait_for(reader.readline(), DEADLINE))["type"]
        finally:
            writer.close()

    async def run():
        async with running_outputs(plugin("socket")) as outputs:
            for spelling in (path, path.parent / ".." / path.parent.name / path.name):
                await outputs.change_to([plugin("socket", path=spelling)])
                assert await greeting() == "hello"

    asyncio.run(run())
    assert not path.exists()


def test_a_stop_in_the_middle_of_a_reload_loses_nothing():
    world = World()

    async def run():
        async with running_outputs(hook("a"), make=world) as outputs:
            reloading = asyncio.create_task(outputs.change_to([hook("a", version=1)]))
            world.while_closing = [lambda: outputs.publish(numbered(1)), reloading.cancel]
            await asyncio.wait([reloading])
            outputs.publish(numbered(2))

    asyncio.run(run())
    assert (world.delivered, world.claimed) == ({"a": [1, 2]}, set())


def test_what_overflows_while_a_successor_starts_is_counted_as_lost(monkeypatch):
    monkeypatch.setattr(runner, "_MAX_BACKLOG", 2)
    world = World()

    async def run():
        async with running_outputs(hook("a"), make=world) as outputs:
            world.while_closing = [lambda: outputs.publish(*map(numbered, range(5)))]
            await outputs.change_to([hook("a", version=1)])
            return outputs.stats()["hook"].lost

    assert (asyncio.run(run()), world.delivered) == (3, {"a": [3, 4]})


def test_a_reload_does_not_touch_the_disk_that_an_output_leaves(monkeypatch):
    touched = []

    async def run():
        async with running_outputs(hook("/dead/a"), make=World()) as outputs:
            with monkeypatch.context() as patch:
                patch.setattr(os.path, "realpath", lambda path: touched.append(path) or path)
                await outputs.change_to([hook("/sound/a")])

    asyncio.run(run())
    assert touched == ["/sound/a"]
