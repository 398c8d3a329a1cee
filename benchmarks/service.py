"""What the daemon adds to the network's own time at 720p, and how it copes with many cameras and subscribers."""

import argparse
import contextlib
import itertools
import json
import selectors
import socket
import tempfile
import time
from collections import Counter
from pathlib import Path

import av
import numpy as np

import sightd
from benchmarks.harness.daemon import Daemon, looping, running
from benchmarks.harness.report import print_heading, print_row
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph
from sightd.config.pipeline_reader import DEFAULT_STAGES
from sightd.models.tools.inspection import open_model

LATENCY_FPS = 10
CAMERAS, CAMERA_FPS = 8, 2
READERS, NON_READERS = 180, 20
WARM_UP_FRAMES = 10
PIPELINES = {
    "the default pipeline": DEFAULT_STAGES,
    "without `second_look`": [stage for stage in DEFAULT_STAGES if stage != "second_look"],
    "no stages": [],
}


def write_720p(video: Path, target: Path) -> Path:
    with av.open(video) as source, av.open(target, "w") as container:
        stream = container.add_stream("libx264", rate=LATENCY_FPS, options={"preset": "veryfast", "bf": "0"})
        stream.codec_context.width, stream.codec_context.height = 1280, 720
        for frame in itertools.islice(source.decode(video=0), 100):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"), "rgb24")))
        container.mux(stream.encode())
    return target


def network_ms(model: str, threads: int, frames: int) -> list[float]:
    """With no preprocessing or head, and at the camera's pace, as the threads sleep between frames there too."""
    graph = open_model(model, None).runnable()
    program, times = compile_graph(graph, "native", compile_options(threads)), []
    image = np.random.default_rng(0).random(graph.shapes[graph.input], dtype=np.float32)
    for _ in range(WARM_UP_FRAMES + frames):
        time.sleep(1 / LATENCY_FPS)
        started = time.perf_counter()
        program.run(image)
        times.append(1000 * (time.perf_counter() - started))
    return times[WARM_UP_FRAMES:]


def ages_ms(daemon: Daemon, frames: int) -> list[float]:
    results = (message for message in sightd.subscribe(daemon.socket) if message["type"] == "detections")
    return [
        1000 * (time.time() - message["time"])
        for message in itertools.islice(results, WARM_UP_FRAMES, WARM_UP_FRAMES + frames)
    ]


def report_latency(arguments: argparse.Namespace) -> None:
    frames = round(arguments.seconds * LATENCY_FPS)
    print_heading("720p, capture to subscriber", "median ms", "95th percentile", "all processes, MB")
    with tempfile.TemporaryDirectory() as folder:
        video = write_720p(arguments.video, Path(folder, "720p.mp4"))
        for name, stages in PIPELINES.items():
            with running(arguments.model, arguments.threads, {"camera": looping(video, pipeline=stages)}) as daemon:
                print_row([name, *percentiles(ages_ms(daemon, frames)), f"{daemon.shared_megabytes():.0f}"])
    print_row(["the network alone", *percentiles(network_ms(arguments.model, arguments.threads, frames)), ""])


def percentiles(milliseconds: list[float]) -> list[str]:
    return [f"{value:.1f}" for value in np.percentile(milliseconds, (50, 95))]


def results_of_each_reader(daemon: Daemon, seconds: float) -> list[Counter[str]]:
    """By camera, among the frames that were captured in those seconds."""
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector:
        received = [bytearray() for _ in range(READERS)]
        for lines in (*received, *[None] * NON_READERS):
            client = stack.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(str(daemon.socket))
            if lines is not None:
                selector.register(client, selectors.EVENT_READ, lines)
        start = time.time() + 1
        while time.time() < start + seconds + 1:
            for key, _ in selector.select(0.1):
                key.data.extend(key.fileobj.recv(1 << 16))
    return [
        Counter(
            message["camera"]
            for message in map(json.loads, lines.split(b"\n")[:-1])
            if message["type"] == "detections" and start <= message["time"] < start + seconds
        )
        for lines in received
    ]


def report_crowd(arguments: argparse.Namespace) -> None:
    cameras = {f"camera{number}": looping(arguments.video, fps=CAMERA_FPS) for number in range(CAMERAS)}
    with running(arguments.model, arguments.threads, cameras) as daemon:
        waiting = set(cameras)
        for message in sightd.subscribe(daemon.socket):
            waiting.discard(message["type"] == "detections" and message["camera"])
            if not waiting:
                break
        counts, megabytes = results_of_each_reader(daemon, arguments.seconds), daemon.shared_megabytes()
    least = min(count[camera] for count in counts for camera in cameras) / (CAMERA_FPS * arguments.seconds)
    print(f"{CAMERAS} cameras at {CAMERA_FPS} fps, {READERS} subscribers that read and {NON_READERS} that do not:")
    print(f"  the worst camera at the worst reader gets {least:.1%} of its rate; all processes hold {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--model", default="yolo-fastest-1.1-xl")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=30, help="for each measurement")
    arguments = parser.parse_args()
    report_latency(arguments)
    report_crowd(arguments)


if __name__ == "__main__":
    main()
