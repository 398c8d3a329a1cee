"""The daemon when it is overloaded, has no camera, sees the clock jump, is sandboxed, or must stop at a bad moment."""

import contextlib
import ctypes
import itertools
import json
import os
import pty
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from sightd.core.limits import MAX_CAMERAS
from tests.support.daemon import (
    DEADLINE,
    SIGHTD,
    Daemon,
    hearing_systemd,
    is_running,
    running_daemon,
    wait_for,
    write_config,
)
from tests.support.needs import native
from tests.support.tampering import Tampering
from tests.support.toy import LABELS, cell_box, scene, seen, write_video

pytestmark = pytest.mark.rig

CLIP = {"source": "clip.mp4", "loop": True}
STILL = {"source": "red.png", "loop": True, "fps": 10}
# The promise is 2 s. The rest is for a busy machine to get round to the process's end.
STOP_SECONDS = 3


@pytest.fixture
def folder(tmp_path_factory):
    """Short enough for a socket's path."""
    folder = tmp_path_factory.mktemp("t")
    write_video(folder / "clip.mp4", [scene(LABELS[frame % 3]) for frame in range(30)], rate=30)
    Image.fromarray(scene()).save(folder / "red.png")
    return folder


@pytest.fixture
def tampering(folder, monkeypatch):
    return Tampering(folder / "tampering", monkeypatch)


@pytest.fixture
def systemd(folder, monkeypatch):
    with hearing_systemd(folder, monkeypatch) as heard:
        yield heard


def first_status(daemon, condition):
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(DEADLINE)
        client.connect(str(daemon.path))
        client.sendall(b'{"types": ["status"]}\n')
        statuses = (message for message in map(json.loads, client.makefile()) if message["type"] == "status")
        return next(filter(condition, itertools.islice(statuses, DEADLINE)))


def test_an_overloaded_board_says_so_and_results_do_not_lag(folder, toy_model, tampering, systemd):
    tampering.set("frame_seconds", 0.2)
    cameras = {"door": CLIP | {"fps": 30, "priority": 3}, "yard": CLIP | {"fps": 30}}
    with running_daemon(folder, toy_model, cameras) as daemon:
        results = [daemon.expect("detections") for _ in range(40)]
        status = first_status(daemon, lambda message: message["overloaded"])
        systemd.expect(r"STATUS=the board cannot keep up; .*door [\d.]+ of 30 fps, yard [\d.]+ of 30 fps$")
        assert daemon.hello()["overloaded"]
    door, yard = status["cameras"].values()
    assert 5.5 > door["fps"] + yard["fps"] > door["fps"] > 2 * yard["fps"] > 0
    assert all(counts["dropped"] > counts["analysed"] > 0 and counts["wanted_fps"] == 30 for counts in (door, yard))
    assert daemon.log.count("cannot keep up") == 1
    # A queue would be seconds long by now.
    assert sorted(message["age_ms"] for message in results[-10:])[5] < 400
    assert len({(message["camera"], message["frame"]) for message in results}) == len(results)


def test_stills_that_come_late_are_an_overload_too(folder, toy_model, tampering):
    tampering.set("frame_seconds", 0.2)
    with running_daemon(folder, toy_model, {"door": STILL}) as daemon:
        daemon.expect("hello")
        door = first_status(daemon, lambda message: message["overloaded"])["cameras"]["door"]
    assert (0 < door["fps"] < 6, door["dropped"]) == (True, 0)


