"""The real scheduler and lanes, on a clock and an engine that are only arithmetic."""

import os
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from PIL import Image

from sightd.daemon.cameras.camera import Lane
from sightd.daemon.cameras.messages import Captured
from sightd.daemon.configuration import camera_for
from sightd.daemon.inference import scheduler as scheduling
from sightd.daemon.metrics.rates import RateMeter
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.pipeline.runner import Continuity
from sightd.plugins.sources import demo
from tests.support.toy import scene

FORMAT = frame_from_rgb(scene()).format


class Board:
    def __init__(self):
        self.now = 0.0
        self.scheduler = scheduling.Scheduler()
        self.scheduler.lanes = []
        self._costs, self._due = {}, {}

    def add(self, name, cost, source=demo.ADDRESS, **settings):
        camera = camera_for(source)
        camera = replace(camera, name=name, settings=replace(camera.settings, **settings))
        lane = Lane(camera, None, 0, Continuity(name, ""), lambda _: None, lambda: None)
        self.scheduler.lanes.append(lane)
        self._costs[lane], self._due[lane] = cost, self.now
        return lane

    def run(self, seconds, stall=0.0):
        """How many results each camera got. The first frame takes `stall` longer."""
        results, end = Counter(), self.now + seconds
        while self.now < end:
            self._capture()
            if taken := self.scheduler.take():
                lane, frame = taken
                took, stall = self._costs[lane] + stall, 0
                self.now += took
                results[lane.name] += self.scheduler.settle(lane, frame, took)
                lane.feed.release(frame)
            else:
                self.now = min(self._due.values())
        return results

    def _capture(self):
        for lane in self.scheduler.lanes:
            while self._due[lane] <= self.now:
                if not (lane.is_stills and lane.feed.newest):
                    lane.feed._accept(Captured(lane.feed.slots[0], FORMAT, 0, 0, self._due[lane]))
                self._due[lane] += 1 / (lane.settings.fps or 100)


@pytest.fixture
def board(monkeypatch):
    board = Board()
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(monotonic=lambda: board.now))
    yield board
    for lane in board.scheduler.lanes:
        for slot in lane.feed.slots:
            os.close(slot)


def test_cameras_get_equal_time_not_equal_frames(board):
    board.add("light", 0.05)
    board.add("heavy", 0.5)
    assert board.run(100) == pytest.approx({"light": 1000, "heavy": 100}, rel=0.03)


def test_priority_is_a_weight_and_nobody_starves(board):
    for name, priority in {"high": 30, "usual": 1, "low": 0.25}.items():
        board.add(name, 0.1, priority=priority)
    assert board.run(125) == pytest.approx({"high": 1200, "usual": 40, "low": 10}, abs=4)


def test_a_camera_that_asks_for_less_than_its_share_gets_it_all(board):
    modest = board.add("modest", 0.1, fps=2)
    for number in range(3):
        board.add(f"greedy {number}", 0.1)
    assert (board.run(100)["modest"], modest.dropped) == (pytest.approx(200, abs=1), 0)


def test_neither_a_late_start_nor_a_stall_changes_the_shares(board):
    board.add("early", 0.1)
    board.run(100)
    board.add("late", 0.1)
    assert board.run(4) == pytest.approx({"early": 20, "late": 20}, abs=2)
    assert sum(board.run(9, stall=9).values()) == 0, "a stale result is dropped"
    assert board.run(4) == pytest.approx({"early": 20, "late": 20}, abs=2)


def test_an_old_frame_is_dropped_and_counted_but_never_a_still(board):
    board.add("slow", 1.0, priority=100)
    strict = board.add("strict", 0.01, fps=0.7, max_age=0.2)
    stills = board.add("stills", 3.0, str(demo.SAMPLES), max_age=0.2)
    results = board.run(1000)
    assert strict.too_old > results["strict"] > 0
    assert strict.dropped + results["strict"] == pytest.approx(700, abs=3)
    assert (results["stills"] > 2, stills.too_old) == (True, 0)


def test_the_default_age_starves_nobody_on_a_slow_board(board):
    for number in range(4):
        board.add(f"rare {number}", 8.0, fps=0.05)
    board.add("busy", 8.0)
    results = board.run(800)
    assert min(results[lane.name] for lane in board.scheduler.lanes) >= 15


def test_a_meter_tells_a_lasting_loss_from_a_restart():
    meter, counts = RateMeter(5), Counter()

    def run(seconds, analysed, lost):
        verdicts = []
        for _ in range(seconds):
            counts.update(now=1, analysed=analysed, lost=lost)
            meter.sample(**counts)
            verdicts.append(meter.is_behind)
        return verdicts

    assert not any(run(10, 5, 0) + run(3, 0, 5) + run(10, 5, 0))
    assert (run(10, 3, 2)[-1], meter.fps) == (True, 3)
    assert all(run(20, 14, 1)), "it does not flap at the edge"
    assert (run(10, 5, 0)[-1], meter.fps) == (False, 5)


def test_a_paused_folder_keeps_its_picture_and_a_paused_camera_none(board, tmp_path):
    Image.fromarray(scene()).save(tmp_path / "a.png")
    lanes = board.add("folder", 0.1, str(tmp_path)), board.add("door", 0.1)
    for lane in lanes:
        lane.switch(on=False)
    assert not board.run(1)
    assert ([lane.feed.newest is None for lane in lanes], board.scheduler.has_time_to_spare) == ([False, True], True)
    lanes[0].switch(on=True)
    assert set(board.run(1)) == {"folder"}
