"""How much five viewers of the live page slow a camera that is limited by the engine."""

import argparse
import contextlib
import itertools
import json
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import av

import sightd
from benchmarks.harness.daemon import looping, running
from benchmarks.harness.report import OtherLoad, Ratio, describe_machine, print_heading, print_row
from tests.support.servers import free_port

SIZES = ((640, 480), (1920, 1080))
VIEWERS = 5
MIN_RATIO = 0.85
SOURCE_FPS = 60


def rescale(video: Path, size: tuple[int, int], path: Path) -> Path:
    with av.open(video) as source, av.open(path, "w") as target:
        stream = target.add_stream("libx264", SOURCE_FPS, {"preset": "ultrafast"})
        stream.width, stream.height = size
        for number, frame in enumerate(itertools.islice(source.decode(video=0), 120)):
            scaled = frame.reformat(*size, "yuv420p")
            scaled.pts, scaled.time_base = number, Fraction(1, SOURCE_FPS)
            target.mux(stream.encode(scaled))
        target.mux(stream.encode(None))
    return path


@contextlib.contextmanager
def serving(model: str, threads: int, video: Path) -> Iterator[tuple[Path, str]]:
    """Yields the socket and the page's stream. With no motion gate, every result is an inference."""
    cameras, port = {"video": looping(video, pipeline=["track", "visits"])}, free_port()
    with running(model, threads, cameras, quiet=True, web={"port": port}) as daemon:
        next(message for message in sightd.subscribe(daemon.socket) if message["type"] == "detections")
        yield daemon.socket, f"http://127.0.0.1:{port}/page/live"


def view(url: str, done: threading.Event) -> float:
    """Reads as the page does, and returns its pictures a second."""
    pictures, started = 0, time.monotonic()
    with build_opener(ProxyHandler({})).open(url, timeout=10) as stream:
        while not done.is_set() and (line := stream.readline()):
            if line.startswith(b"data:") and (message := json.loads(line[5:]))["type"] == "picture":
                pictures += stream.read(1 + message["bytes"]).endswith(b"\xff\xd9")
    return pictures / (time.monotonic() - started)


def detection_rate(path: Path, seconds: float) -> float:
    arrivals = []
    for message in sightd.subscribe(path):
        if message["type"] == "detections":
            arrivals.append(time.monotonic())
            if arrivals[-1] - arrivals[0] >= seconds:
                break
    return (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])


def measure(path: Path, url: str, viewers: int, seconds: float) -> tuple[float, float]:
    """Results a second, and the pictures a second of the viewer that got fewest."""
    done = threading.Event()
    with ThreadPoolExecutor(VIEWERS) as pool:
        viewing = [pool.submit(view, url, done) for _ in range(viewers)]
        try:
            rate = detection_rate(path, seconds)
        finally:
            done.set()
    return rate, min((viewer.result() for viewer in viewing), default=0.0)


def compare(path: Path, url: str, rounds: int, seconds: float) -> tuple[list[float], list[float], list[float]]:
    alone, viewed, pictures = [], [], []
    for number in range(rounds):
        results = {
            count: measure(path, url, count, seconds) for count in ((0, VIEWERS) if number % 2 else (VIEWERS, 0))
        }
        alone.append(results[0][0])
        viewed.append(results[VIEWERS][0])
        pictures.append(results[VIEWERS][1])
    return alone, viewed, pictures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help=f"its start is scaled to each size, and played at {SOURCE_FPS} fps")
    parser.add_argument("--model", default="yolov3-tiny")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=3)
    arguments = parser.parse_args()
    print(describe_machine(), end="\n\n")
    print_heading("frame", "results a second", f"with {VIEWERS} viewers", "ratio", "pictures a second for each")
    load, faults = OtherLoad(), []
    for size in SIZES:
        name = "{}x{}".format(*size)
        with tempfile.TemporaryDirectory() as folder:
            video = rescale(arguments.video, size, Path(folder, "video.mp4"))
            with serving(arguments.model, arguments.threads, video) as (path, url):
                alone, viewed, pictures = compare(path, url, arguments.rounds, arguments.seconds)
        ratio = Ratio.by_round(viewed, alone)
        medians = [f"{statistics.median(values):.1f}" for values in (alone, viewed, pictures)]
        print_row((name, *medians[:2], ratio, medians[2]))
        if statistics.median(alone) > 0.9 * SOURCE_FPS:
            faults.append(f"{name}: the source is the limit, not the engine; choose a slower model")
        if not min(pictures):
            faults.append(f"{name}: a viewer got no pictures")
        if ratio.median <= MIN_RATIO:
            faults.append(f"{name}: the viewers slow detection by {1 - ratio.median:.0%}")
    print(f"\nOther programs used {load.share():.0%} of the CPUs.")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
