"""SIGHUP, on a real daemon whose one subscriber stays through every change."""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import subprocess
import threading
import time
from collections import defaultdict

import pytest
from PIL import Image

from sightd.cli.main import main
from sightd.daemon.configuration import resolve_config
from sightd.daemon.control import control_socket, request_reload
from sightd.daemon.inference.client import InferenceClient
from sightd.daemon.inference.messages import FileStamp
from sightd.daemon.inference.scheduler import Job, Scheduler, Share
from sightd.daemon.ipc.shared_memory import SharedMemory
from sightd.daemon.supervisor import Supervisor
from sightd.daemon.tasks import Tasks
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.outputs.socket.paths import daemon_socket
from tests.support.daemon import DEADLINE, SIGHTD, hearing_systemd, is_running, running_daemon, wait_for, write_config
from tests.support.toy import LABELS, cell_box, scene, seen, write_toy_model

RED, BLUE = ({"source": f"{colour}.png", "loop": True, "fps": 20} for colour in ("red", "blue"))
FRENCH = ["rouge", "vert", "bleu"]


@pytest.fixture
def folder(tmp_path_factory):
    """Short enough for a socket's path. It holds pictures, and a second model with other labels."""
    folder = tmp_path_factory.mktemp("r")
    for colour in LABELS:
        Image.fromarray(scene(colour)).save(folder / f"{colour}.png")
    write_toy_model(folder / "toy")
    write_toy_model(folder / "fr").rename(folder / "fr/jouet.yaml")
    (folder / "fr/toy.names").write_text("\n".join(FRENCH))
    return folder


class Session:
    def __init__(self, daemon):
        self.daemon, self.heard = daemon, []

    def reload(self, cameras, model="toy/toy.yaml", **settings):
        write_config(self.daemon.folder, model, cameras, **settings)
        return self.daemon.reload()

    def sees(self, camera):
        """In a frame that is yet to come."""
        since = time.time()
        for message in self.daemon.messages():
            self.heard.append(message)
            if message["type"] == "detections" and message["camera"] == camera and message["time"] > since:
                assert all(box == cell_box() for _, box in seen(message))
                return [label for label, _ in seen(message)]
        raise AssertionError(self.daemon.log)

    def workers(self):
        """The inference worker and the others, once one that was replaced has gone."""
        wait_for(lambda: len(self.daemon.workers("inference")) == 1)
        return self.daemon.workers("inference")[0], set(self.daemon.workers("camera"))

    def hellos(self):
        return [message for message in self.heard if message["type"] == "hello"]

    def assert_numbers_rise(self):
        numbered, frames = (
            [message for message in self.heard if message["type"] in ("detections", "camera")],
            defaultdict(list),
        )
        assert [message["seq"] for message in numbered] == list(range(numbered[0]["seq"], numbered[-1]["seq"] + 1))
        for message in numbered:
            if message["type"] == "detections":
                frames[message["camera"]].append(message["frame"])
        assert all(a < b for numbers in frames.values() for a, b in itertools.pairwise(numbers))


def test_a_reload_changes_only_what_has_changed(folder, monkeypatch):
    with (
        hearing_systemd(folder, monkeypatch) as systemd,
        running_daemon(folder, "toy/toy.yaml", {"door": RED}) as daemon,
    ):
        session = Session(daemon)
        session.heard.append(daemon.expect("hello"))
        assert session.sees("door") == ["red"]
        engine, (door,) = session.workers()

        session.reload({"door": RED})
        assert (session.sees("door"), len(session.hellos())) == (["red"], 1)
        for line in ("READY=1", "RELOADING=1", r"MONOTONIC_USEC=\d+", "READY=1"):
            systemd.expect(line)

        session.reload({"door": RED | {"labels": ["blue"], "threshold": 0.5, "priority": 3, "max_age": 9}})
        assert (session.sees("door"), session.workers()) == ([], (engine, {door}))

        session.reload({"door": RED, "yard": BLUE})
        assert (session.sees("yard"), list(session.hellos()[-1]["cameras"])) == (["blue"], ["door", "yard"])
        (yard,) = session.workers()[1] - {door}

        # The new camera's slot may get the number of the one that has gone.
        session.reload({"yard": BLUE})
        assert not is_running(door)
        session.reload({"door": RED | {"source": "green.png"}, "yard": BLUE})
        assert session.sees("door") == ["green"]
        session.reload({"door": RED, "yard": BLUE})
        assert (session.sees("door"), session.sees("yard")) == (["red"], ["blue"])
        assert (session.workers()[0], yard in session.workers()[1]) == (engine, True)
        captures = session.workers()[1]

        session.reload({"door": RED, "yard": BLUE | {"model": "fr/jouet.yaml"}})
        assert (session.sees("door"), session.sees("yard")) == (["red"], ["bleu"])
        cameras = session.hellos()[-1]["cameras"]
        assert (cameras["yard"]["model"], cameras["yard"]["labels"]) == ("jouet", FRENCH)
        assert not {"model", "labels"} & set(cameras["door"])
        assert session.workers()[1] == captures
        wait_for(lambda: not is_running(engine))
        session.assert_numbers_rise()
    assert "Traceback" not in daemon.log


