import contextlib
import random
import sqlite3
import time
from collections import Counter
from dataclasses import replace

import pytest

from sightd import SightdError
from sightd.core.state import user_state
from sightd.plugins import delivery
from sightd.plugins.outputs.history import output as history_module
from sightd.plugins.outputs.history import store
from sightd.plugins.outputs.history.queries import Selection, count_events, find_events
from tests.support.daemon import wait_for
from tests.support.events import EventScript, track
from tests.support.outputs.output_thread import serving
from tests.support.outputs.runtime import plugin

DAY = 86_400


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(history_module, "POLICY", replace(history_module.POLICY, rest=0.001, max_pause=0.01))
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(store, "_LOCK_SECONDS", 0.01)
    return tmp_path / "h?#%.db"


def history(path, open_events=tuple, **options):
    return serving(plugin("history", path=path, **options), open_events=open_events)


def kept(path, **selection):
    return find_events(path, Selection(**selection), 100_000) if path.exists() else []


def counts(path, **selection):
    return {(row["label"], row.get("direction")): row["count"] for row in count_events(path, Selection(**selection))}


def sql(path, *statements):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return [connection.execute(statement).fetchall() for statement in statements][-1]


def test_an_event_is_one_row_that_follows_its_messages(path):
    script = EventScript()
    with history(path) as output:
        output.publish(script.arrive(0, kind="zone", zone="porch", label="cat"))
        assert [(event["phase"], event["label"]) for event in wait_for(lambda: kept(path))] == [("start", "cat")]
        script.live[1] = track(label="dog", score=0.9)
        output.publish(script.tell(1), end := script.leave(7.5), script.cross(9))
    zone, line = kept(path)
    assert zone == {key: value for key, value in end[0].items() if key not in ("frame", "time", "count", "was")}
    assert (zone["duration"], zone["score"], line["line"], line["phase"]) == (7.5, 0.9, "gate", "instant")
    assert counts(path) == {("dog", None): 1, ("person", "left"): 1}
    assert sql(path, "SELECT * FROM pragma_application_id, pragma_user_version") == [(0x73676864, 1)]


def test_what_was_left_open_ends_when_it_was_last_known_to_be_there(path):
    script = EventScript()
    with history(path) as output:
        output.publish(script.arrive(0))
        for at in range(100):
            found = [{"track": 1}] if at <= 60 else []
            detections = {"type": "detections", "camera": "door", "time": script.start + at, "detections": found}
            output.publish([detections, detections | {"camera": "yard", "detections": [{"track": 1}]}])
    with history(path):
        pass
    (event,) = kept(path)
    assert (event["phase"], event["reason"]) == ("end", "interrupted")
    assert 48 <= event["duration"] <= 60


@pytest.mark.parametrize("is_locked", [False, True], ids=["written", "waiting"])
def test_a_reload_interrupts_nothing_and_counts_nothing_twice(path, is_locked):
    script = EventScript()
    with history(path, script.table.still_open) as output:
        output.publish(script.arrive(0), script.arrive(0, 2))
        wait_for(lambda: kept(path))
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE" if is_locked else "SELECT 1")
            output.publish(script.cross(1), script.leave(3, 2))
            output.reload(plugin("history", path=path, max_days=5))
        wait_for(lambda: not output.stats("history").queued)
        assert [event["phase"] for event in kept(path)] == ["start", "end", "instant"]
        output.publish(script.leave(5))
    assert [event.get("reason") for event in kept(path)] == ["gone", "gone", None]
    assert counts(path) == {("person", None): 2, ("person", "left"): 1}


def test_names_stay_text(path):
    names = ["x'; DROP TABLE events; --", "%", "_", "007", "門", "a\0b", "\udcff"]
    with history(path) as output:
        output.publish(*(EventScript(name).cross(0, line=name, label=name) for name in names))
    for name in names:
        assert len(kept(path, cameras=[name], lines=[name], labels=[name])) == 1


