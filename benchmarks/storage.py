"""What the history and the snapshots cost: in the camera's process, in the output's thread, and for a query."""

import argparse
import itertools
import random
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import av

from benchmarks.harness.report import describe_machine, print_heading, print_row
from sightd.imaging.frames import frame_from_av
from sightd.imaging.jpeg import encode_picture
from sightd.imaging.scaler import Scaler
from sightd.plugins.outputs.history.output import HistoryOptions
from sightd.plugins.outputs.history.queries import Selection, count_by_time, count_events, page_events, query_history
from sightd.plugins.outputs.history.store import Row, Store, row_of
from sightd.plugins.outputs.history.visitors import VisitorList
from sightd.plugins.outputs.snapshots.output import SnapshotsOptions

SIZES = ((640, 480), (1920, 1080), (3840, 2160))


def min_ms(work: Callable[[], object]) -> str:
    times = []
    for _ in range(7):
        started = time.thread_time()
        work()
        times.append(time.thread_time() - started)
    return f"{1000 * min(times):.2f}"


def pictures(video: Path) -> None:
    side = SnapshotsOptions.longest_side
    with av.open(video) as container:
        decoded = next(container.decode(video=0))
    print_heading("frame", "JPEG in the camera's process, ms", "box in the thread, ms", "kB")
    for width, height in SIZES:
        frame = frame_from_av(decoded.reformat(width, height, "yuv420p"))
        encode = partial(encode_picture, frame, side, Scaler())
        render = partial(replace(encode(), box=(0.3, 0.2, 0.5, 0.9)).render, side)
        print_row((f"{width}x{height}", min_ms(encode), min_ms(render), len(render()) // 1000))


def rows(count: int, end: float) -> Iterator[Row]:
    """From 8 cameras, 8 labels and 8 places of very uneven popularity. One in 200 lasts for hours."""
    rng, weights = random.Random(1), list(itertools.accumulate(0.4**rank for rank in range(8)))
    places = [{"kind": "visit"}, *({"kind": "zone", "zone": f"zone{at}"} for at in range(5))]
    places += [{"kind": "line", "line": "gate", "direction": way, "phase": "instant"} for way in ("left", "right")]
    for number in range(count):
        camera, label, place = rng.choices(range(8), cum_weights=weights, k=3)
        event = {"id": f"{camera:012x}-{number}", "camera": f"camera{camera}", "label": f"label{label}", "phase": "end"}
        event |= {"track": number // 3, "score": 0.8125, "box": [412.25, 96.75, 598.25, 655.75], "reason": "gone"}
        times = {"since": round(end - 5.001 * (count - number), 3), "duration": 20_000 if number % 200 == 0 else 12.5}
        yield row_of(event | times | places[place])


def visitors(path: Path, selection: Selection) -> None:
    def read(connection: sqlite3.Connection) -> object:
        found = VisitorList(connection, replace(selection, visitors=()))
        return found.describe(selection.visitors) if selection.visitors else found.page(30)

    query_history(path, read)


def history(path: Path, count: int) -> None:
    now, store = time.time(), Store(path, HistoryOptions.max_days, 1000)
    events = rows(count, now)
    while batch := list(itertools.islice(events, 50_000)):
        store.write(batch)
    store.close()
    middle = now - 2.5 * count
    selections = {
        "none": Selection(),
        "the commonest camera": Selection(cameras=["camera0"]),
        "the rarest camera and label": Selection(cameras=["camera7"], labels=["label7"]),
        "every camera": Selection(cameras=[f"camera{at}" for at in range(8)]),
        "the commonest camera and a minute": Selection(cameras=["camera0"], since=middle - 60, until=middle),
        "a label and a day": Selection(labels=["label0"], since=middle - 86_400, until=middle),
        "a second at the start": Selection(since=now - 5 * count + 900, until=now - 5 * count + 901),
        "a rare zone and a day": Selection(zones=["zone4"], labels=["label4"], since=middle - 86_400, until=middle),
        "a visitor": Selection(visitors=[f"{0:012x}-t{count // 6}"]),
    }
    print(f"{count:,} events of {path.stat().st_size // count} bytes each", end="\n\n")
    print_heading("filter", "the first page of 50, ms", "a page from the middle, ms", "30 visitors, ms")
    for name, selection in selections.items():
        pages = (min_ms(partial(page_events, path, selection, 50, at)) for at in (None, f"{middle}_1"))
        print_row((name, *pages, min_ms(partial(visitors, path, selection))))
    timeline = partial(count_by_time, path, Selection(kinds=["visit"], since=now - 86_400))
    print(f"\nA day's timeline: {min_ms(timeline)} ms")
    print(f"A day's counts: {min_ms(partial(count_events, path, Selection(since=now - 86_400)))} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="its first frame is scaled to each size")
    parser.add_argument("--events", type=int, default=1_000_000)
    arguments = parser.parse_args()
    print(describe_machine(), end="\n\n")
    pictures(arguments.video)
    print()
    with tempfile.TemporaryDirectory() as folder:
        history(Path(folder) / "history.db", arguments.events)


if __name__ == "__main__":
    main()
