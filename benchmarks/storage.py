"""What the history and the snapshots cost: in the camera's process, in the output's thread, and for a query."""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import av

from benchmarks.harness.report import describe_machine, print_heading, print_row
from sightd.core.records import Track
from sightd.imaging.frames import frame_from_av
from sightd.imaging.jpeg import encode_picture
from sightd.imaging.scaler import Scaler
from sightd.plugins.outputs.history.output import HistoryOptions
from sightd.plugins.outputs.history.queries import Selection, count_events, find_events
from sightd.plugins.outputs.history.store import Store, row_of
from sightd.plugins.outputs.snapshots.output import SnapshotsOptions
from sightd.plugins.pipeline.events import EventTable
from sightd.plugins.pipeline.recorder import FrameChanges, Instant

SIZES = ((640, 480), (1920, 1080), (3840, 2160))
EVENTS = 100_000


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


def history(path: Path) -> None:
    table, now, events = EventTable("door", "benchmark"), time.time(), []
    for number in range(EVENTS):
        track = Track(number, "person", 0, 0.8125, (412.25, 96.75, 598.25, 655.75), number, number, confirmed=True)
        crossing = Instant("line", track, {"line": "gate", "direction": "left"})
        events += table.apply(FrameChanges(number, number, now - 60 * (EVENTS - number), [crossing], []))
    store = Store(path, HistoryOptions.max_days, HistoryOptions.max_megabytes)
    store.write([row_of(event) for event in events])
    store.close()
    queries = (
        partial(find_events, path, Selection(), 50),
        partial(count_events, path, Selection(since=now - 86_400)),
        partial(count_events, path, Selection()),
    )
    print_heading("events", "bytes each", "the last 50, ms", "a day's counts, ms", "all counts, ms")
    print_row((EVENTS, path.stat().st_size // EVENTS, *map(min_ms, queries)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="its first frame is scaled to each size")
    arguments = parser.parse_args()
    print(describe_machine(), end="\n\n")
    pictures(arguments.video)
    print()
    with tempfile.TemporaryDirectory() as folder:
        history(Path(folder) / "history.db")


if __name__ == "__main__":
    main()