@pytest.mark.rig
def test_a_bad_reload_keeps_the_old_configuration_and_says_why(folder, monkeypatch):
    with (
        hearing_systemd(folder, monkeypatch) as systemd,
        running_daemon(folder, "toy/toy.yaml", {"door": RED}) as daemon,
    ):
        session, weights = Session(daemon), folder / "toy/toy.bin"
        session.heard.append(daemon.expect("hello"))
        session.sees("door")
        before, sound = session.workers(), weights.read_bytes()

        def assert_refused(log, reason):
            assert reason in log
            systemd.expect("RELOADING=1")
            systemd.expect("READY=1")
            assert reason in systemd.expect("STATUS=the reload failed")
            assert (session.sees("door"), session.workers(), len(session.hellos())) == (["red"], before, 1)

        assert_refused(session.reload({"door": BLUE | {"treshold": 1}}), 'did you mean "threshold"?')
        blocked = {"socket": {"path": "red.png"}}
        assert_refused(session.reload({"door": BLUE}, outputs=blocked), "red.png exists and is not a socket")
        (folder / "bad.mp4").write_bytes(b"no video")
        assert_refused(session.reload({"door": {"source": "bad.mp4"}}), "bad.mp4")
        weights.write_bytes(sound[:100])
        assert_refused(session.reload({"door": RED}), "toy.bin ends after 100 bytes")

        # With weights of zero, every score is a quarter.
        weights.write_bytes(bytes(len(sound)))
        # Another rate is measured afresh, so the status does not begin with a slow machine's overload.
        session.reload({"door": RED | {"pipeline": "off", "fps": 10}})
        systemd.expect("STATUS=toy on")
        assert (session.sees("door"), session.workers()[1]) == ([], before[1])
        session.assert_numbers_rise()

        session.reload({"door": RED}, outputs={"socket": {"path": "moved.sock"}})
        list(daemon.messages())
        assert not daemon.path.exists()
        daemon.path = folder / "moved.sock"
        assert daemon.hello()["cameras"]["door"]["state"] == "online"
        daemon.process.send_signal(signal.SIGTERM)
        assert (daemon.process.wait(DEADLINE), daemon.path.exists()) == (0, False)
    assert "Traceback" not in daemon.log


def test_the_command_waits_for_the_outcome_and_prints_the_errors(folder, tmp_path_factory):
    def reload(*arguments):
        done = subprocess.run([*SIGHTD, "reload", *arguments], capture_output=True, text=True, timeout=DEADLINE)
        return done.returncode, done.stdout + done.stderr

    config = folder / "sightd.yaml"
    assert reload() == (1, "sightd: no daemon of this user is running; for the service, run this with sudo\n")
    with running_daemon(folder, "toy/toy.yaml", {"door": RED}) as daemon:
        daemon.expect("hello")
        write_config(folder, "fr/jouet.yaml", {"door": RED})
        assert (reload(), daemon.hello()["model"]) == ((0, f"reloaded {config}\n"), "jouet")

        other = tmp_path_factory.mktemp("r")
        with running_daemon(other, folder / "toy/toy.yaml", {"door": RED | {"source": folder / "red.png"}}) as second:
            second.expect("hello")
            status, said = reload()
            assert (status, "several daemons" in said, str(config) in said) == (1, True, True)
        write_config(folder, "fr/jouet.yaml", {"door": RED | {"treshold": 1}})
        status, said = reload(config)
        assert (status, f"{config}:1: cameras.door.treshold: unknown key" in said) == (os.EX_CONFIG, True)
        (own,) = daemon_socket().parent.glob(f"control-{daemon.process.pid}.sock")
        assert own.stat().st_mode & 0o777 == 0o600
        daemon.process.terminate()
        assert (daemon.process.wait(DEADLINE), own.exists()) == (0, False)
    assert "Traceback" not in daemon.log