def test_old_events_go_and_their_counts_stay(path):
    script = EventScript(start=time.time() // 900 * 900)
    with history(path, max_days=2) as output:
        output.publish(script.arrive(-9 * DAY), *(script.cross(days * -DAY + 5) for days in (5, 5, 3, 1)))
    with history(path, script.table.still_open, max_days=2):
        pass
    assert [event["kind"] for event in kept(path)] == ["visit", "line"]
    assert counts(path, kinds=["line"]) == {("person", "left"): 4}
    assert counts(path, since=script.start - 3 * DAY, until=script.start - 2 * DAY) == {("person", "left"): 1}


@pytest.mark.parametrize("step", [-time.time(), 20 * 365 * DAY], ids=["to 1970", "years ahead"])
def test_a_clock_that_jumps_deletes_nothing(path, monkeypatch, step):
    script = EventScript()
    with history(path) as output:
        output.publish(script.cross(0), script.cross(1))
    monkeypatch.setattr(time, "time", lambda: script.start + step)
    with history(path) as output:
        output.publish(script.cross(step))
    assert len(kept(path)) == 3


@pytest.mark.parametrize("apart", [1, 3000], ids=["busy", "with as many totals as events"])
def test_the_files_stay_within_their_size_and_every_count_stays_right(path, apart):
    rng, script, truth = random.Random(1), EventScript(start=time.time() - 4000 * apart), Counter()
    with history(path, max_megabytes=1, max_days=1000) as output:
        for at in range(4000):
            label, direction = rng.choice(["dog" * 30, "cat" * 30]), rng.choice(["left", "right"])
            truth[label, direction] += 1
            output.publish(last := script.cross(at * apart, "gate" * 20, direction, label=label))
        wait_for(lambda: kept(path, ids=[last[0]["id"]]))
        wait_for(lambda: sum(file.stat().st_size for file in path.parent.iterdir()) <= 1_000_000)
    assert 400_000 < path.stat().st_size <= 750_000
    assert counts(path) == truth
    numbers = [int(event["id"].partition("-")[2]) for event in kept(path)]
    assert len(numbers) > 500
    assert numbers == list(range(4001 - len(numbers), 4001))


def test_a_lowered_limit_is_met_though_no_event_comes(path):
    script = EventScript()
    with history(path) as output:
        output.publish(*(script.cross(at, "gate" * 100) for at in range(4000)))
        wait_for(lambda: not output.stats("history").queued)
        output.reload(plugin("history", path=path, max_megabytes=1))
        wait_for(lambda: sum(file.stat().st_size for file in path.parent.iterdir()) <= 1_000_000)
    assert counts(path) == {("person", "left"): 4000}


def test_events_wait_for_a_lock_and_those_beyond_the_queue_are_counted(path, monkeypatch, caplog):
    monkeypatch.setattr(history_module, "POLICY", replace(history_module.POLICY, capacity=20))
    script = EventScript()
    with history(path) as output:
        output.publish(script.arrive(0))
        wait_for(lambda: not output.stats("history").queued)
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as rival:
            rival.execute("BEGIN IMMEDIATE")
            output.publish(*(script.cross(at) for at in range(1, 151)), script.leave(200))
            wait_for(lambda: "database is locked" in caplog.text)
        wait_for(lambda: len(kept(path)) == 21)
    assert kept(path)[0]["reason"] == "gone"
    assert (output.lost, caplog.text.count("will try again")) == (130, 1)


def later_version(path):
    with history(path):
        pass
    sql(path, "PRAGMA user_version = 2")


def cut_foreign(path):
    sql(path, "CREATE TABLE a (b)", "INSERT INTO a VALUES (zeroblob(50000))")
    path.write_bytes(path.read_bytes()[:9000])


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (later_version, "version 2, and this sightd knows version 1"),
        (lambda path: sql(path, "PRAGMA journal_mode = WAL", "CREATE TABLE events (a)"), "another program's"),
        (cut_foreign, "another program's"),
        (lambda path: path.write_text("my notes\n" * 30), "is not a history"),
        (lambda path: path.write_text("x"), "is not a history"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_untouched(path, make, reason):
    make(path)
    before = path.read_bytes()
    with pytest.raises(SightdError, match=reason), history(path):
        pass
    with pytest.raises(SightdError, match=reason):
        kept(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:10_000], lambda data: data[:8192].ljust(len(data), b"?"), lambda data: b"?" * 99 + data[99:]],
    ids=["cut", "pages", "header"],
)
def test_a_damaged_history_is_set_aside_and_a_new_one_begins(path, monkeypatch, caplog, damage):
    monkeypatch.setenv("XDG_STATE_HOME", str(path.parent))
    script = EventScript()
    with history(None) as output:
        output.publish(*(script.cross(at) for at in range(100)))
    path = user_state() / "history.db"
    path.write_bytes(damaged := damage(path.read_bytes()))
    (earlier := path.with_name("history.db.damaged-1")).write_text("earlier")
    with history(None) as output:
        output.publish(script.cross(200))
    assert len(kept(path)) == 1
    assert (earlier.read_text(), path.with_name("history.db.damaged-2").read_bytes()) == ("earlier", damaged)
    assert "is kept as history.db.damaged-2" in caplog.text


def test_a_history_that_is_deleted_under_the_daemon_begins_anew(path):
    script = EventScript()
    with history(path) as output:
        output.publish(script.cross(0))
        wait_for(lambda: kept(path))
        path.unlink()
        output.publish(script.cross(1, line="fence"))
    assert [event["line"] for event in kept(path)] == ["fence"]
