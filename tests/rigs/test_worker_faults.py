"""Kills and stops every worker of a daemon, in an order and at moments that a seed chooses."""

import contextlib
import itertools
import os
import random
import signal
import threading
import time

import pytest

from tests.support.daemon import is_running, running_daemon, wait_for
from tests.support.servers import http_server, jpeg, stream_mjpeg
from tests.support.toy import LABELS, cell_box, scene, seen, write_video

pytestmark = pytest.mark.rig

FPS = 5
BACK_AFTER_A_KILL, DEATH_REPORTED = 5, 10
# Each camera shows the square in a column of its own, so that a frame under the wrong name is noticed.
COLUMNS = {"stream": 1, "file": 2}


class Witness:
    """Keeps every message, with the time that it came."""

    def __init__(self, daemon):
        self.heard = []
        self._daemon = daemon
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def _listen(self):
        while True:
            # Each call gives up after a minute.
            try:
                self.heard.append((time.time(), next(self._daemon.messages())))
            except (StopIteration, OSError):
                return

    def about(self, camera, kind, since=0):
        """By `time`, so that what was already on its way does not count."""
        return [
            (came, message)
            for came, message in self.heard[:]
            if (message.get("camera"), message["type"]) == (camera, kind) and message["time"] > since
        ]

    def delay_of(self, camera, kind, since, **fields):
        def arrivals():
            return [came for came, message in self.about(camera, kind, since) if fields.items() <= message.items()]

        return wait_for(arrivals)[0] - since


def strike(daemon, victim, number, chance):
    """Half of the kills hit the replacement too, while it starts. Returns the time of the last."""
    others = set(daemon.workers()) - {victim}
    os.kill(victim, number)
    if number == signal.SIGKILL and chance.random() < 0.5:
        (second,) = wait_for(lambda: set(daemon.workers()) - others - {victim})
        time.sleep(chance.uniform(0, 0.5))
        os.kill(second, number)
    return time.time()


@contextlib.contextmanager
def two_cameras(folder, model):
    """Yields the daemon and its witness."""
    pictures = {name: [scene(label, column) for label in LABELS] for name, column in COLUMNS.items()}
    write_video(folder / "clip.mp4", pictures["file"] * 5, rate=15)
    jpegs = [jpeg(picture) for picture in pictures["stream"]]
    with http_server(lambda handler: stream_mjpeg(handler, itertools.cycle(jpegs), interval=0.05)) as url:
        cameras = {"stream": {"source": url, "fps": FPS}, "file": {"source": "clip.mp4", "loop": True, "fps": FPS}}
        with running_daemon(folder, model, cameras) as daemon:
            yield daemon, Witness(daemon)


def worker_of(daemon, name):
    """A camera worker's arguments do not say which camera it reads."""
    if name == "engine":
        (engine,) = daemon.workers("inference")
        return engine

    def has_a_connection(pid):
        links = []
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                links.append(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
        # Beside the one to the supervisor.
        return sum(link.startswith("socket:") for link in links) > 1

    (worker,) = [pid for pid in daemon.workers("camera") if has_a_connection(pid) == (name == "stream")]
    return worker


@pytest.mark.parametrize("seed", [1, 2])
def test_detection_outlives_every_worker(tmp_path_factory, toy_model, seed):
    chance = random.Random(seed)
    faults = list(itertools.product(["engine", *COLUMNS], [signal.SIGKILL, signal.SIGSTOP]))
    chance.shuffle(faults)
    seconds_beside_a_fault = results_beside_a_fault = 0
    with two_cameras(tmp_path_factory.mktemp("f"), toy_model) as (daemon, witness):
        for camera in COLUMNS:
            witness.delay_of(camera, "detections", 0)
        for name, number in faults:
            time.sleep(chance.uniform(0, 1))
            victim = worker_of(daemon, name)
            struck = strike(daemon, victim, number, chance)
            hit = COLUMNS if name == "engine" else [name]
            if name != "engine" and number == signal.SIGSTOP:
                assert witness.delay_of(name, "camera", struck, state="offline") < DEATH_REPORTED
            back = max(witness.delay_of(camera, "detections", struck) for camera in hit)
            print(f"{name}, {number.name}: back after {back:.1f} s")
            assert number == signal.SIGSTOP or back < BACK_AFTER_A_KILL, daemon.log
            assert not is_running(victim)
            for other in set(COLUMNS) - set(hit):
                seconds_beside_a_fault += back
                results_beside_a_fault += sum(
                    came < struck + back for came, _ in witness.about(other, "detections", struck)
                )
        assert results_beside_a_fault >= 0.8 * FPS * seconds_beside_a_fault
        assert (daemon.process.poll(), len(daemon.workers())) == (None, 3)

    for camera, column in COLUMNS.items():
        results = [message for _, message in witness.about(camera, "detections")]
        assert all(a["frame"] < b["frame"] and a["time"] < b["time"] for a, b in itertools.pairwise(results))
        assert all([box for _, box in seen(message)] == [cell_box(column)] for message in results)
        offline = [message for _, message in witness.about(camera, "camera") if message["state"] == "offline"]
        assert all("camera worker" in message["reason"] or "no frame" in message["reason"] for message in offline)
    numbers = [message["seq"] for _, message in witness.heard if message["type"] != "event"]
    assert numbers == list(range(len(numbers)))
    assert "Traceback" not in daemon.log


def test_losses_of_an_idle_engine_do_not_add_up(tmp_path_factory, toy_model):
    with running_daemon(
        tmp_path_factory.mktemp("f"), toy_model, {"absent": {"source": "/dev/v4l/by-id/absent"}}
    ) as daemon:
        daemon.expect("hello")
        for _ in range(5):
            os.kill(victim := worker_of(daemon, "engine"), signal.SIGKILL)
            wait_for(lambda victim=victim: set(daemon.workers("inference")) - {victim})
            # Long enough for the new one to load and to answer a ping.
            time.sleep(4)
        assert (daemon.process.poll(), daemon.log.count("starting another")) == (None, 5)
