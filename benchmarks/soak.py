"""Whether the daemon's memory and descriptors grow while cameras and clients come and go, and it is reloaded.

Every output is on, so it needs mosquitto. It reports on the processes that last the whole run.
"""

import argparse
import contextlib
import itertools
import os
import signal
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import av

from benchmarks.harness.clients import TOKEN, Clients
from benchmarks.harness.daemon import Daemon, looping, megabytes, running
from tests.support.outputs.mosquitto import Mosquitto
from tests.support.outputs.webhook_server import Receiver
from tests.support.servers import free_port, http_server, jpeg, stream_mjpeg

FPS, SAMPLES, RELOAD_SECONDS = 1, 200, 60
# Each visitor makes an event in each, so that the stores of recent events fill in minutes and not in hours.
ZONES = {f"zone{number}": [[0, 0], [1, 0], [1, 1], [0, 1]] for number in range(30)}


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


def soak(daemon: Daemon, clients: Clients, seconds: float, rate: float) -> tuple[dict[int, list[Sample]], Counter[str]]:
    samples, counts = defaultdict[int, list[Sample]](list), Counter[str]()
    visits, due = itertools.cycle(clients.kinds().items()), time.monotonic()
    started = reloaded = due
    for number in range(1, SAMPLES + 1):
        while (now := time.monotonic()) < started + number * seconds / SAMPLES:
            time.sleep(max(0, due - now))
            due = max(due, now - 1) + 1 / rate
            kind, visit = next(visits)
            visit()
            counts[kind] += 1
        for pid, found in sample(daemon).items():
            samples[pid].append(found)
        if now - reloaded >= RELOAD_SECONDS:
            os.kill(daemon.pid, signal.SIGHUP)
            reloaded = now
            counts["reloads"] += 1
    return {pid: series for pid, series in samples.items() if len(series) == SAMPLES}, counts


def every_output(folder: Path, broker: Mosquitto, receiver: Receiver) -> dict[str, dict[str, Any]]:
    return {
        "web": {"port": free_port(), "token": TOKEN},
        "deepstack": {"port": free_port()},
        "frigate": {"endpoint": f"tcp://127.0.0.1:{free_port()}"},
        "mqtt": {"host": "127.0.0.1", "port": broker.port},
        "webhook": {"url": receiver.url},
        "jsonl": {"path": str(folder / "events.jsonl")},
        "history": {"path": str(folder / "history.db")},
        "snapshots": {"path": str(folder / "snapshots"), "max_megabytes": 50},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=9, help="passing clients a second")
    arguments = parser.parse_args()
    with av.open(arguments.video) as video:
        pictures = [jpeg(frame.to_ndarray(format="rgb24")) for frame in itertools.islice(video.decode(video=0), 20)]

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["XDG_STATE_HOME"] = str(folder)
        stack.callback((broker := Mosquitto(folder).start()).stop)
        receiver = stack.enter_context(Receiver()).come_up()
        url = stack.enter_context(http_server(lambda request: stream_mjpeg(request, pictures, 1 / FPS)))
        cameras = {"flaky": {"source": url, "fps": FPS}, "steady": looping(arguments.video, fps=FPS)}
        cameras = {name: camera | {"zones": ZONES} for name, camera in cameras.items()}
        outputs = every_output(folder, broker, receiver)
        daemon = stack.enter_context(running(arguments.model, 1, cameras, quiet=True, **outputs))
        places = outputs["web"]["port"], outputs["deepstack"]["port"], outputs["frigate"]["endpoint"]
        clients = Clients(daemon.socket, *places, "steady", pictures[0])
        samples, counts = soak(daemon, clients, 60 * arguments.minutes, arguments.rate)
        counts["events at the webhook"] = len(receiver.posts)

    print(", ".join(f"{count:,} {what}" for what, count in counts.items()))
    print("medians of each tenth of the run")
    for pid, taken in samples.items():
        tenths = (zip(*taken[start : start + SAMPLES // 10], strict=True) for start in range(0, SAMPLES, SAMPLES // 10))
        medians = [Sample(*map(statistics.median_low, columns)) for columns in tenths]
        print("supervisor" if pid == daemon.pid else "worker")
        print("  MB         ", *(f"{median.megabytes:6.1f}" for median in medians))
        print("  descriptors", *(f"{median.descriptors:6}" for median in medians))


if __name__ == "__main__":
    main()
