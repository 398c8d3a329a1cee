import contextlib
import math
import random
from collections import Counter

import pytest

from sightd.plugins.outputs.history import memory, visitors
from sightd.plugins.outputs.history.database import connect
from sightd.plugins.outputs.history.pruning import delete_expired
from sightd.plugins.outputs.history.queries import Selection, count_by_time, find_events, page_events, query_history
from sightd.plugins.outputs.history.visitors import VisitorList
from tests.support.events import EventScript
from tests.support.outputs.histories import random_rows, write_history

END = 1_800_000_000
NAMES = {"camera": ["door", "yard"], "label": ["person", "dog"], "kind": ["loiter", "line"], "zone": ["porch"]}


def with_loitering(rows):
    for number, row in enumerate(rows):
        yield (*row[:2], "loiter", *row[3:]) if row[2] == "zone" and number % 2 else row


def moment_of(event):
    if event["kind"] != "loiter":
        return event["since"]
    return 1e99 if event["phase"] == "start" else event["since"] + event["duration"]


@pytest.mark.parametrize("version", [1, 2])
def test_each_visitor_is_on_one_page_and_its_neighbours_are_those_of_the_list(tmp_path, monkeypatch, version):
    def check(connection):
        found, listed, before = VisitorList(connection, selection), [], math.inf
        while before is not None:
            page, before = found.page(5, before)
            listed += page
        assert sorted((row["visitor"], row["moment"]) for row in listed) == sorted(moments.items())
        assert [row["moment"] for row in listed] == sorted(moments.values(), reverse=True)
        padded = [None, *listed, None]
        for at in {1, len(listed), *rng.choices(range(1, len(listed) + 1), k=3)} if listed else ():
            assert [found.neighbour(padded[at], is_newer=way) for way in (True, False)] == padded[at - 1 : at + 2 : 2]
        return len(listed)

    monkeypatch.setattr(visitors, "_FIRST_STEP", 3)
    path, rng = write_history(tmp_path / "h.db", with_loitering(random_rows(200, END)), version), random.Random(2)
    seen = 0
    for _ in range(15):
        names = {f"{key}s": rng.sample(known, 1) for key, known in NAMES.items() if rng.random() < 0.2}
        since = rng.choice([None, END - 20 * rng.randrange(100)])
        selection = Selection(**names, since=since, until=rng.choice([None, (since or END - 1500) + 700]))
        moments = {}
        for event in find_events(path, selection, 1000):
            moments[event["visitor"]] = max(moment_of(event), moments.get(event["visitor"], 0))
        seen += query_history(path, check)
    assert seen > 300


def test_a_visitor_sums_up_its_events_and_a_loiterer_is_placed_by_its_end():
    script, history = EventScript(start=END), memory.MemoryHistory()

    def listed(*batches):
        for batch in batches:
            for event in batch:
                history.add_event(event)
        return VisitorList(history.connection, Selection(), [first["id"]]).page(9)[0]

    (first,) = script.arrive(0, 99)
    rows = listed([first], script.arrive(1, 99, "loiter", "porch"), script.cross(2), script.cross(3), script.arrive(50))
    assert [(row["id"] == first["id"], row["is_open"], row["mark"]) for row in rows] == [
        (True, True, first["id"]),
        (False, True, None),
    ]
    assert [(deed["kind"], deed["count"]) for deed in rows[0]["deeds"]] == [("loiter", 1), ("line", 2)]
    rows = listed(script.leave(60, 99), script.arrive(70, 2))
    assert [(row["moment"] - END, row["is_open"]) for row in rows] == [(70, True), (60, False), (50, True)]


def test_memory_holds_the_latest_events_and_all_open_ones(monkeypatch):
    monkeypatch.setattr(memory, "MAX_EVENTS", 3)
    script, history = EventScript(start=END), memory.MemoryHistory()
    for (event,) in (script.arrive(0), *map(script.cross, range(1, 9))):
        history.add_event(event)
    assert [event["since"] - END for event in page_events(history.connection, Selection(), 9).events] == [8, 7, 6, 0]


def test_counts_by_time_are_the_same_after_pruning(tmp_path):
    path = write_history(tmp_path / "h.db", random_rows(600, END))
    selection = Selection(kinds=["line"], labels=["person"], since=END - 4500, until=END - 900)
    expected = Counter(
        (event["since"] // 900 * 900, event["camera"], event["line"], event["direction"])
        for event in find_events(path, selection, 1000)
    )
    for _ in range(2):
        assert {tuple(row.values())[:4]: row["count"] for row in count_by_time(path, selection)} == expected
        with contextlib.closing(connect(path)) as connection:
            delete_expired(connection, END - 2000, 1e9)
    assert len(find_events(path, selection, 1000)) < expected.total()
