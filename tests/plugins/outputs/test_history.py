import contextlib
import random
import sqlite3
import time
from collections import Counter
from dataclasses import replace

import pytest

from sightd import SightdError
from sightd.core.messages import message
from sightd.core.state import user_state
from sightd.plugins import delivery
from sightd.plugins.outputs.common import retention
from sightd.plugins.outputs.history import database, store
from sightd.plugins.outputs.history import outages as outages_module
from sightd.plugins.outputs.history import output as history_module
from sightd.plugins.outputs.history.queries import Selection, count_events, find_events, find_outages
from tests.support.daemon import wait_for
from tests.support.events import EventScript, track
from tests.support.outputs import output_thread
from tests.support.outputs.clock import fake_clock
from tests.support.outputs.output_thread import serving
from tests.support.outputs.runtime import hello_with, plugin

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
    assert zone.pop("visitor") == f"{zone['id'][:12]}-t1"
    assert zone == {key: value for key, value in end[0].items() if key not in ("frame", "time", "count", "was")}
    assert (zone["duration"], zone["score"], line["line"], line["phase"]) == (7.5, 0.9, "gate", "instant")
    assert counts(path) == {("dog", None): 1, ("person", "left"): 1}
    assert sql(path, "SELECT * FROM pragma_application_id, pragma_user_version") == [(0x73676864, 2)]


def test_what_was_left_open_ends_when_it_was_last_known_to_be_there(path):
    script = EventScript()
    with history(path) as output:
        output.publish(script.arrive(0))
        for at in range(300):
            found = [{"track": 1}] if at <= 200 else []
            detections = {"type": "detections", "camera": "door", "time": script.start + at, "detections": found}
            output.publish([detections, detections | {"camera": "yard", "detections": [{"track": 1}]}])
    with history(path):
        pass
    (event,) = kept(path)
    assert (event["phase"], event["reason"]) == ("end", "interrupted")
    assert 160 <= event["duration"] <= 200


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
    one_day = counts(path, since=script.start - 3 * DAY, until=script.start - 2 * DAY)
    assert one_day == {("person", "left"): 1, ("person", None): 1}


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
    sql(path, "PRAGMA user_version = 3")


def cut_foreign(path):
    sql(path, "CREATE TABLE a (b)", "INSERT INTO a VALUES (zeroblob(50000))")
    path.write_bytes(path.read_bytes()[:9000])


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (later_version, "version 3, and this sightd knows version 2"),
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


def test_a_default_history_with_nothing_left_is_set_aside_and_a_new_one_begins(path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_STATE_HOME", str(path.parent))
    user_state().mkdir()
    (path := user_state() / "history.db").write_text("?" * 9000)
    (earlier := path.with_name("history.db.damaged-1")).write_text("earlier")
    with history(None) as output:
        output.publish(EventScript().cross(0))
    assert len(kept(path)) == 1
    assert (earlier.read_text(), path.with_name("history.db.damaged-2").read_text()) == ("earlier", "?" * 9000)
    assert "is kept as history.db.damaged-2" in caplog.text


def camera(at, state, name="door", **more):
    return [message("camera", camera=name, time=at, state=state, **more)]


def outages(path, **selection):
    found = find_outages(path, Selection(**selection), 100)
    return [(outage.get("camera"), outage["cause"], outage["since"], outage.get("until")) for outage in found]


def test_outages_are_kept_apart_from_events(path):
    now = time.time()
    with history(path) as output:
        output.publish(camera(now - 90, "connecting"), camera(now - 89, "online"))
        output.publish(camera(now - 80, "offline", reason="no frame"), camera(now - 75, "offline", reason="refused"))
        output.publish(camera(now - 72, "connecting"), camera(now - 70, "online"))
        output.publish(camera(now - 60, "online", detecting=False), camera(now - 50, "offline"))
        output.publish(camera(now - 40, "offline", "yard"), [hello_with() | {"time": now - 30}])
    assert outages(path) == [
        ("door", "offline", now - 80, now - 70),
        ("door", "paused", now - 60, now - 50),
        ("door", "offline", now - 50, now - 30),
        ("yard", "offline", now - 40, now - 30),
    ]
    assert outages(path, cameras=["door"], since=now - 35) == [("door", "offline", now - 50, now - 30)]
    assert find_outages(path, Selection(until=now - 75), 9)[0]["reason"] == "no frame"
    assert kept(path) == []


def test_an_outage_goes_on_through_a_reload_and_the_time_without_a_daemon_is_one_too(path, monkeypatch):
    clock = fake_clock(monkeypatch, retention, store, history_module, outages_module)
    monkeypatch.setattr(output_thread, "hello_with", lambda _: {"type": "hello", "cameras": {"door": door}})
    start, door = clock.time(), {"state": "offline"}
    with history(path) as output:
        clock.run(100)
        output.reload(plugin("history", path=path, max_days=5))
        wait_for(lambda: not output.stats("history").queued)
        assert outages(path) == [("door", "offline", start, None)]
        clock.run(100)
    clock.jump(1000)
    door = {"state": "connecting"}
    with history(path) as output:
        output.publish(camera(clock.time(), "online"))
    assert outages(path) == [("door", "offline", start, start + 200), (None, "stopped", start + 200, start + 1200)]
    assert len(outages(path, cameras=["yard"])) == 1


def test_a_busy_camera_evicts_neither_a_quiet_ones_events_nor_those_marked_to_keep(path):
    writer, quiet, busy = store.Store(path, 90, 1), EventScript("quiet"), EventScript("busy")
    writer.write([store.row_of(*script.cross(at)) for script in (quiet, busy) for at in range(20)])
    sql(path, "UPDATE events SET keep = 1 WHERE number = 21")
    writer.write([store.row_of(*busy.cross(20 + at, "gate" * 40)) for at in range(2000)])
    while writer.maintain():
        pass
    writer.close()
    first, second, *rest = kept(path, cameras=["busy"])
    assert (len(kept(path, cameras=["quiet"])), first["keep"], second["line"]) == (20, True, "gate" * 40)
    assert 100 < len(rest) < 1900


def test_a_history_that_is_deleted_under_the_daemon_begins_anew(path):
    script = EventScript()
    with history(path) as output:
        output.publish(script.cross(0))
        wait_for(lambda: kept(path))
        path.unlink()
        output.publish(script.cross(1, line="fence"))
    assert [event["line"] for event in kept(path)] == ["fence"]


def test_a_reader_sees_one_state_of_a_history_that_is_being_created(path, monkeypatch):
    def create_after(connection, name):
        monkeypatch.setattr(database, "pragma", pragma)
        value = pragma(connection, name)
        database.connect(path).close()
        return value

    pragma = database.pragma
    with contextlib.closing(sqlite3.connect(path)) as daemon:
        daemon.executescript(f"PRAGMA page_size = {database.PAGE_SIZE}; PRAGMA journal_mode = WAL; PRAGMA user_version")
        monkeypatch.setattr(database, "pragma", create_after)
        assert kept(path) == []
        assert pragma(daemon, "user_version") == database.VERSION