def test_a_model_is_loaded_once_and_only_if_a_camera_uses_it(folder):
    (folder / "link").symlink_to("fr")
    names = ["fr/jouet.yaml", "link/jouet.yaml", "toy/../fr/jouet.yaml"]
    write_config(folder, "yolov3", {name: RED | {"model": name, "labels": ["vert"]} for name in names})
    assert [card.name for card in resolve_config(folder / "sightd.yaml").cards] == ["jouet"]


def test_check_tries_every_cameras_model_and_names_its_line(folder, capsys):
    path = folder / "sightd.yaml"
    text = (
        "model: toy/toy.yaml\ncameras:\n  a: {source: red.png}\n  b:\n    source: red.png\n    model: fr/jouet.yaml\n"
    )

    def check(text, *flags):
        path.write_text(text)
        return main(["check", str(path), *flags]), "".join(capsys.readouterr())

    assert [model["model"] for model in json.loads(check(text, "--json")[1])["other_models"]] == ["jouet"]
    assert f"{path}:7: cameras.b.labels: the model has no label" in check(text + "    labels: [red]")[1]
    assert f"{path}:7: cameras.b.priority: expected a number greater" in check(text + "    priority: 0")[1]
    assert f"{path}:6: cameras.b.model: there is no model" in check(text.replace("fr/jouet.yaml", "absent"))[1]
    (folder / "fr/toy.bin").write_bytes(bytes(100))
    status, said = check(text)
    assert (status, said.startswith(f"{path}:6: cameras.b.model: ")) == (os.EX_CONFIG, True)


def test_an_engine_that_is_replaced_while_it_recovers_does_not_end_the_daemon(folder):
    write_config(folder, "toy/toy.yaml", {"door": RED})
    resolved, frame = resolve_config(folder / "sightd.yaml"), frame_from_rgb(scene())

    async def run(memory):
        tasks, scheduler, changed = Tasks(), Scheduler(), asyncio.Event()
        engine = InferenceClient(resolved, scheduler, memory, changed.set)
        engine.start(tasks)
        await engine.wait_until_loaded()
        engine.serve()
        (folder / "toy/toy.bin").unlink()
        _, region = engine.input_of(resolved.card).select(frame)
        await scheduler.run(Job(Share(), resolved.card, frame, frame.format, region, "this crashes it"), None)
        await asyncio.wait_for(changed.wait(), DEADLINE)
        engine.retire()
        await asyncio.wait([engine._task], timeout=DEADLINE)
        return engine.restarts, tasks.ending.is_set()

    with contextlib.closing(SharedMemory.create()) as memory:
        assert asyncio.run(run(memory)) == (1, False)


def test_a_reload_looks_at_the_configuration_and_the_model_away_from_the_event_loop(folder, monkeypatch):
    write_config(folder, "toy/toy.yaml", {"door": RED})
    config, threads = folder / "sightd.yaml", set()

    def watched(function):
        return lambda *arguments, **options: threads.add(threading.current_thread()) or function(*arguments, **options)

    async def run():
        supervisor = Supervisor(resolve_config(config))
        async with supervisor, control_socket(config, supervisor.commands(config), supervisor.health):
            serving = asyncio.create_task(supervisor.serve())
            with monkeypatch.context() as patch:
                patch.setattr(os.path, "realpath", watched(os.path.realpath))
                patch.setattr(FileStamp, "of", watched(FileStamp.of))
                assert await asyncio.to_thread(request_reload, config) == config
            supervisor.stop()
            await serving

    asyncio.run(run())
    assert threads
    assert threading.main_thread() not in threads
