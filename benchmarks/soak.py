"""Whether the daemon's memory and descriptors grow while cameras and subscribers come and go, and it is reloaded.

It reports on the processes that last the whole run.
"""

import argparse
import contextlib
import itertools
import os
import signal
import socket
import statistics
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import av

import sightd
from benchmarks.harness.daemon import Daemon, looping, megabytes, running
from tests.support.servers import http_server, jpeg, stream_mjpeg

FLAKY_CAMERAS, FPS = 3, 2
SAMPLES, SAMPLES_PER_RELOAD = 200, 5


class Sample(NamedTuple):
    megabytes: float
    """Anonymous memory, which unlike the proportional size does not change as other processes come and go."""
    descriptors: int


def sample(daemon: Daemon) -> dict[int, Sample]:
    found = {}
    for pid in daemon.family():
        with contextlib.suppress(OSError, IndexError):
            found[pid] = Sample(megabytes(pid, "Anonymous"), len(os.listdir(f"/proc/{pid}/fd")))
    return found


def soak(daemon: Daemon, seconds: float) -> tuple[dict[int, list[Sample]], Counter[str]]:
    samples, counts = defaultdict[int, list[Sample]](list), Counter[str]()
    started, taken = time.monotonic(), 0
    for message in sightd.subscribe(daemon.socket):
        counts[f"{message['state']} messages" if message["type"] == "camera" else f"{message['type']} messages"] += 1
        with socket.socket(socket.AF_UNIX) as passing:
            passing.connect(str(daemon.socket))
            counts["passing subscribers"] += 1
        if time.monotonic() - started >= (taken + 1) * seconds / SAMPLES:
            for pid, found in sample(daemon).items():
                samples[pid].append(found)
            if (taken := taken + 1) == SAMPLES:
                return {pid: series for pid, series in samples.items() if len(series) == SAMPLES}, counts
            if taken % SAMPLES_PER_RELOAD == 0:
                os.kill(daemon.pid, signal.SIGHUP)
                counts["reloads"] += 1
    raise SystemExit("the daemon ended early")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--model", default="yolo-fastest-1.1-xl")
    parser.add_argument("--minutes", type=float, default=20)
    arguments = parser.parse_args()
    with av.open(arguments.video) as video:
        pictures = [jpeg(frame.to_ndarray(format="rgb24")) for frame in itertools.islice(video.decode(video=0), 20)]

    with http_server(lambda request: stream_mjpeg(request, pictures, 0.1)) as url:
        cameras = {f"flaky{number}": {"source": url, "fps": FPS} for number in range(FLAKY_CAMERAS)}
        cameras["steady"] = looping(arguments.video, fps=FPS)
        with running(arguments.model, 1, cameras, quiet=True) as daemon:
            samples, counts = soak(daemon, 60 * arguments.minutes)

    print(", ".join(f"{count:,} {what}" for what, count in counts.items()))
    # Medians of the third tenth of the run, which follows the warm-up, and of the last.
    tenths = slice(SAMPLES * 2 // 10, SAMPLES * 3 // 10), slice(SAMPLES * 9 // 10, None)
    for pid, taken in samples.items():
        early, late = (Sample(*map(statistics.median_low, zip(*taken[tenth], strict=True))) for tenth in tenths)
        memory = f"{early.megabytes:.2f} to {late.megabytes:.2f} MB ({late.megabytes / early.megabytes - 1:+.2%})"
        name = "supervisor" if pid == daemon.pid else "worker"
        print(f"{name}: {memory}, {early.descriptors} to {late.descriptors} descriptors")


if __name__ == "__main__":
    main()
