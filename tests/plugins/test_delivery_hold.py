"""A delivery queue that is woken without an item, or holds its items back."""

import asyncio
import math

from sightd.plugins.delivery import DeliveryQueue, QueuePolicy


def run_with_queue(scenario):
    """The scenario gets a started queue, and a function that waits for the next list of items that it sends."""

    async def run():
        queue, sent = DeliveryQueue("test"), asyncio.Queue()
        queue.start(sent.put, QueuePolicy(idle=3600))
        async with asyncio.timeout(60):
            assert await sent.get() == []
            await scenario(queue, sent.get)
        await queue.stop(60, hand_over=True)

    asyncio.run(run())


def test_a_woken_queue_sends_an_empty_list():
    async def scenario(queue, next_batch):
        queue.wake()
        assert await next_batch() == []

    run_with_queue(scenario)


def test_held_items_are_sent_when_the_hold_ends():
    async def scenario(queue, next_batch):
        queue.hold(math.inf)
        queue.put("event")
        assert (await next_batch(), len(queue), queue.is_held) == ([], 1, True)
        queue.hold(0.01)
        assert (await next_batch() or await next_batch()) == ["event"]

    run_with_queue(scenario)


def test_held_items_get_their_last_try():
    async def scenario(queue, next_batch):
        queue.hold(math.inf)
        queue.put("event")
        await queue.stop(60, hand_over=False)
        assert (await next_batch() or await next_batch(), queue.lost) == (["event"], 0)

    run_with_queue(scenario)
