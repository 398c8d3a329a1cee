"""The delivery queue, with a receiver that fails when a test says so."""

import asyncio
import functools
import math
import random
import time

import pytest

from sightd.plugins import delivery
from sightd.plugins.delivery import DeliveryError, DeliveryQueue, QueuePolicy
from tests.support.daemon import DEADLINE


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0)


class Receiver:
    """Raises each of `faults` once. It answers only while `is_ready` is set."""

    def __init__(self, *faults):
        self.faults, self.attempts, self.delivered = list(faults), [], []
        self.is_ready = asyncio.Event()
        self.is_ready.set()

    async def __call__(self, items):
        self.attempts.append(items)
        await asyncio.sleep(0)
        await self.is_ready.wait()
        if self.faults:
            raise self.faults.pop(0)
        self.delivered += items


def started(receiver, items=(), **policy):
    queue = DeliveryQueue("test")
    queue.start(receiver, QueuePolicy(**policy))
    for item in items:
        queue.put(item)
    return queue


async def until(condition):
    async with asyncio.timeout(DEADLINE):
        while not condition():
            await asyncio.sleep(0.001)


async def drain(queue):
    await queue.stop(DEADLINE, hand_over=False)


def in_loop(test):
    """Runs an async test, with its fixtures."""
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@in_loop
async def test_a_failed_batch_is_tried_again_and_the_fault_is_logged_once(caplog):
    caplog.set_level("INFO", "sightd")
    queue = started(receiver := Receiver(*[OSError("full")] * 3), "abc", batch=2)
    await until(lambda: not len(queue))
    assert receiver.attempts == [["a", "b"]] * 4 + [["c"]]
    assert caplog.messages == ['the output "test" will try again: full', 'the output "test" works again']
    assert (queue.lost, queue.problem) == (0, None)


@in_loop
async def test_a_permanent_failure_loses_only_its_own_items():
    queue = started(receiver := Receiver(DeliveryError("refused", permanent=True)), "ab")
    await drain(queue)
    assert (receiver.delivered, queue.lost) == (["b"], 1)


@in_loop
async def test_retry_after_holds_the_queue_until_its_last_try():
    queue = started(receiver := Receiver(DeliveryError("busy", retry_after=1000)), "a")
    await until(lambda: queue.problem == "busy")
    queue.put("b")
    await asyncio.sleep(0.02)
    assert receiver.attempts == [["a"]]
    await queue.stop(60, hand_over=False)
    assert receiver.delivered == ["a", "b"]


@pytest.mark.parametrize(("drop_oldest", "expected"), [(False, "abcz"), (True, "adez")])
@in_loop
async def test_a_full_queue_loses_the_newest_or_the_oldest_but_not_what_is_being_sent(drop_oldest, expected):
    (receiver := Receiver()).is_ready.clear()
    queue = started(receiver, "a", capacity=3, drop_oldest=drop_oldest)
    await until(lambda: receiver.attempts)
    assert [queue.put(item) for item in "bcde"] == [True, True, drop_oldest, drop_oldest]
    assert queue.put("z", force=True)
    receiver.is_ready.set()
    await drain(queue)
    assert ("".join(receiver.delivered), queue.lost) == (expected, 2)


@in_loop
async def test_an_item_with_a_share_leaves_room_for_others():
    queue = started(Receiver(), capacity=10)
    assert [queue.put("x", size=2, share=0.5) for _ in range(3)] == [True, True, False]
    assert queue.put("y", size=6)


@in_loop
async def test_an_item_takes_the_place_of_one_with_its_key_even_while_that_is_being_sent():
    (receiver := Receiver()).is_ready.clear()
    queue = started(receiver, capacity=2)
    queue.put("a1", key="a")
    await until(lambda: receiver.attempts)
    assert all(queue.put(item, key=item[0]) for item in ("b1", "a2", "b2"))
    receiver.is_ready.set()
    await drain(queue)
    assert (receiver.delivered, queue.lost) == (["a1", "a2", "b2"], 0)