def test_dead_cameras_do_not_stop_the_pings_but_a_stuck_engine_does(folder, toy_model, systemd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = {"source": f"http://127.0.0.1:{closed.getsockname()[1]}/"}
        with running_daemon(folder, toy_model, {"a": dead, "b": dead}) as daemon:
            systemd.expect("STATUS=.*cameras: 2 offline$")
            for _ in range(10):
                systemd.expect("WATCHDOG=1")
            (engine,) = daemon.workers("inference")
            os.kill(engine, signal.SIGSTOP)
            since = time.time()
            first_status(daemon, lambda message: message["time"] > since + 0.5)
            pings = systemd.count("WATCHDOG=1")
            time.sleep(1)
            assert systemd.count("WATCHDOG=1") == pings
            os.kill(engine, signal.SIGKILL)
            wait_for(lambda: systemd.count("WATCHDOG=1") > pings + 2)


def test_a_wall_clock_that_jumps_disturbs_nothing(folder, toy_model, tampering):
    with running_daemon(folder, toy_model, {"door": CLIP | {"fps": 10}}) as daemon:
        messages, workers = [daemon.expect("detections")], daemon.workers()
        for step in (86_400, -3600, 100 - time.time()):
            tampering.set("clock_step", step)
            messages += itertools.islice(daemon.messages(), 5)
            while abs(messages[-1]["time"] - time.time() - step) > DEADLINE:
                messages.append(next(daemon.messages()))
            messages += itertools.islice(daemon.messages(), 5)
        assert 0 < daemon.hello()["cameras"]["door"]["fps"] < 15
        assert daemon.workers() == workers
    messages = [message for message in messages if message["type"] != "event"]
    assert {message["type"] for message in messages} == {"detections"}
    assert all(0 <= message["age_ms"] < 5000 for message in messages)
    assert all(b["seq"] == a["seq"] + 1 and b["frame"] > a["frame"] for a, b in itertools.pairwise(messages))


@contextlib.contextmanager
def started_by(folder, model, prelude, **options):
    """A daemon in a process that has first run some Python."""
    write_config(folder, model, {"door": STILL})
    code = f"import ctypes, fcntl, os, signal, sys, termios\n{prelude}\nos.execv(sys.argv[1], sys.argv[1:])"
    with (folder / "log").open("w") as log:
        command = [sys.executable, "-c", code, *SIGHTD, "run", folder / "sightd.yaml"]
        process = subprocess.Popen(command, stderr=log, **options)
    with contextlib.closing(Daemon(process, folder)) as daemon:
        yield daemon


def test_the_kernels_run_where_no_memory_may_become_executable(folder, toy_model):
    """As under systemd's MemoryDenyWriteExecute=, which workers inherit."""
    native()
    set_mdwe, get_mdwe = 65, 66
    if ctypes.CDLL(None).prctl(get_mdwe, *[ctypes.c_ulong(0)] * 4) < 0:
        pytest.skip("needs Linux 6.3")
    prelude = f"assert ctypes.CDLL(None).prctl({set_mdwe}, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0"
    with started_by(folder, toy_model, prelude) as daemon:
        assert daemon.expect("hello")["backend"] != "numpy"
        assert seen(daemon.expect("detections")) == [("red", cell_box())]


@pytest.mark.parametrize("nohup", [False, True])
def test_a_terminal_that_hangs_up_ends_the_daemon_except_under_nohup(folder, toy_model, nohup):
    master, terminal = pty.openpty()
    prelude = (
        f"fcntl.ioctl(0, termios.TIOCSCTTY, 0); signal.signal(signal.SIGHUP, signal.SIG_{'IGN' if nohup else 'DFL'})"
    )
    with started_by(folder, toy_model, prelude, stdin=terminal, start_new_session=True) as daemon:
        os.close(terminal)
        daemon.expect("detections")
        assert "reloaded" in daemon.reload()
        workers = daemon.workers()
        os.close(master)
        if nohup:
            wait_for(lambda: daemon.log.count("reloaded") == 2)
            assert len(list(itertools.islice(daemon.messages(), 30))) == 30
            daemon.process.terminate()
        assert daemon.process.wait(DEADLINE) == 0
        assert not any(map(is_running, workers))


def assert_stops_in_time(daemon):
    workers, started = daemon.workers(), time.monotonic()
    daemon.process.terminate()
    assert daemon.process.wait(DEADLINE) == 0
    wait_for(lambda: not any(map(is_running, workers)))
    print(f"stopped in {(took := time.monotonic() - started):.2f} s")
    assert took < STOP_SECONDS
    assert "Traceback" not in daemon.log


def test_reloads_and_stops_come_through_while_a_model_loads(folder, toy_model, tampering, systemd):
    tampering.set("load_seconds", 1)
    with running_daemon(folder, toy_model, {"door": STILL}) as daemon:
        wait_for(lambda: tampering.has_struck("load_seconds"))
        assert "READY=1" not in systemd.lines
        assert "reloaded" in daemon.reload()
        (engine,) = daemon.workers("inference")

        def start_endless_load():
            tampering.set("load_seconds", 1000)
            write_config(folder, toy_model, {"door": STILL}, threads=1)
            daemon.process.send_signal(signal.SIGHUP)
            wait_for(lambda: tampering.has_struck("load_seconds"))

        start_endless_load()
        since = time.time()
        wait_for(lambda: daemon.expect("detections")["time"] > since)
        write_config(folder, toy_model, {"door": STILL})
        assert "reloaded" in daemon.reload()
        wait_for(lambda: daemon.workers("inference") == [engine])
        start_endless_load()
        assert_stops_in_time(daemon)
    assert "the rest is skipped" not in daemon.log


def test_a_reload_during_the_imports_is_not_the_end(folder, toy_model):
    with running_daemon(folder, toy_model, {"door": STILL}) as daemon:
        wait_for(lambda: "numpy" in Path(f"/proc/{daemon.process.pid}/maps").read_text())
        assert "reloaded" in daemon.reload()


@pytest.mark.parametrize(
    ("body", "is_forced"),
    [
        ("async def close(self): await asyncio.sleep(1000)", False),
        ("def publish(self, message): print('stuck', file=sys.stderr, flush=True); time.sleep(1000)", True),
        ("def open(self): threading.Thread(target=time.sleep, args=(1000,)).start()", True),
    ],
    ids=["close", "publish", "thread"],
)
def test_a_stuck_output_does_not_delay_the_end(folder, toy_model, monkeypatch, body, is_forced):
    (info := folder / "site/stuck-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: stuck\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[sightd.outputs]\nstuck = stuck:Stuck\n")
    (folder / "site/stuck.py").write_text(
        "import asyncio, dataclasses, sys, threading, time\n"
        "class Stuck:\n"
        " Options = dataclasses.make_dataclass('Options', [])\n"
        " def __init__(self, options): pass\n"
        " def open(self): pass\n"
        " async def start(self, hello): pass\n"
        " def publish(self, message): print('stuck', file=sys.stderr, flush=True)\n"
        " async def close(self): pass\n"
        f" {body}\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder / "site"), prepend=os.pathsep)
    with running_daemon(folder, toy_model, {"door": STILL}, outputs={"stuck": {}}) as daemon:
        wait_for(lambda: "stuck" in daemon.log.splitlines())
        assert_stops_in_time(daemon)
    assert ("the rest is skipped" in daemon.log) == is_forced


def test_the_most_cameras_stop_in_time_even_when_their_workers_are_stopped(folder, toy_model):
    cameras = {f"c{number}": STILL | {"fps": 1} for number in range(MAX_CAMERAS)}
    with running_daemon(folder, toy_model, cameras) as daemon:
        daemon.expect("hello")
        first_status(daemon, lambda message: all(camera["analysed"] for camera in message["cameras"].values()))
        for worker in daemon.workers()[::2]:
            os.kill(worker, signal.SIGSTOP)
        assert_stops_in_time(daemon)


@pytest.mark.parametrize(("fault", "status"), [("model", 78), ("source", 1)])
def test_a_stuck_thread_does_not_hold_a_daemon_that_fails(folder, toy_model, monkeypatch, fault, status):
    (folder / "sitecustomize.py").write_text(
        "import sys, threading, time\n"
        "if 'run' in sys.orig_argv: threading.Thread(target=time.sleep, args=[600]).start()\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    (folder / "bad.mp4").write_text("no video")
    if fault == "model":
        toy_model.with_suffix(".bin").write_bytes(bytes(100))
    with running_daemon(folder, toy_model, {"door": STILL if fault == "model" else {"source": "bad.mp4"}}) as daemon:
        assert daemon.process.wait(DEADLINE) == status
    assert "the rest is skipped; it stopped because" in daemon.log
