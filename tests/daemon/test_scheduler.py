"""The real scheduler and its cameras' rules, on an event loop whose clock is only arithmetic."""

import asyncio
import itertools
import math
import selectors
from collections import Counter
from types import SimpleNamespace

import pytest

from sightd.config.schema import CameraSettings
from sightd.core.errors import SourceError
from sightd.core.records import DetectionResult
from sightd.daemon.cameras import detection
from sightd.daemon.cameras.manager import CameraManager
from sightd.daemon.cameras.messages import Declined, Detect
from sightd.daemon.inference import requests, scheduler
from sightd.daemon.inference.scheduler import Scheduler, Share
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.network_input import InputSpec
from sightd.imaging.preprocessing import Preprocessing
from sightd.plugins.context import BusyError
from tests.support.toy import scene

FRAME, SPEC = frame_from_rgb(scene()), InputSpec(Preprocessing(), (64, 64))
STAGE_SECONDS = 0.002


class Board(selectors.SelectSelector):
    """A card is the seconds that its inference takes. Waiting moves the clock on."""

    def __init__(self):
        super().__init__()
        self.now, self.stall, self.failure = 0.0, 0.0, None
        self.loop = asyncio.SelectorEventLoop(self)
        self.loop.time = lambda: self.now
        self.scheduler, self.manager = Scheduler(), CameraManager(None, None)
        self.requests = requests.Requests(self.scheduler)
        self.results, self.ages, self.crops = Counter(), [], Counter()
        self.tasks = [self.loop.create_task(self._engine())]

    def select(self, timeout=None):
        self.now += timeout and max(timeout, 1e-6)
        return []

    def run(self, seconds):
        """Returns how many results each camera got."""
        self.results.clear()
        self.loop.run_until_complete(asyncio.sleep(seconds))
        return Counter(self.results)

    def add(self, name, cost, *, is_stills=False, crops=0, stage=STAGE_SECONDS, windows=((),), **settings):
        """`windows` has, for each frame in turn, its windows as shares of the cost."""
        settings = CameraSettings("", **settings)
        camera = SimpleNamespace(
            name=name,
            card=cost,
            generation=0,
            explainers=0,
            is_stills=is_stills,
            share=Share(settings.priority),
            config=SimpleNamespace(settings=settings),
            counts=SimpleNamespace(too_old=0),
            services=SimpleNamespace(scheduler=self.scheduler, default_max_age=self.manager.default_max_age),
        )
        self.manager.running.append(camera)
        self.tasks.append(self.loop.create_task(self._worker(camera, crops, stage, itertools.cycle(windows))))
        return camera

    def ask(self, max_wait=60, cost=0.1):
        return self.loop.create_task(self.requests.detect(FRAME, 0.4, max_wait, cost, SPEC))

    async def _engine(self):
        while True:
            if not (job := self.scheduler.take()):
                await self.scheduler.wait(1)
                continue
            with self.scheduler.running(job):
                seconds, self.stall = job.card * (sum(job.region.windows) or 1) + self.stall, 0
                await asyncio.sleep(seconds)
                failure, self.failure = self.failure, None
                if failure != "lost":
                    job.finish(failure or DetectionResult([]), seconds)

    async def _worker(self, camera, crops, stage, windows):
        """Takes the newest frame that is due, as a camera's process does."""
        fps, number = camera.config.settings.fps or 100, -1

        def newest():
            return math.floor(self.now * fps + 1e-6)

        def detect(purpose):
            region = SimpleNamespace(windows=next(windows) if purpose == "frame" else ())
            return detection.detect(camera, Detect(0, number / fps, None, region, 0.4, None, purpose), None)

        while True:
            await asyncio.sleep((number + 1) / fps - self.now)
            number = newest()
            while (answer := await detect("frame")) is Declined.ASK_AGAIN and newest() == number:
                pass
            if isinstance(answer, DetectionResult):
                for _ in range(crops):
                    self.crops[camera.name] += isinstance(await detect("crop"), DetectionResult)
                await asyncio.sleep(stage)
                self.results[camera.name] += 1
                self.ages.append(self.now - number / fps)
                self.scheduler.expect(camera.share, is_coming=newest() > number)
            await asyncio.sleep(STAGE_SECONDS)


@pytest.fixture
def board(monkeypatch):
    board = Board()
    for module in (scheduler, detection, requests):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: board.now))
    yield board
    for task in (tasks := asyncio.all_tasks(board.loop)):
        task.cancel()
    board.loop.run_until_complete(asyncio.wait(tasks))
    board.loop.close()


def test_cameras_get_equal_time_not_equal_frames(board):
    board.add("light", 0.05)
    board.add("heavy", 0.5)
    assert board.run(100) == pytest.approx({"light": 960, "heavy": 96}, rel=0.03)


def test_windows_are_charged_what_they_take_and_a_whole_frame_stays_the_measure(board):
    board.add("whole", 0.2)
    camera = board.add("windows", 0.2, windows=[(), *[(0.1,)] * 6, (0.3, 0.1)])
    assert board.run(80) == pytest.approx({"whole": 200, "windows": 800}, rel=0.06)
    assert camera.share.duration.seconds == pytest.approx(0.2)


def test_equal_cameras_keep_the_engine_busy_while_they_track(board):
    for name in "ab":
        board.add(name, 0.02, stage=0.01)
    assert board.run(10) == pytest.approx({"a": 250, "b": 250}, abs=2)