@in_loop
async def test_an_item_that_is_too_old_is_given_up():
    queue = started(receiver := Receiver(), "a", max_age=0.01)
    time.sleep(0.02)
    await drain(queue)
    assert (receiver.attempts, queue.lost) == ([], 1)


@in_loop
async def test_an_item_that_would_expire_in_the_pause_makes_way_for_the_next(monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 1000)
    queue = started(receiver := Receiver(OSError("chokes")), "ab", max_age=500)
    await until(lambda: receiver.delivered)
    assert (receiver.delivered, queue.lost) == (["b"], 1)


@in_loop
async def test_idle_calls_come_with_no_items():
    started(receiver := Receiver(), idle=0.001)
    await until(lambda: len(receiver.attempts) > 2)
    assert not any(receiver.attempts)


@in_loop
async def test_held_items_wait_over_a_hand_over_but_get_their_last_try():
    queue = started(receiver := Receiver(), "a", idle=1000)
    queue.hold(1000)
    await queue.stop(DEADLINE, hand_over=True)
    queue.start(receiver, QueuePolicy(idle=1000))
    await until(lambda: receiver.attempts)
    queue.wake()
    await until(lambda: receiver.attempts == [[], []])
    await drain(queue)
    assert (receiver.delivered, queue.lost) == (["a"], 0)


@in_loop
async def test_what_comes_during_the_rest_is_sent_together_and_a_stop_ends_the_rest():
    queue = started(receiver := Receiver(), "a", batch=10, rest=1000)
    await until(lambda: receiver.delivered)
    for item in "bc":
        queue.put(item)
        await asyncio.sleep(0.005)
    await drain(queue)
    assert receiver.attempts == [["a"], ["b", "c"]]


@pytest.mark.parametrize("hangs", [False, True])
@in_loop
async def test_a_stop_gives_up_at_the_first_failure_or_the_deadline(hangs, caplog):
    queue = started(receiver := Receiver(OSError("down")), "abc")
    if hangs:
        receiver.is_ready.clear()
    await queue.stop(0.05 if hangs else DEADLINE, hand_over=False)
    assert (receiver.attempts, queue.lost, len(queue)) == ([["a"]], 3, 0)
    assert "could not deliver 3 item(s) in all" in caplog.text


@pytest.mark.parametrize("seed", range(30))
@in_loop
async def test_random_puts_faults_and_hand_overs_keep_the_order_the_counts_and_the_bound(seed):
    rng, receiver = random.Random(seed), Receiver()
    policy = QueuePolicy(rng.choice([5, 20, math.inf]), drop_oldest=rng.random() < 0.5, batch=rng.randint(1, 3))
    queue, count, refused = DeliveryQueue("test"), 0, set()
    queue.start(receiver, policy)
    for action in rng.choices(["put", "run", "fail", "stall", "hand over"], [10, 12, 1, 1, 1], k=300):
        if action == "put":
            if not queue.put(count):
                refused.add(count)
            count += 1
        elif action == "run":
            await asyncio.sleep(0)
        elif action == "fail":
            receiver.faults.append(OSError("down"))
        elif action == "stall":
            receiver.is_ready.clear() if receiver.is_ready.is_set() else receiver.is_ready.set()
        else:
            lost = queue.lost
            await queue.stop(rng.choice([0, 0.001]), hand_over=True)
            queue.start(receiver, policy)
            assert queue.lost == lost
        assert count == len(receiver.delivered) + queue.lost + len(queue)
        assert len(queue) <= policy.capacity
    receiver.is_ready.set()
    await until(lambda: not len(queue))
    assert receiver.delivered == sorted(set(receiver.delivered))
    assert count == len(receiver.delivered) + queue.lost
    if not policy.drop_oldest:
        assert receiver.delivered == [item for item in range(count) if item not in refused]
