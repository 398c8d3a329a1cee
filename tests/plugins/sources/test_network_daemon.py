"""Network cameras that misbehave, all in one real daemon."""

import base64
import contextlib
import itertools
import json
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.daemon import DEADLINE, SIGHTD, running_daemon, wait_for
from tests.support.rtsp import AUDIO, h264, rtp, rtsp_camera
from tests.support.servers import http_server, jpeg, reply, stream_mjpeg
from tests.support.toy import cell_box, scene, seen

# Every password here holds this, which nothing else does and which percent-encoding leaves alone.
MARK = "zqzq"


@pytest.mark.rig
def test_each_kind_of_silence_meets_the_deadline_and_is_retried(tmp_path, toy_model):
    pictures, still = rtp(h264([scene()] * 4)), jpeg(scene())
    with contextlib.ExitStack() as stack:
        stalled = {
            "mute": rtsp_camera(silent=True),
            "no-media": rtsp_camera(hangs_up=False),
            "mid-frame": rtsp_camera([*pictures[:3], [pictures[3][0][:15]]], hangs_up=False),
            "audio": rtsp_camera(media=AUDIO, hangs_up=False),
        }
        stalled = {name: stack.enter_context(camera) for name, camera in stalled.items()}
        good = stack.enter_context(http_server(lambda handler: stream_mjpeg(handler, itertools.repeat(still))))
        cameras = {name: {"source": camera.url, "timeout": 0.5} for name, camera in stalled.items()}
        cameras["audio"]["timeout"] = DEADLINE
        cameras["good"] = {"source": good, "fps": 5, "timeout": DEADLINE}
        daemon = stack.enter_context(running_daemon(tmp_path, toy_model, cameras))

        reasons = dict.fromkeys(stalled, "no frame for") | {"audio": "holds no video"}
        for name, reason in reasons.items():
            wait_for(lambda name=name, reason=reason: any(reason in line for line in lines_about(name, daemon)))
        wait_for(lambda: all(camera.greetings >= 2 for camera in stalled.values()))
        assert seen(daemon.expect("detections", camera="good")) == [("red", cell_box())]
        assert not lines_about("good", daemon)


def lines_about(name, daemon):
    return [line for line in daemon.log.splitlines() if f"{name} is offline" in line]


def test_no_password_leaves_the_daemon_and_a_reload_takes_a_new_one(tmp_path, toy_model, monkeypatch):
    def respond(handler):
        if handler.headers["Authorization"] == "Basic " + base64.b64encode(f"admin:{right}".encode()).decode():
            stream_mjpeg(handler, itertools.repeat(jpeg(scene())))
        else:
            reply(handler, b"", 401, {"WWW-Authenticate": 'Basic realm="camera"'})

    right = f"{MARK}@b:c/d#e?f%g+ {MARK}"
    (tmp_path / "door").write_text(f"old {MARK}\r\n")
    monkeypatch.setenv("GATE", f"wrong {MARK}")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    with contextlib.ExitStack() as stack:
        systemd = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(DEADLINE)
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        http, rtsp = stack.enter_context(http_server(respond)), stack.enter_context(rtsp_camera(login="a:b")).url
        cameras = {
            "door": {"source": http, "username": "admin", "password": {"credential": "door"}},
            "gate": {"source": f"{rtsp}?pwd={MARK}", "username": "admin", "password": {"env": "GATE"}},
            "yard": {"source": rtsp.replace("//", f"//admin:{quote(right, safe='')}@")},
        }
        daemon = stack.enter_context(running_daemon(tmp_path, toy_model, cameras))
        said = []

        def hear_until(condition):
            for message in daemon.messages():
                said.append(json.dumps(message))
                for pid in (daemon.process.pid, *children(daemon.process.pid)):
                    with contextlib.suppress(OSError):
                        said.append(Path(f"/proc/{pid}/cmdline").read_text())
                with contextlib.suppress(BlockingIOError):
                    while True:
                        said.append(systemd.recv(65536).decode())
                if condition(message):
                    return

        said.append(systemd.recv(65536).decode())
        systemd.setblocking(False)
        hear_until(lambda _: "".join(said).count("refused the user name or password") >= len(cameras))
        wait_for(lambda: all(lines_about(name, daemon) for name in cameras))
        (tmp_path / "door").write_text(right + "\n")
        daemon.process.send_signal(signal.SIGHUP)
        hear_until(lambda message: message["type"] == "detections" and "STATUS=" in "".join(said))

        (tmp_path / "sightd.yaml").write_text(f"cameras:\n  door:\n    password: *{MARK}\n")
        daemon.process.send_signal(signal.SIGHUP)
        hear_until(lambda _: "not valid YAML" in daemon.log)
        (tmp_path / "sightd.yaml").write_text(json.dumps({"model": str(toy_model), "cameras": cameras}))
        check = subprocess.run([*SIGHTD, "check", tmp_path / "sightd.yaml"], capture_output=True, text=True, check=True)

    everything = "\n".join([*said, daemon.log, check.stdout, check.stderr])
    assert all(words in everything for words in ("cameras.worker", '"detections"', "READY=1", "is valid"))
    assert MARK not in everything


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