def test_priority_is_a_weight_and_nobody_starves(board):
    for name, priority in {"high": 30, "usual": 1, "low": 0.25}.items():
        board.add(name, 0.1, priority=priority)
    assert board.run(130) == pytest.approx({"high": 1200, "usual": 40, "low": 10}, abs=4)


def test_a_camera_that_asks_for_less_than_its_share_gets_it_all(board):
    board.add("modest", 0.1, fps=2)
    for number in range(3):
        board.add(f"greedy {number}", 0.1)
    assert board.run(100)["modest"] == pytest.approx(200, abs=1)


def test_a_slow_stage_does_not_hold_the_engine(board):
    board.add("slow stage", 0.02, stage=0.5, priority=10)
    board.add("other", 0.02)
    results = board.run(20)
    assert results["other"] > 0.95 * (20 - 0.02 * results["slow stage"]) / (0.02 + 2 * STAGE_SECONDS)


def test_neither_a_late_start_nor_a_stall_changes_the_shares(board):
    board.add("early", 0.1)
    board.run(100)
    board.add("late", 0.1)
    assert board.run(4) == pytest.approx({"early": 20, "late": 20}, abs=2)
    board.stall = 9
    board.run(9.25)
    assert board.run(4) == pytest.approx({"early": 20, "late": 20}, abs=2)
    assert max(board.ages) < 1, "the result that the engine stalled on is dropped"


def test_a_camera_that_waits_long_offers_newer_frames(board):
    for number in range(8):
        board.add(number, 0.5, fps=10)
    assert board.run(100) == pytest.approx(dict.fromkeys(range(8), 25), abs=2)
    assert max(board.ages) < 0.5 + 0.25 + 0.15


def test_an_old_frame_is_dropped_and_counted_but_never_a_still(board):
    board.add("slow", 1.0, priority=100)
    strict = board.add("strict", 0.01, fps=0.7, max_age=0.2)
    stills = board.add("stills", 3.0, is_stills=True, max_age=0.2)
    results = board.run(1000)
    assert strict.counts.too_old > results["strict"] > 0
    assert strict.counts.too_old + results["strict"] == pytest.approx(700, abs=3)
    assert (results["stills"] > 2, stills.counts.too_old) == (True, 0)


def test_the_default_age_starves_nobody_on_a_slow_board(board):
    for number in range(4):
        board.add(f"rare {number}", 8.0, fps=0.05)
    board.add("busy", 8.0)
    results = board.run(800)
    assert min(results[camera.name] for camera in board.manager.running) >= 15


def test_crops_get_only_spare_time(board):
    board.add("door", 0.1, fps=2, crops=2)
    assert (board.run(9.9)["door"], board.crops["door"]) == (20, 40)
    for number in range(3):
        board.add(number, 0.1)
    assert (board.run(10)["door"], board.crops["door"]) == (pytest.approx(20, abs=1), 40)


def test_late_crops_cost_no_result(board):
    camera = board.add("door", 0.1, fps=1, crops=8, max_age=0.15)
    assert (board.run(15.9)["door"], board.crops["door"], camera.counts.too_old) == (16, 16, 0)


def test_a_crop_that_the_engine_stalls_on_is_given_up(board):
    board.add("door", 0.1, fps=0.1, crops=1, max_age=1)
    board.run(0.05)
    board.stall = 9
    assert (board.run(1.5)["door"], board.crops["door"]) == (1, 0)


@pytest.mark.parametrize(("seconds", "cameras", "admitted"), [(0, 0, 16), (10, 0, 7), (10, 3, 2)])
def test_a_request_whose_turn_is_too_far_off_is_refused_at_once(board, seconds, cameras, admitted):
    board.ask(cost=50)
    for number in range(cameras):
        board.add(number, 1, is_stills=True)
    board.run(0.01)
    board.requests.share.duration.add(seconds)
    tasks = [board.ask() for _ in range(20)]
    board.run(0.01)
    assert [task.done() for task in tasks] == [False] * admitted + [True] * (20 - admitted)
    assert all(isinstance(task.exception(), BusyError) for task in tasks[admitted:])


def test_a_request_waits_a_limited_time_until_the_engine_takes_it(board):
    taken, left = board.ask(max_wait=0.01), board.ask(max_wait=0.02)
    board.run(1)
    assert (taken.result(), str(left.exception())) == (
        DetectionResult([]),
        "the detector is busy: no turn came in 0.02 s",
    )


def test_a_caller_that_has_left_costs_no_inference(board):
    _, gone, staying = board.ask(), board.ask(cost=100), board.ask()
    board.run(0.01)
    gone.cancel()
    board.run(1)
    assert staying.result() == DetectionResult([])


@pytest.mark.parametrize(("failure", "reason"), [(SourceError("too thin"), "too thin"), ("lost", "being replaced")])
def test_a_bad_picture_and_a_lost_worker_each_end_a_request(board, failure, reason):
    board.failure, task = failure, board.ask()
    board.run(1)
    assert reason in str(task.exception())


@pytest.mark.parametrize(("cost", "priority"), [(0.1, 1), (0.1, 3), (0.5, 1), (0.1, 0.5)])
def test_requests_get_the_time_of_one_more_camera_and_save_none_up(board, cost, priority):
    async def keep_asking():
        while True:
            await board.ask()
            board.results["requests"] += 1

    board.add("door", cost, priority=priority)
    board.run(20)
    board.tasks += [board.loop.create_task(keep_asking()) for _ in range(2)]
    results = board.run(20)
    spent = 0.1 * results["requests"]
    assert spent / (spent + cost * results["door"]) == pytest.approx(1 / (1 + priority), abs=0.03)
