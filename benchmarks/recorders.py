"""What a request over ZMQ or HTTP costs beyond inference, as the caller sees it."""

import argparse
import contextlib
import http.client
import io
import json
import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import zmq
from PIL import Image

from benchmarks.harness.daemon import running
from benchmarks.harness.report import describe_machine, print_heading, print_row
from sightd.backends.options import compile_options
from sightd.backends.registry import compile_graph
from sightd.core.records import Size
from sightd.graph.shapes import with_size
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.letterbox import place
from sightd.imaging.tensor import TensorMaker
from sightd.models.cards.card import ModelCard
from sightd.models.cards.resolve import open_graph, resolve_card
from sightd.models.frame_detector import FrameDetector
from sightd.plugins import sources
from sightd.plugins.outputs.deepstack.posted_picture import decode_picture
from tests.support.servers import free_port

PICTURE = Path(sources.__file__).parent / "samples" / "astronaut.jpg"
CAMERA_SIZES = ((1280, 720), (1920, 1080))
WARM_UP_ROUNDS = 5
NETWORK, DETECT = "the network alone", "`detect` in process"

Call = Callable[[], object]


@contextlib.contextmanager
def callers(model: str, threads: int) -> Iterator[tuple[zmq.Socket[bytes], http.client.HTTPConnection]]:
    """Connected to a daemon that has no camera."""
    endpoint, port = f"tcp://127.0.0.1:{free_port()}", free_port()
    with (
        running(model, threads, {}, frigate={"endpoint": endpoint}, deepstack={"port": port}),
        zmq.Context.instance().socket(zmq.REQ) as requester,
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection,
    ):
        requester.rcvtimeo, requester.linger = 60_000, 0
        requester.connect(endpoint)
        yield requester, connection


def picture_at(size: Size) -> Image.Image:
    return Image.open(PICTURE).convert("RGB").resize(size)


def jpeg_at(size: Size) -> bytes:
    picture_at(size).save(jpeg := io.BytesIO(), "JPEG")
    return jpeg.getvalue()


def over_zmq(requester: zmq.Socket[bytes], size: Size) -> Call:
    tensor = np.asarray(picture_at(size))[None]

    def call() -> None:
        requester.send_multipart([json.dumps({"shape": tensor.shape, "dtype": "uint8"}).encode(), tensor.tobytes()])
        reply = requester.recv_multipart()
        if len(reply) != 1 or not any(reply[0]):
            raise SystemExit(f"the daemon found nothing over ZMQ: {reply[0][:200]!r}")

    return call


def over_http(connection: http.client.HTTPConnection, size: Size) -> Call:
    head = b'--edge\r\nContent-Disposition: form-data; name="image"; filename="image"\r\n\r\n'
    body = head + jpeg_at(size) + b"\r\n--edge--\r\n"

    def call() -> None:
        connection.request("POST", "/v1/vision/detection", body, {"Content-Type": "multipart/form-data; boundary=edge"})
        if not (answer := json.load(connection.getresponse())).get("predictions"):
            raise SystemExit(f"the daemon found nothing over HTTP: {answer}")

    return call


def in_process(card: ModelCard, threads: int) -> dict[str, Call]:
    options = compile_options(threads)
    detector = FrameDetector(card, None, "native", options)
    program = compile_graph(with_size(open_graph(card), card.size), "native", options)
    frame = frame_from_rgb(np.asarray(picture_at(card.size)))
    tensor = TensorMaker(card.preprocessing, place(card.size, card.size, card.preprocessing.resize)).make(frame)
    return {NETWORK: lambda: program.run(tensor), DETECT: lambda: detector.detect(frame, 0.4)}


def time_in_turn(calls: dict[str, Call], rounds: int, pause: float) -> dict[str, list[float]]:
    """In milliseconds. The order changes with each round, and each call follows the same pause."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    order = random.Random(0)
    for _ in range(WARM_UP_ROUNDS + rounds):
        for name in order.sample(list(calls), len(calls)):
            time.sleep(pause)
            started = time.perf_counter()
            calls[name]()
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: taken[WARM_UP_ROUNDS:] for name, taken in times.items()}


def excess(times: list[float], baseline: list[float]) -> str:
    low, median, high = statistics.quantiles([taken - base for taken, base in zip(times, baseline, strict=True)], n=4)
    return f"{median:+.2f} ({low:+.2f} to {high:+.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="starter", help="one that finds people")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--pause", type=float, default=0.02, help="seconds before each call")
    arguments = parser.parse_args()
    card = resolve_card(arguments.model)
    size, calls = card.size, in_process(card, arguments.threads)
    decode = partial(decode_picture, network=size, letterbox=card.preprocessing.resize != "stretch")
    with callers(arguments.model, arguments.threads) as (requester, connection):
        calls["ZMQ, {}x{} tensor".format(*size)] = over_zmq(requester, size)
        for posted in (size, *CAMERA_SIZES):
            calls["HTTP, {}x{} JPEG".format(*posted)] = over_http(connection, posted)
        decoding = {
            "decoding a {}x{} JPEG alone".format(*posted): partial(decode, jpeg_at(posted)) for posted in CAMERA_SIZES
        }
        calls |= decoding
        times = time_in_turn(calls, arguments.rounds, arguments.pause)
    print(f"{describe_machine()}; {arguments.model}, {arguments.threads} thread(s), {arguments.rounds} rounds")
    print("Milliseconds: medians, and for the differences within a round their quartiles.\n")
    print_heading("call", "time", "more than `detect`", "more than the network")
    for name, taken in times.items():
        beyond = (
            "" if name in (NETWORK, base, *decoding) else excess(taken, times[base]) for base in (DETECT, NETWORK)
        )
        print_row((name, f"{statistics.median(taken):.2f}", *beyond))


if __name__ == "__main__":
    main()
