"""The history and the folder of pictures go by the same rules when the clock is wrong."""

import contextlib
import logging
import os

import pytest

from sightd.plugins.outputs.common import retention
from sightd.plugins.outputs.common.media import store as media_module
from sightd.plugins.outputs.common.media.filenames import picture_path
from sightd.plugins.outputs.history import store as history_module
from sightd.plugins.outputs.history.queries import Selection, find_events, find_outages
from tests.support.events import EventScript
from tests.support.outputs.clock import fake_clock

HOUR, DAY = 3600, 86_400


class History:
    def __init__(self, folder, clock):
        self.path, self.clock, self.script = folder / "h.db", clock, EventScript(start=0)

    def start(self):
        self.store = history_module.Store(self.path, 14, 1)
        self.store.resume((), self.clock.time())

    def add(self):
        self.store.write([history_module.row_of(*self.script.cross(self.clock.time()))])

    def prune(self):
        while self.store.maintain():
            pass

    def stop(self):
        self.store.close()

    def __len__(self):
        return len(find_events(self.path, Selection(), 100))


class Pictures:
    def __init__(self, folder, clock):
        self.folder, self.clock, self.script = folder, clock, EventScript(start=0)

    def start(self):
        self.store = media_module.MediaStore(self.folder, 14, 1)
        self.prune, self.stop = self.store.prune, self.store.save_clock

    def add(self):
        path = picture_path(self.folder, *self.script.cross(self.clock.time()))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"picture")
        os.utime(path, (self.clock.time(),) * 2)
        self.store.add(path)

    def __len__(self):
        return len(list(self.folder.rglob("*.jpg")))


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return fake_clock(monkeypatch, retention, media_module, history_module)


@pytest.fixture(params=[History, Pictures])
def stored(request, tmp_path, clock):
    """It has one item, which is a day old."""
    stored = request.param(tmp_path, clock)
    with running(stored) as run:
        stored.add()
        run(DAY)
    return stored


@contextlib.contextmanager
def running(stored):
    def run(*spans):
        for seconds in spans:
            stored.clock.run(seconds)
            stored.prune()

    stored.start()
    stored.prune()
    yield run
    stored.stop()


def test_what_has_expired_goes_and_the_log_says_so(stored, caplog):
    caplog.set_level(logging.INFO)
    with running(stored) as run:
        run(13 * DAY - HOUR)
        assert (len(stored), caplog.text) == (1, "")
        run(2 * HOUR, 2 * HOUR)
    assert len(stored) == 0
    (line,) = caplog.messages
    assert line.startswith("deleted 1 ")
    assert "older than 14 days" in line


@pytest.mark.parametrize("days", [20, 365])
@pytest.mark.parametrize("at_start", [True, False])
def test_a_jump_is_believed_only_after_a_day(stored, clock, caplog, days, at_start):
    clock.jump(days * DAY if at_start else 0)
    with running(stored) as run:
        clock.jump(0 if at_start else days * DAY)
        stored.add()
        run(HOUR, 22 * HOUR)
        assert len(stored) == 2
        run(2 * HOUR)
        assert len(stored) == 1
    assert f"the clock is {days} days ahead" in caplog.text


def test_a_jump_that_is_put_right_costs_nothing_and_the_next_is_doubted_afresh(stored, clock):
    for _ in range(2):
        for days in (365, -365):
            clock.jump(days * DAY)
            with running(stored) as run:
                run(20 * HOUR)
    assert len(stored) == 1
    if isinstance(stored, History):
        assert all(outage["until"] <= clock.time() for outage in find_outages(stored.path, Selection(), 9))


def test_a_second_jump_does_not_ride_on_the_first(stored, clock):
    clock.jump(2 * DAY)
    with running(stored) as run:
        run(23 * HOUR)
        clock.jump(365 * DAY)
        run(2 * HOUR, 2 * HOUR)
    assert len(stored) == 1


def test_a_board_that_is_off_each_night_still_deletes(stored, clock):
    for day in range(2, 20):
        clock.jump(16 * HOUR)
        with running(stored) as run:
            run(8 * HOUR)
        assert len(stored) == 1 or day >= 14
    assert len(stored) == 0


def test_what_was_written_while_the_clock_was_behind_gets_its_full_term(stored, clock):
    clock.jump(-(years := 50 * 365 * DAY))
    with running(stored) as run:
        stored.add()
        clock.jump(years)
        run(2 * DAY, 2 * DAY)
        assert len(stored) == 2
        run(11 * DAY)
        assert len(stored) == 0
