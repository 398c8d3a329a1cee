"""A feed with real capture workers, on a source that does what each test writes."""

import asyncio
import os
import signal
import textwrap
import time
from pathlib import Path

import pytest

from sightd.config.schema import Camera, CameraSettings, Plugin
from sightd.daemon.allowance import Allowance
from sightd.daemon.cameras import capture as feeds
from sightd.plugins.registry import SOURCES
from tests.support.daemon import DEADLINE, is_running

SOURCE = """
import dataclasses, itertools, os, pathlib, sys, time
import numpy as np
from sightd import SightdError
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.protocols import Offer

def picture(seed, width=32):
    return frame_from_rgb(np.random.default_rng(seed).integers(0, 256, (24, width, 3), np.uint8))

def ticks():
    for tick in itertools.count():
        time.sleep(0.01)
        yield tick

class Scripted:
    pace, Options = {pace!r}, dataclasses.make_dataclass("Options", [])

    def __init__(self, address, options):
        self.folder = pathlib.Path(address)

    def frames(self):
        with (self.folder / "pids").open("a") as file:
            print(os.getpid(), file=file)
        attempt = len((self.folder / "pids").read_text().split())
{body}
"""


class Rig:
    def __init__(self, folder, settings):
        self.folder, self.states, self.frames = folder, [], []
        camera = Camera("door", CameraSettings("", **settings), Plugin("scripted", None), str(folder), "")
        self.feed = feeds.CameraFeed(camera, lambda feed: self.states.append(feed.reason or feed.state), self._take)

    def _take(self):
        self.frames.append(self.feed.take())
        self.feed.release(self.frames[-1])

    @property
    def pids(self):
        return [int(it) for it in (self.folder / "pids").read_text().split()]

    def run(self, *steps):
        """Waits for each step in turn to give something true."""

        async def run():
            (ready := asyncio.Event()).set()
            task = asyncio.create_task(self.feed.run(ready))
            try:
                deadline = time.monotonic() + DEADLINE
                for step in steps:
                    while not step():
                        assert not task.done() or not task.exception()
                        assert time.monotonic() < deadline, self.states
                        await asyncio.sleep(0.01)
            finally:
                task.cancel()
                await asyncio.wait([task])

        try:
            asyncio.run(run())
        finally:
            for slot in self.feed.slots:
                os.close(slot)


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    def scripted(body, pace="camera", **settings):
        body = textwrap.indent(textwrap.dedent(body), " " * 8)
        (tmp_path / "scripted.py").write_text(SOURCE.format(pace=pace, body=body))
        (info := tmp_path / "scripted-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: scripted\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[sightd.sources]\nscripted = scripted:Scripted\n")
        (tmp_path / "pids").touch()
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        monkeypatch.setattr(SOURCES, "load", lambda _: type("Scripted", (), {"pace": pace}))
        return Rig(tmp_path, settings)

    monkeypatch.setattr(feeds, "_FIRST_RETRY_SECONDS", 0.01)
    return scripted


def test_only_due_frames_are_made_and_damaged_ones_are_counted(scripted):
    rig = scripted(
        """
        yield from (Offer(None), Offer(lambda: None), Offer(lambda: picture(0)))
        yield from [Offer(lambda: 1 / 0)] * 20
        yield Offer(None)
        """,
        pace="recording",
        fps=0.001,
    )
    rig.run(lambda: len(rig.states) == 2)
    assert (rig.states, [it.index for it in rig.frames], rig.feed.damaged) == (["online", "ended"], [2], 3)


def test_damaged_frames_do_not_keep_a_camera_online(scripted, monkeypatch):
    monkeypatch.setattr(feeds, "_CONNECT_FACTOR", 0.01)
    rig = scripted("yield picture(0)\nyield from (Offer(None) for _ in ticks())", timeout=100)
    rig.run(lambda: len(rig.states) == 2)
    assert rig.states == ["online", "only damaged frames for 1 s"]


def test_a_frozen_camera_is_reopened_and_stays_offline_until_it_moves(scripted):
    rig = scripted("yield from (picture(tick if attempt > 2 else 0) for tick in ticks())", frozen_after=0.2)
    rig.run(lambda: len(rig.states) == 3)
    assert rig.states == ["online", "the picture is frozen: no change for 0.2 s", "online"]
    assert len(rig.pids) == 3
    assert [it.index for it in rig.frames] == sorted({it.index for it in rig.frames})


def test_darkness_and_new_sizes_are_logged_a_few_times_and_the_camera_stays_online(scripted, caplog):
    rig = scripted(
        """
        yield from (picture(tick, width=32 + 16 * (tick % 2)) for tick in range(40))
        yield from (frame_from_rgb(np.zeros((24, 48, 3), np.uint8)) for _ in ticks())
        """,
        frozen_after=0.05,
    )
    rig.run(lambda: len(rig.frames) > 60)
    assert rig.states == ["online"]
    assert "door changed its size from 32x24 to 48x24" in caplog.text
    assert (caplog.text.count("changed its size"), caplog.text.count("blank picture")) == (5, 1)


def test_a_dead_camera_falls_quiet_until_it_is_back(scripted, capfd):
    rig = scripted(
        """
        os.write(2, b"the driver complains\\n")
        if attempt <= 5:
            raise SightdError(f"fault {attempt}")
        yield picture(0)
        os.write(2, b"the driver is heard again\\n")
        raise SightdError("a new outage")
        """
    )
    rig.run(lambda: "a new outage" in rig.states)
    assert rig.states == ["fault 1", "fault 2", "fault 3", "fault 4", "online", "a new outage"]
    printed = capfd.readouterr().err
    assert (printed.count("complains"), printed.count("heard again")) == (3, 1)


def test_an_allowance_comes_back_with_time_but_does_not_pile_up(monkeypatch):
    times = iter([0, 0, 0, 0, 9, 11, 11, 1000, 1000, 1000])
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: next(times))
        allowance = Allowance(2, every=10)
        taken = [allowance.take() for _ in range(9)]
    assert taken == [True, True, False, False, True, False, True, True, False]


def test_a_killed_worker_does_not_wait_out_the_back_off_of_earlier_failures(scripted, monkeypatch):
    pauses, sleep = [], asyncio.sleep

    async def note_pause(seconds):
        if seconds in (0.011, 0.022, 0.044):
            pauses.append(seconds)
        await sleep(seconds)

    rig = scripted("if attempt <= 2: raise SightdError('dead')\nyield from map(picture, ticks())")
    monkeypatch.setattr(feeds, "_FIRST_RETRY_SECONDS", 0.011)
    monkeypatch.setattr(asyncio, "sleep", note_pause)
    rig.run(lambda: rig.frames, lambda: not os.kill(rig.pids[-1], signal.SIGKILL), lambda: len(pauses) == 3)
    assert pauses == [0.011, 0.022, 0.011]


def test_a_worker_that_is_stopped_as_it_starts_is_reported_and_ended(scripted):
    def stop_the_worker():
        for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
            if "cameras.worker" in Path(f"/proc/{pid}/cmdline").read_text():
                os.kill(int(pid), signal.SIGSTOP)
                stopped.append(pid)
        return stopped

    stopped = []
    rig = scripted("yield from map(picture, ticks())", pace="recording", timeout=0.1)
    rig.run(stop_the_worker, lambda: "suspended" in "".join(rig.states))
    assert rig.states[-1] == "the camera worker stopped (suspended for 0.1 s)"
    assert not is_running(stopped[0])
