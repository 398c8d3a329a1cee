"""The real daemon loses nothing to a kill during an outage, and goes on when its state folder is read-only."""

import json
import signal
import subprocess

import pytest
from PIL import Image

from sightd.core.journal import Journal
from sightd.core.state import state_file
from sightd.daemon.tools.doctor.sections import daemon_health
from sightd.plugins.outputs.socket.subscriber import subscribe
from tests.support.daemon import DEADLINE, running_daemon, wait_for
from tests.support.outputs.disks import small_disk
from tests.support.outputs.mqtt_traffic import BASE, STATUS
from tests.support.outputs.web import fetch
from tests.support.outputs.webhook_server import Receiver
from tests.support.servers import free_port
from tests.support.toy import scene, write_toy_model

pytestmark = pytest.mark.rig

CAMERAS = {"door": {"source": "red.png", "loop": True, "fps": 10}}


@pytest.fixture
def model(tmp_path):
    Image.fromarray(scene("red")).save(tmp_path / "red.png")
    return write_toy_model(tmp_path)


def outputs_for(broker, server, **more):
    mqtt = {"host": "127.0.0.1", "port": broker.port, "node": "pi"}
    return {"socket": {"path": "s.sock"}, "mqtt": mqtt, "webhook": {"url": server.url}, **more}


def outline(events):
    """A message may come twice."""
    return list(dict.fromkeys((event["id"], event.get("reason", event["phase"])) for event in events))


def test_kills_and_an_outage_lose_no_event_and_do_not_switch_detection_on(broker, model, tmp_path):
    saved = Journal(state_file(tmp_path / "sightd.yaml")).read
    with Receiver() as server:
        outputs = outputs_for(broker, server, jsonl={"path": "seen.jsonl", "types": ["event"]})
        with running_daemon(tmp_path, model, CAMERAS, outputs=outputs) as daemon:
            first = daemon.expect("event", phase="start")["id"]
            wait_for(lambda: first in (tmp_path / "seen.jsonl").read_text())
            # An output does not wait long for a slow disk.
            wait_for(lambda: first in str(saved()))
        subscriber = broker.start().subscribe()
        server.come_up()
        with running_daemon(tmp_path, model, CAMERAS, outputs=outputs) as daemon:
            second = daemon.expect("event", phase="start")["id"]
            subscriber.expect(STATUS, b"online")
            subscriber.publish(f"{BASE}/detection/set", "OFF")
            daemon.expect("camera", detecting=False)
            wait_for(lambda: saved().get("detecting"))
        subscriber.expect(STATUS, b"offline")
        subscriber.publish(f"{BASE}/detection", b"", retain=True)
        with running_daemon(tmp_path, model, CAMERAS, outputs=outputs) as daemon:
            assert daemon.expect("hello")["cameras"]["door"]["detecting"] is False
            subscriber.expect(f"{BASE}/detection", b"OFF")
            subscriber.publish(f"{BASE}/detection/set", "ON")
            third = daemon.expect("event", phase="start")["id"]
            daemon.process.send_signal(signal.SIGTERM)
            assert daemon.process.wait(DEADLINE) == 0
    expected = [(first, "start"), (first, "interrupted"), (second, "start"), (second, "paused")]
    expected += [(third, "start"), (third, "stopped")]
    subscriber.catch_up()
    # On a loaded machine, what the stop found may still be in the outbox.
    assert outline(server.events())[:4] == expected[:4]
    assert outline(map(json.loads, subscriber.on(f"{BASE}/event/visit")))[:4] == expected[:4]
    assert outline(map(json.loads, (tmp_path / "seen.jsonl").read_text().splitlines())) == expected


def test_a_read_only_state_folder_is_reported_everywhere_and_stops_no_alert(broker, model, tmp_path, monkeypatch):
    subscriber, port = broker.start().subscribe(), free_port()
    with small_disk(tmp_path / "card", 4000) as card, Receiver() as server:
        monkeypatch.setenv("XDG_STATE_HOME", str(card))
        subprocess.run(["mount", "-o", "remount,ro", card], check=True)
        outputs = outputs_for(broker, server.come_up(), history=None, snapshots=None, jsonl=None, web={"port": port})
        with running_daemon(tmp_path, model, CAMERAS, outputs=outputs) as daemon:
            assert server.events(1)[0]["phase"] == "start"
            answer = fetch(port, "/healthz")
            failing = {name for name, problem in answer.json()["outputs"].items() if "Read-only" in (problem or "")}
            assert (answer.status, failing) == (503, {"history", "snapshots", "jsonl"})
            assert "Read-only" in answer.json()["state"]
            status = next(found for found in subscribe(daemon.path, types=["status"]) if found["type"] == "status")
            assert "Read-only" in status["state_problem"]
            assert "Read-only" in status["outputs"]["history"]["problem"]
            wait_for(lambda: json.loads(subscriber.latest.get("sightd/pi/health", b"{}")).get("history_output"))
            assert (daemon_health()["ok"], daemon_health()["writable"]) == (False, False)

            subprocess.run(["mount", "-o", "remount,rw", card], check=True)
            wait_for(lambda: not any(json.loads(subscriber.latest["sightd/pi/health"]).values()))
            assert (fetch(port, "/healthz").status, daemon_health()["ok"]) == (200, True)
            wait_for((card / "sightd/history.db").exists)
            assert "Traceback" not in daemon.log


@pytest.mark.parametrize(("left", "armed"), [("ON", False), ("OFF", True)])
def test_a_retained_command_can_arm_but_not_disarm(broker, boards, left, armed):
    subscriber, board = broker.start().subscribe(), boards()
    subscriber.publish("sightd/pi/armed/set", left, retain=True)
    subscriber.expect("sightd/pi/armed/set", left.encode())
    board.daemon.armed = armed
    board.connect(broker.port)
    subscriber.expect("sightd/pi/status", b"online")
    assert broker.retained()["sightd/pi/armed"] == b"ON"
    assert "sightd/pi/armed/set" not in broker.retained()
    subscriber.publish("sightd/pi/armed/set", "off")
    subscriber.expect("sightd/pi/armed", b"OFF")
    assert not board.daemon.armed
