"""The bytes a day that the history, the snapshots and the state take on a loop device with ext4. It needs root.

A real daemon runs in real time, because the kernel's timers decide what reaches the device. The count is scaled to a
day. It includes the journal and the daemon's stop, but not a card's own write amplification.
"""

import argparse
import contextlib
import os
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.harness.daemon import looping, running
from benchmarks.harness.report import describe_machine, print_heading, print_row

DAY = 86_400
RULES = {"zones": {"right": [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]}, "lines": {"middle": [[0.55, 0], [0.55, 1]]}}


@contextlib.contextmanager
def ext4_disk() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        image, disk = Path(folder, "image"), Path(folder, "disk")
        disk.mkdir()
        # Otherwise the kernel would fill these tables in the background.
        eagerly = "lazy_itable_init=0,lazy_journal_init=0"
        subprocess.run(["mkfs.ext4", "-q", "-b", "4096", "-E", eagerly, image, "2G"], check=True, capture_output=True)
        subprocess.run(["mount", "-o", "loop,noatime", image, disk], check=True)
        try:
            yield disk
        finally:
            subprocess.run(["umount", disk], check=True)


def bytes_written(disk: Path) -> int:
    subprocess.run(["sync", "--file-system", disk], check=True)
    device = disk.stat().st_dev
    return 512 * int(Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text().split()[6])


def measure(video: Path, model: str, seconds: float) -> tuple[object, ...]:
    with ext4_disk() as disk:
        cameras = {"camera": looping(video, fps=5, **RULES)}
        with running(model, 1, cameras, quiet=True, state=disk, history={}, snapshots={}):
            time.sleep(1)
            before, started = bytes_written(disk), time.monotonic()
            time.sleep(seconds)
            scale = DAY / (time.monotonic() - started)
        written = bytes_written(disk) - before
        kept = sum({status.st_ino: status.st_size for status in map(os.stat, disk.rglob("*.jpg"))}.values())
        with contextlib.closing(sqlite3.connect(disk / "sightd/history.db")) as history:
            counts = history.execute("SELECT count(*), total(kind = 'visit') FROM events").fetchone()
    gigabytes = (f"{size * scale / 1e9:.2f}" for size in (kept, written))
    return video.stem, *(f"{count * scale:,.0f}" for count in counts), *gigabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+", help="each loops in a daemon of its own, at the same time")
    parser.add_argument("--model", default="starter")
    parser.add_argument("--seconds", type=float, default=280)
    arguments = parser.parse_args()
    print(describe_machine(), end="\n\n")
    print_heading("video", "events a day", "visits a day", "GB of pictures a day", "GB written a day")
    with ThreadPoolExecutor(len(arguments.videos)) as pool:
        for row in pool.map(partial(measure, model=arguments.model, seconds=arguments.seconds), arguments.videos):
            print_row(row)


if __name__ == "__main__":
    main()
