"""The real daemon, as Home Assistant sees it through a broker."""

import contextlib
import re
import signal

import pytest
from PIL import Image

from tests.support.daemon import running_daemon, wait_for, write_config
from tests.support.outputs.mosquitto import Mosquitto
from tests.support.outputs.mqtt_traffic import BASE, STATUS, TOTAL, occupancy_shown
from tests.support.toy import scene, write_toy_model

pytestmark = pytest.mark.rig

EVERYWHERE = [[0, 0], [1, 0], [1, 1], [0, 1]]


def test_a_camera_that_stops_looking_never_says_that_nobody_is_there(broker, tmp_path):
    Image.fromarray(scene("red")).save(tmp_path / "red.png")
    model, subscriber = write_toy_model(tmp_path), broker.start().subscribe()
    outputs = {"mqtt": {"host": "127.0.0.1", "port": broker.port, "node": "pi"}}
    camera = {"source": "red.png", "loop": True, "fps": 20}
    with running_daemon(tmp_path, model, {"door": camera}, outputs=outputs) as daemon:

        def switch_off():
            subscriber.publish(f"{BASE}/detection/set", "OFF")
            subscriber.expect(f"{BASE}/detection", b"OFF")
            subscriber.publish(f"{BASE}/detection/set", "ON")

        def change_source():
            Image.fromarray(scene("red")).save(tmp_path / "other.png")
            write_config(tmp_path, model, {"door": camera | {"source": "other.png"}}, outputs=outputs)
            assert "reloaded" in daemon.reload()

        for interrupt in (switch_off, change_source, daemon.process.terminate):
            wait_for(lambda: occupancy_shown(subscriber)[-1:] == [True])
            before = len(occupancy_shown(subscriber))
            interrupt()
            assert wait_for(lambda before=before: occupancy_shown(subscriber)[before:])[0] is None
        subscriber.expect(STATUS, b"offline")


def test_the_real_daemon_through_a_switch_a_kill_and_a_reload(broker, tmp_path):
    Image.fromarray(scene("red")).save(tmp_path / "red.png")
    model, subscriber = write_toy_model(tmp_path), broker.start().subscribe()
    camera = {"source": "red.png", "loop": True, "fps": 20, "zones": {"Front #1": EVERYWHERE}}
    camera["lines"] = {"gate": {"points": [[0.9, 0], [0.9, 1]], "directions": {"left": "in"}}}
    outputs = {"mqtt": {"host": "127.0.0.1", "port": broker.port, "node": "pi"}}
    with running_daemon(tmp_path, model, {"door": camera}, outputs=outputs):
        subscriber.expect(f"{BASE}/count/red", b"1")
        wait_for(lambda: f"{BASE}/picture" in subscriber.latest)
        assert subscriber.latest[TOTAL] == b"0"
        subscriber.publish(f"{BASE}/detection/set", "OFF")
        subscriber.expect(f"{BASE}/detection", b"OFF")
        subscriber.expect(f"{BASE}/count", b"0")
        subscriber.publish(f"{BASE}/detection/set", "ON")
        subscriber.expect(f"{BASE}/count", b"1")
        subscriber.expect(f"{BASE}/available", b"online")
    subscriber.expect(STATUS, b"offline")
    Image.fromarray(scene("red") * 0).save(tmp_path / "red.png")
    with running_daemon(tmp_path, model, {"door": camera}, outputs=outputs) as daemon:
        subscriber.expect(STATUS, b"online")
        assert subscriber.latest[f"{BASE}/count/red"] == b"0"
        outputs["mqtt"]["node"] = "attic"
        write_config(tmp_path, model, {"door": camera | {"zones": {}}}, outputs=outputs)
        assert "reloaded" in daemon.reload()
        subscriber.expect("sightd/attic/status", b"online")
        assert not [topic for topic in broker.retained() if re.search("sightd[/-]pi/|front", topic)]
        daemon.process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(60) == 0
        subscriber.expect("sightd/attic/status", b"offline")
        assert "error" not in daemon.log


def test_occupancy_does_not_flicker_at_a_reload_on_either_of_two_brokers(broker, tmp_path):
    Image.fromarray(scene("red")).save(tmp_path / "red.png")
    model = write_toy_model(tmp_path)
    camera = {"source": "red.png", "loop": True, "fps": 20, "zones": {"porch": EVERYWHERE, "path": EVERYWHERE}}
    (tmp_path / "second").mkdir()
    with contextlib.ExitStack() as stack:
        stack.callback((second := Mosquitto(tmp_path / "second")).stop)
        subscribers = [server.start().subscribe() for server in (broker, second)]
        outputs = {"mqtt": [{"host": "127.0.0.1", "port": server.port, "node": "pi"} for server in (broker, second)]}
        daemon = stack.enter_context(running_daemon(tmp_path, model, {"door": camera}, outputs=outputs))
        paths = "count", "zone/porch/count"
        for subscriber in subscribers:
            subscriber.expect(f"{BASE}/zone/porch/count", b"1")
            subscriber.expect(f"{BASE}/available", b"online")
            subscriber.expect(STATUS, b"online")
        before = [occupancy_shown(subscriber, path) for subscriber in subscribers for path in paths]
        camera |= {"zones": {"porch": EVERYWHERE, "lawn": EVERYWHERE}, "fps": 15}
        write_config(tmp_path, model, {"door": camera}, outputs=outputs | {"jsonl": {"path": "events.jsonl"}})
        assert "reloaded" in daemon.reload()
        for subscriber in subscribers:
            subscriber.expect(f"{BASE}/zone/lawn/count", b"1")
            assert f"{BASE}/zone/path/count" not in subscriber.latest
        assert [occupancy_shown(subscriber, path) for subscriber in subscribers for path in paths] == before
        assert [shown[-1] for shown in before] == [True] * 4
