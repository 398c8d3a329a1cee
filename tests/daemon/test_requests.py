"""The queue of other programs' pictures, and its share of the engine."""

import asyncio
import os
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from sightd.core.errors import SourceError
from sightd.core.records import DetectionResult
from sightd.daemon.inference import requests as requesting
from sightd.daemon.inference.scheduler import Scheduler
from sightd.daemon.ipc.shared_memory import SlotMaps
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.context import BusyError
from tests.support.toy import scene

FRAME = frame_from_rgb(scene())


@pytest.fixture
def scheduler():
    made = Scheduler()
    yield made
    made.requests.close()


async def ask(scheduler, max_wait=60, share=1, frame=FRAME):
    task = asyncio.create_task(scheduler.requests.ask(frame, 0.4, max_wait, share=share))
    await asyncio.sleep(0)
    return task


def serve(scheduler, result=None):
    request = scheduler.take_request()
    with scheduler.requests.serving(request):
        scheduler.requests.settle(request, result or DetectionResult([]))


def test_pictures_reach_the_slot_in_order_and_each_gets_its_own_result(scheduler):
    async def run():
        frames = [frame_from_rgb(scene(size=size)) for size in ((64, 64), (512, 256))]
        tasks = [await ask(scheduler, frame=frame) for frame in frames]
        for number, frame in enumerate(frames):
            with scheduler.requests.serving(request := scheduler.take_request()) as slot:
                assert np.array_equal(SlotMaps().frame(slot, frame.format).planes[0], frame.planes[0])
                scheduler.requests.settle(request, DetectionResult([], number))
        assert [(await task).invalid_boxes for task in tasks] == [0, 1]
        assert scheduler.take_request() is None
        scheduler.requests.close()
        with pytest.raises(OSError, match="Bad file"):
            os.fstat(slot)

    asyncio.run(run())


@pytest.mark.parametrize(("seconds", "share", "admitted"), [(0, 1, 16), (10, 1, 7), (10, 1 / 4, 2)])
def test_one_whose_turn_is_too_far_off_is_refused_at_once(scheduler, seconds, share, admitted):
    async def run():
        scheduler.requests.duration.add(seconds)
        tasks = [await ask(scheduler, share=share) for _ in range(20)]
        assert [task.done() for task in tasks] == [False] * admitted + [True] * (20 - admitted)
        scheduler.requests.close()
        assert all(isinstance(it, BusyError) for it in await asyncio.gather(*tasks, return_exceptions=True))

    asyncio.run(run())


def test_the_wait_is_limited_until_the_engine_takes_the_picture(scheduler):
    async def run():
        taken, left = await ask(scheduler, max_wait=0.01), await ask(scheduler, max_wait=0.02)
        with scheduler.requests.serving(request := scheduler.take_request()):
            with pytest.raises(BusyError, match=r"no turn came in 0\.02 s"):
                await left
            scheduler.requests.settle(request, DetectionResult([]))
        assert (await taken, scheduler.take_request()) == (DetectionResult([]), None)

    asyncio.run(run())


def test_a_caller_that_has_left_costs_no_inference(scheduler):
    async def run():
        gone, staying = await ask(scheduler), await ask(scheduler)
        gone.cancel()
        serve(scheduler)
        assert scheduler.take_request() is None
        assert await staying == DetectionResult([])

    asyncio.run(run())


def test_a_bad_picture_and_a_lost_worker_each_end_the_wait(scheduler):
    async def run():
        bad, unlucky = await ask(scheduler), await ask(scheduler)
        serve(scheduler, SourceError("too thin"))
        with pytest.raises(EOFError), scheduler.requests.serving(scheduler.take_request()):
            raise EOFError
        with pytest.raises(SourceError, match="too thin"):
            await bad
        with pytest.raises(BusyError, match="being replaced"):
            await unlucky

    asyncio.run(run())


class BusyLane:
    """A camera that always has a fresh frame."""

    is_stills = is_waiting = True

    def __init__(self, cost, priority):
        self.cost, self.engine_time, self.too_old = cost, 0.0, 0
        self.settings = SimpleNamespace(priority=priority)
        self.feed = SimpleNamespace(take=lambda: SimpleNamespace(monotonic_time=0))

    def note_duration(self, seconds):
        pass


@pytest.mark.parametrize(("cost", "priority"), [(0.1, 1), (0.1, 3), (0.5, 1), (0.02, 0.5)])
def test_requests_get_the_time_of_one_more_camera_and_save_none_up(scheduler, monkeypatch, cost, priority):
    clock, spent = SimpleNamespace(now=0.0), Counter()
    monkeypatch.setattr(requesting, "time", SimpleNamespace(monotonic=lambda: clock.now))
    scheduler.lanes = [BusyLane(cost, priority)]

    async def run():
        for _ in range(200):
            scheduler.settle(*scheduler.take(), cost)
        tasks = []
        while spent.total() < 20:
            if not scheduler.requests.waiting:
                tasks.append(await ask(scheduler))
            if request := scheduler.take_request():
                with scheduler.requests.serving(request):
                    clock.now += 0.1
                spent["requests"] += 0.1
            else:
                scheduler.settle(*scheduler.take(), cost)
                spent["camera"] += cost
        scheduler.requests.close()
        await asyncio.gather(*tasks, return_exceptions=True)

    asyncio.run(run())
    assert spent["requests"] / spent.total() == pytest.approx(scheduler.share_for_requests, abs=0.03)
    assert scheduler.share_for_requests == 1 / (1 + priority)
