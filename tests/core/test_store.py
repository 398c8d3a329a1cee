"""The daemon's state, through kills, damage, reboots and disks that fail."""

import asyncio
import random
import shutil
import threading
import time

import pytest

from sightd.core import journal, store
from sightd.core.errors import SightdError
from sightd.core.journal import Journal
from sightd.core.state import state_file
from sightd.core.store import StateStore
from tests.support.daemon import DEADLINE
from tests.support.outputs.web import in_loop, until


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "WAIT_SECONDS", DEADLINE)
    monkeypatch.setattr(store, "FIRST_PAUSE_SECONDS", 0.005)
    return tmp_path / "daemons/one/state.log"


def on_disk(path):
    return Journal(path).read().get("t", {})


@in_loop
async def test_the_file_always_has_every_change_in_order_and_stays_small(path, monkeypatch):
    monkeypatch.setattr(journal, "SLACK_BYTES", 4000)
    chance, expected = random.Random(0), {}
    async with StateStore().saving(path) as state:
        table = state.table("t")
        for step in range(200):
            for key in chance.sample(["a", "b", "\n", "\udcff", "é"], 2):
                if chance.random() < 0.4:
                    assert table.pop(key, None) == expected.pop(key, None)
                else:
                    table[key] = expected[key] = [step, key]
            await state.wait_until_written()
            assert list(on_disk(path).items()) == list(expected.items())
            assert path.stat().st_size < 5000
    assert path.parent.stat().st_mode & 0o777 == 0o700


@in_loop
async def test_a_damaged_line_and_a_torn_one_cost_only_their_own_changes(path, caplog):
    async with StateStore().saving(path) as state:
        await until(path.exists)
        for number in range(4):
            state.table("t").update({f"a{number}": 100 + number, f"b{number}": 0})
            await state.wait_until_written()
        data = path.read_bytes()
    path.write_bytes(data.replace(b",101]", b",701]")[:-9] + bytes(100))
    async with StateStore().saving(path) as state:
        state.table("t")["new"] = 1
    assert on_disk(path) == {"a0": 100, "b0": 0, "a2": 102, "b2": 0, "new": 1}
    assert "2 damaged line(s)" in caplog.text


@in_loop
async def test_a_newer_version_is_reported_and_left_as_it_is(path):
    path.parent.mkdir(parents=True)
    path.write_text("sightd state 2\nwho knows\n")
    async with StateStore().saving(path) as state:
        state.table("t")["a"] = 1
        await state.wait_until_written()
    assert ("newer sightd" in state.problem, path.read_text()) == (True, "sightd state 2\nwho knows\n")


@in_loop
async def test_what_could_not_be_written_is_saved_once_the_folder_is_back(path):
    async with StateStore().saving(path) as state:
        state.table("t")["before"] = 1
        await state.wait_until_written()
        shutil.rmtree(path.parent)
        path.parent.touch()
        state.table("t")["meanwhile"] = 2
        await state.wait_until_written()
        assert f"cannot write {path}" in state.problem
        path.parent.unlink()
        await until(lambda: not state.problem)
        assert on_disk(path) == {"before": 1, "meanwhile": 2}


@in_loop
async def test_a_disk_that_hangs_holds_nobody_up_and_is_reported(path, monkeypatch):
    release, rewrite = threading.Event(), Journal.rewrite
    monkeypatch.setattr(Journal, "rewrite", lambda *arguments: release.wait(DEADLINE) and rewrite(*arguments))
    for name, value in (("WAIT_SECONDS", 0.01), ("STALLED_SECONDS", 0.02), ("MAX_CHANGES", 5)):
        monkeypatch.setattr(store, name, value)
    async with StateStore().saving(path) as state:
        for number in range(20):
            state.table("t")[str(number)] = number
            await state.wait_until_written()
        await until(lambda: state.problem)
        assert "does not answer" in state.problem
        release.set()
    assert len(on_disk(path)) == 20


@in_loop
async def test_each_configuration_has_its_own_state_which_one_daemon_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    door, yard = state_file(tmp_path / "door/sightd.yaml"), state_file(tmp_path / "yard/sightd.yaml")
    assert state_file(tmp_path.relative_to(tmp_path) / "yard/../door/sightd.yaml") == door
    async with StateStore().saving(door) as first, StateStore().saving(yard):
        first.table("t")["a"] = 1
        with pytest.raises(SightdError, match="already running with this configuration"):
            async with StateStore().saving(door):
                pass
    assert (on_disk(door), on_disk(yard)) == ({"a": 1}, {})


def test_the_clock_counts_only_time_that_has_surely_passed(path, tmp_path, monkeypatch):
    async def run():
        async with StateStore().saving(path) as state:
            return state.clock()

    def clock_at(boot, uptime, wall):
        for name, text in (("_BOOT_ID", boot), ("_UPTIME", f"{uptime} 0")):
            (tmp_path / name).write_text(text)
            monkeypatch.setattr(store, name, tmp_path / name)
        monkeypatch.setattr(time, "time", lambda: wall)
        return asyncio.run(run())

    readings = [clock_at("a", 1000, 2e9), clock_at("a", 5000, 0), clock_at("b", 500, 4e9), clock_at("b", 900, 2e9)]
    assert readings == pytest.approx([1000, 5000, 5500, 5900], abs=DEADLINE)
