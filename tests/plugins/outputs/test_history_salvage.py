import contextlib
import random
import shutil
import sqlite3
import time

import pytest

from sightd.plugins.outputs.history.queries import Selection, count_events, find_events
from sightd.plugins.outputs.history.salvage import salvage
from tests.support.events import EventScript
from tests.support.outputs.histories import random_rows, write_history
from tests.support.outputs.output_thread import serving
from tests.support.outputs.runtime import plugin

COUNT = 300


def by_id(path):
    return {event["id"]: event for event in find_events(path, Selection(), 10_000)}


def dump(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        tables = ("events", "totals", "outages")
        return [sorted(connection.execute(f"SELECT * FROM {table}").fetchall()) for table in tables]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("place", ["header", "root", "rows", "cut"])
def test_the_daemon_salvages_what_can_be_read_and_goes_on(tmp_path, caplog, version, place):
    rows = [row for row in random_rows(COUNT, time.time()) if row[-2] != "start"]
    before = by_id(path := write_history(tmp_path / "h.db", rows, version))
    data, page = bytearray(path.read_bytes()), 4096 if version == 1 else 1024
    if place == "cut":
        del data[-2 * page :]
    else:
        # The table of events has its root on the third page, behind the header and a map of pointers.
        at = {"header": 0, "root": 2 * page, "rows": data.index(rows[100][0].encode() + rows[100][1].encode())}[place]
        data[at : at + 512] = random.Random(1).randbytes(512)
    path.write_bytes(data)
    with serving(plugin("history", path=path)) as output:
        output.publish(new := EventScript().cross(0))
    after = by_id(path)
    assert after.pop(new[0]["id"])
    assert after.items() <= before.items()
    assert len(before) - len(after) <= {"header": 0, "root": 0, "rows": 25, "cut": 80}[place]
    assert "was damaged and is kept as h.db.damaged-1" in caplog.text
    assert [file.stat().st_mode & 0o7 for file in (path, tmp_path / "h.db.damaged-1")] == [0, 0]
    assert sum(count["count"] for count in count_events(path, Selection())) == len(dump(path)[0])


def test_a_whole_file_is_carried_over_exactly_with_its_log_and_its_long_names(tmp_path):
    source, path = write_history(tmp_path / "source.db", random_rows(COUNT, 1e9)), tmp_path / "h.db"
    with contextlib.closing(sqlite3.connect(source)) as connection:
        totals = [(900 * at, "門" * at, "visit", "", "", "", "cat", 3**at % 10**14) for at in range(0, 400, 3)]
        with connection:
            connection.executemany("INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?, ?, ?)", totals)
            connection.execute(
                "INSERT INTO outages VALUES ('door', 1.5, NULL, 'offline', ''), ('', 2, 3, 'stopped', '')"
            )
            connection.execute(
                "UPDATE events SET zone = ?, clip = 'a', clip_offset = 2.5, keep = 1 WHERE number = 7", ["z" * 5000]
            )
            connection.execute("DELETE FROM events WHERE number > 200")
        for suffix in ("", "-wal"):
            shutil.copy(f"{source}{suffix}", f"{path}{suffix}")
    salvage(path)
    assert dump(path) == dump(source)


def test_random_damage_costs_few_rows_and_leaves_a_sound_file(tmp_path):
    rng, source = random.Random(2), write_history(tmp_path / "source.db", random_rows(100, 1e9))
    for number in range(8):
        data = bytearray(source.read_bytes())
        at = 512 * rng.randrange(len(data) // 512)
        data[at : at + 512] = rng.choice([rng.randbytes(512), bytes(512), b"\xff" * 512, b"\x0d" * 512])
        (path := tmp_path / f"{number}.db").write_bytes(data)
        salvage(path)
        assert 85 <= len(by_id(path)) == len(dump(path)[0]) <= 100
