"""The real daemon, as Home Assistant sees it through a broker."""

import itertools
import signal

import pytest
from PIL import Image

from tests.support.daemon import running_daemon, wait_for, write_config
from tests.support.mqtt_traffic import BASE, STATUS, TOTAL
from tests.support.toy import scene, write_toy_model

pytestmark = pytest.mark.rig


def occupancy_shown(watcher):
    """Each state that Home Assistant would go through, with None for unavailable."""
    now, shown = {}, []
    for topic, payload, _ in list(watcher.heard):
        now[topic] = payload
        is_available = now.get(STATUS) == now.get(f"{BASE}/available") == b"online"
        shown.append(now[f"{BASE}/count"] != b"0" if is_available else None)
    return [state for state, _ in itertools.groupby(shown)]


def test_a_camera_that_stops_looking_never_says_that_nobody_is_there(broker, tmp_path):
    Image.fromarray(scene("red")).save(tmp_path / "red.png")
    model, watcher = write_toy_model(tmp_path), broker.start().watch()
    outputs = {"mqtt": {"host": "127.0.0.1", "port": broker.port, "node": "pi"}}
    camera = {"source": "red.png", "loop": True, "fps": 20}
    with running_daemon(tmp_path, model, {"door": camera}, outputs=outputs) as daemon:

        def switch_off():
            watcher.say(f"{BASE}/detection/set", "OFF")
            watcher.expect(f"{BASE}/detection", b"OFF")
            watcher.say(f"{BASE}/detection/set", "ON")

        for interrupt in (switch_off, daemon.process.terminate):
            wait_for(lambda: occupancy_shown(watcher)[-1:] == [True])
            before = len(occupancy_shown(watcher))
            interrupt()
            assert wait_for(lambda before=before: occupancy_shown(watcher)[before:])[0] is None
        watcher.expect(STATUS, b"offline")


def test_the_real_daemon_through_a_switch_a_kill_and_a_reload(broker, tmp_path):
    Image.fromarray(scene("red")).save(tmp_path / "red.png")
    model, watcher = write_toy_model(tmp_path), broker.start().watch()
    camera = {"source": "red.png", "loop": True, "fps": 20, "zones": {"Front #1": [[0, 0], [1, 0], [1, 1], [0, 1]]}}
    camera["lines"] = {"gate": {"points": [[0.9, 0], [0.9, 1]], "directions": {"left": "in"}}}
    outputs = {"mqtt": {"host": "127.0.0.1", "port": broker.port, "node": "pi"}}
    with running_daemon(tmp_path, model, {"door": camera}, outputs=outputs):
        watcher.expect(f"{BASE}/count/red", b"1")
        wait_for(lambda: f"{BASE}/picture" in watcher.now)
        assert watcher.now[TOTAL] == b"0"
        watcher.say(f"{BASE}/detection/set", "OFF")
        watcher.expect(f"{BASE}/detection", b"OFF")
        watcher.expect(f"{BASE}/count", b"0")
        watcher.say(f"{BASE}/detection/set", "ON")
        watcher.expect(f"{BASE}/count", b"1")
        watcher.expect(f"{BASE}/available", b"online")
    watcher.expect(STATUS, b"offline")
    Image.fromarray(scene("red") * 0).save(tmp_path / "red.png")
    with running_daemon(tmp_path, model, {"door": camera}, outputs=outputs) as daemon:
        watcher.expect(STATUS, b"online")
        assert watcher.now[f"{BASE}/count/red"] == b"0"
        outputs["mqtt"]["node"] = "attic"
        write_config(tmp_path, model, {"door": camera | {"zones": {}}}, outputs=outputs)
        assert "reloaded" in daemon.reload()
        watcher.expect("sightd/attic/status", b"online")
        assert not [it for it in broker.retained() if "sightd/pi/" in it or "sightd-pi/" in it or "front" in it]
        daemon.process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(60) == 0
        watcher.expect("sightd/attic/status", b"offline")
        assert "error" not in daemon.log
