"""The daemon's memory and results a second with one to eight cameras, beside another installation of sightd."""

import argparse
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import sightd
from benchmarks.harness.daemon import looping, running
from benchmarks.harness.report import print_heading, print_row
from benchmarks.service import write_720p

WARM_UP_SECONDS = 3.0


class Measurement(NamedTuple):
    results_a_second: float
    median_age_ms: float
    megabytes: float


def measure(arguments: argparse.Namespace, python: str, camera: dict[str, object], count: int) -> Measurement:
    cameras = {f"camera{number}": camera for number in range(count)}
    with running(arguments.model, arguments.threads, cameras, quiet=True, python=python) as daemon:
        waiting, start, ages = set(cameras), float("inf"), []
        for message in sightd.subscribe(daemon.socket):
            if message["type"] != "detections":
                continue
            waiting.discard(message["camera"])
            if not waiting:
                start = min(start, time.monotonic() + WARM_UP_SECONDS)
            if time.monotonic() > start + arguments.seconds:
                break
            if time.monotonic() > start:
                ages.append(message["age_ms"])
        return Measurement(len(ages) / arguments.seconds, statistics.median(ages), daemon.shared_megabytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--peer", metavar="PYTHON", help="the Python of an environment with another version of sightd")
    parser.add_argument("--model", default="yolo-fastest-1.1-xl")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=10, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=3, help="the versions take turns, and the median counts")
    arguments = parser.parse_args()
    versions = {"this": sys.executable} | ({"peer": arguments.peer} if arguments.peer else {})
    print_heading("cameras", "version", "results a second", "median age, ms", "all processes, MB")
    with tempfile.TemporaryDirectory() as folder:
        large = looping(write_720p(arguments.video, Path(folder, "720p.mp4")))
        cases = {
            "1, 720p at 10 fps": (large, 1),
            "4, every frame": (looping(arguments.video), 4),
            "4, 720p at 10 fps": (large, 4),
            "8, at 2 fps": (looping(arguments.video, fps=2), 8),
        }
        for case, (camera, count) in cases.items():
            rounds = defaultdict[str, list[Measurement]](list)
            for _ in range(arguments.rounds):
                for version, python in versions.items():
                    rounds[version].append(measure(arguments, python, camera, count))
            for version, measured in rounds.items():
                rate, age, megabytes = map(statistics.median, zip(*measured, strict=True))
                print_row([case, version, f"{rate:.1f}", f"{age:.0f}", f"{megabytes:.0f}"])


if __name__ == "__main__":
    main()
