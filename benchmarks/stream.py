"""The whole daemon on a looping video: results a second, their age at a subscriber, and memory."""

import argparse
import statistics
import time
from pathlib import Path

import sightd
from benchmarks.harness.daemon import Daemon, looping, running
from benchmarks.harness.report import print_heading, print_row


def measure(daemon: Daemon, seconds: float) -> list[str]:
    arrivals, ages = [], []
    for message in sightd.subscribe(daemon.socket):
        if message["type"] == "detections":
            arrivals.append(time.monotonic())
            ages.append(1000 * (time.time() - message["time"]))
            if arrivals[-1] - arrivals[0] >= seconds:
                break
    rate = (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])
    return [f"{rate:.1f}", f"{statistics.median(ages):.0f}", f"{max(ages):.0f}", f"{daemon.shared_megabytes():.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("models", nargs="*", default=["yolov3-tiny", "yolo-fastest-1.1-xl", "starter"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    print_heading("model", "results a second", "median age, ms", "greatest age, ms", "all processes, MB")
    for model in arguments.models:
        with running(model, arguments.threads, {"video": looping(arguments.video)}) as daemon:
            print_row([model, *measure(daemon, arguments.seconds)])


if __name__ == "__main__":
    main()
