import random
import sqlite3
import tracemalloc
from collections import Counter

import pytest

from sightd import SightdError
from sightd.plugins.outputs.history import queries
from sightd.plugins.outputs.history.queries import Selection, count_events, find_events, page_events
from tests.support.outputs.histories import random_rows, write_history

END = 1_800_000_000
NAMES = {"camera": ["door", "yard", "shed"], "label": ["person", "dog"], "kind": ["visit", "line"], "zone": ["porch"]}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return write_history(tmp_path_factory.mktemp("history") / "h.db", random_rows(10_000, END))


@pytest.mark.parametrize("version", [1, 2])
def test_pages_lists_and_counts_agree_with_a_plain_filter(tmp_path, version):
    path, rng = write_history(tmp_path / "h.db", random_rows(600, END), version), random.Random(1)
    events = find_events(path, Selection(), 1000)
    assert len(events) == 600
    for _ in range(25):
        names = {key: rng.sample(known, 1) for key, known in NAMES.items() if rng.random() < 0.25}
        since = rng.choice([None, END - 20 * rng.randrange(300)])
        until = rng.choice([None, (since or END - 3000) + rng.choice([0, 20, 1000])])
        selection = Selection(**{f"{key}s": value for key, value in names.items()}, since=since, until=until)
        expected = [
            event
            for event in events
            if all(event.get(key) in value for key, value in names.items())
            and (since is None or event["phase"] == "start" or event["since"] + event.get("duration", 0) >= since)
            and (until is None or event["since"] < until)
        ]
        assert find_events(path, selection, 1000) == expected
        assert sum(count["count"] for count in count_events(path, selection)) == len(expected)
        pages, size = [], len(expected) // 5 + 1
        while not pages or pages[-1].next:
            pages.append(page_events(path, selection, size, pages[-1].next if pages else None))
        assert [event for page in pages for event in page.events] == expected[::-1]
    first = events[0]
    together = [event for event in events if (event["camera"], event["track"]) == (first["camera"], first["track"])]
    assert page_events(path, Selection(visitors=[first["visitor"]]), 9).events == together[::-1]


@pytest.mark.parametrize(
    "selection",
    [
        Selection(),
        Selection(cameras=["shed"]),
        Selection(cameras=["door", "yard"], kinds=["visit"]),
        Selection(cameras=["door"], labels=["dog"]),
        Selection(zones=["porch"], since=END - 5000, until=END - 4990),
        Selection(since=END - 10),
        Selection(cameras=["door"], since=END - 10),
        Selection(cameras=["door"], kinds=["visit"], visitors=["0000646f6f72-t5"]),
        Selection(labels=["car"], until=END - 90_000),
        Selection(visitors=["0000646f6f72-t5"]),
    ],
    ids=lambda selection: ",".join(key for key, value in vars(selection).items() if value),
)
@pytest.mark.parametrize("cursor", [None, f"{END - 50_000}_1"])
def test_a_page_costs_far_fewer_steps_than_there_are_events(large, monkeypatch, selection, cursor):
    steps, connect = Counter(), sqlite3.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.update(tens=1), 10)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    page_events(large, selection, 10, cursor)
    # A scan takes at least three steps for each of the 10,000.
    assert 0 < 10 * steps["tens"] < 5000


@pytest.mark.parametrize("cursor", ["", "x", "1_2_3", "nan_1", "1_-1", f"1_{10**30}"])
def test_a_cursor_that_no_page_gave_is_refused(large, cursor):
    with pytest.raises(SightdError, match="is not a cursor"):
        page_events(large, Selection(), 1, cursor)


def test_a_long_list_is_streamed(large, monkeypatch):
    monkeypatch.setattr(queries, "_CHUNK", 100)
    tracemalloc.start()
    try:
        count = sum(1 for _ in queries.read_events(large, queries.latest_numbers(large, Selection(), 2000)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # All at once, each would take over 1,000 bytes.
    assert (count, peak < 2000 * 400) == (2000, True)
