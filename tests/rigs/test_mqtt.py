"""The mqtt output against a real mosquitto."""

import contextlib
import io
import itertools
import json
import signal
import socket
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from sightd.core.rules import CameraRules
from sightd.core.secret import Secret
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.outputs.mqtt import journal, link, output, pictures, session, survey
from tests.support.daemon import running_daemon, wait_for, write_config
from tests.support.keeping import Story
from tests.support.mosquitto import Cable, Mosquitto, make_certificates
from tests.support.mqtt_board import DOOR, Board
from tests.support.servers import http_server
from tests.support.toy import scene, write_toy_model

pytestmark = pytest.mark.rig

STATUS, BASE = "sightd/pi/status", "sightd/pi/door"
CROSSINGS, TOTAL = f"{BASE}/event/line/gate", f"{BASE}/line/gate/in"


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setattr(output, "FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(output, "LONGEST_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(session, "HOLD_SECONDS", 0)
    monkeypatch.setattr(pictures, "REST_SECONDS", 0)


@pytest.fixture
def broker(tmp_path):
    yield (mosquitto := Mosquitto(tmp_path))
    mosquitto.stop()


@pytest.fixture
def boards(broker, monkeypatch):
    """Makes them. A close has time enough on a loaded machine."""
    monkeypatch.setattr(output, "CLOSE_SECONDS", 20)
    made = []
    yield lambda *cameras: made.append(Board(*cameras)) or made[-1]
    monkeypatch.setattr(output, "CLOSE_SECONDS", 0)
    for board in made:
        board.stop()


def crossings(story, count):
    return [story.cross(at, direction="in")[0] for at in range(count)]


def ids_on(watcher, topic=CROSSINGS):
    """A message may come twice."""
    return list(dict.fromkeys(json.loads(it)["id"] for it in watcher.on(topic)))


def errors(caplog):
    return [it.getMessage() for it in caplog.records if it.levelname == "ERROR"]


def show(board, events, rgb):
    detections = {"camera": "door", "frame": events[0]["frame"], "time": events[0]["time"], "detections": []}
    board.publish(events, frame=(detections, frame_from_rgb(rgb)))


def test_states_follow_events_and_only_states_are_retained(broker, boards):
    watcher, board, story = broker.start().watch(), boards().add(broker.port), Story()
    watcher.expect(STATUS, b"online")
    assert watcher.heard[-1][0] == STATUS
    board.publish(story.arrive(0), story.arrive(1, 2, label="dog"), story.arrive(2, 2, "zone", "porch", label="dog"))
    watcher.expect(f"{BASE}/zone/porch/count/dog", b"1")
    wait_for(lambda: watcher.on(f"{BASE}/event/zone/porch"))
    retained = broker.retained()
    assert [retained[f"{BASE}/{it}"] for it in ("count", "count/dog", "zone/porch/count/person")] == [b"2", b"1", b"0"]
    assert not [topic for topic in retained if topic.startswith(f"{BASE}/event")]
    board.publish(story.leave(3, 1), story.leave(3, 2))
    assert board.close_oldest().lost == 0
    watcher.expect(STATUS, b"offline")
    assert [json.loads(it)["event_type"] for it in watcher.on(f"{BASE}/event/visit")] == ["start"] * 2 + ["end"] * 2
    assert watcher.now[f"{BASE}/count"] == b"0"


def test_an_event_never_overtakes_the_states_that_it_changed(broker, boards):
    watcher, board = broker.start().watch(), boards().add(broker.port)
    watcher.expect(STATUS, b"online")
    # One by one, so that many arrive while the states of an earlier one are on their way.
    for event in crossings(Story(), 300):
        board.publish([event])
    wait_for(lambda: len(watcher.on(CROSSINGS)) == 300)
    total = told = 0
    for topic, payload, _ in list(watcher.heard):
        total = int(payload) if topic == TOTAL else total
        told += topic == CROSSINGS
        assert told <= total


def test_counts_are_repeated_before_home_assistant_drops_them(broker, boards, monkeypatch):
    usual = session.REPEAT_SECONDS
    monkeypatch.setattr(session, "REPEAT_SECONDS", 0.02)
    watcher = broker.start().watch()
    boards().add(broker.port)
    watcher.expect(STATUS, b"online")
    configs = [json.loads(payload) for topic, payload in watcher.now.items() if topic.endswith("/config")]
    expiring = [it for it in configs if "expire_after" in it]
    assert [it.get("device_class") for it in expiring] == ["occupancy", None] * 4
    assert all(it["expire_after"] > 2 * usual for it in expiring)
    wait_for(lambda: all(len(watcher.on(it["state_topic"])) > 3 for it in expiring))
    assert watcher.on(TOTAL) == [b"0"]


def test_a_retained_command_does_not_act_again_and_junk_does_nothing(broker, boards):
    watcher = broker.start().watch()
    watcher.say(f"{BASE}/detection/set", "OFF", retain=True)
    board = boards().add(broker.port)
    watcher.expect(STATUS, b"online")
    watcher.say(f"{BASE}/detection/set", b"\xff maybe")
    watcher.say("sightd/pi/nowhere/detection/set", "OFF")
    watcher.say(f"{BASE}/detection/set", "on")
    assert wait_for(lambda: board.switched) == [("door", True)]


@pytest.mark.parametrize("persistence", [False, True])
def test_all_comes_back_after_the_brokers_restart(broker, boards, persistence, monkeypatch):
    monkeypatch.setattr(session, "HOLD_SECONDS", 600)
    watcher, board, story = broker.start(persistence=persistence).watch(), boards().add(broker.port), Story()
    board.publish(story.arrive(0), crossings(story, 2))
    wait_for(lambda: len(ids_on(watcher)) == 2)
    before = broker.retained()
    broker.stop()
    board.publish(story.leave(1), missed := crossings(story, 50))
    watcher = broker.start(persistence=persistence).watch()
    watcher.expect(TOTAL, b"52")
    watcher.expect(STATUS, b"online")
    assert broker.retained() == before | {TOTAL: b"52", f"{BASE}/count": b"0", f"{BASE}/count/person": b"0"}
    # The events wait for Home Assistant, which then hears everything else again too.
    assert len(ids_on(watcher)) <= 2
    times = len(watcher.on(config := next(it for it in before if it.endswith("/config"))))
    watcher.say("homeassistant/status", "online")
    wait_for(lambda: ids_on(watcher)[-50:] == [it["id"] for it in missed])
    wait_for(lambda: len(watcher.on(config)) == times + 1)


def test_a_reload_goes_on_holding_the_events_of_an_outage(broker, boards, monkeypatch, caplog):
    monkeypatch.setattr(session, "HOLD_SECONDS", 600)
    board = boards().add(broker.port)
    board.publish(events := crossings(Story(), 30))
    wait_for(lambda: "nothing listens there" in caplog.text)
    watcher = broker.start().watch()
    watcher.expect(STATUS, b"online")
    board.add(broker.port, pictures=False).close_oldest()
    wait_for(lambda: watcher.on(STATUS)[-2:] == [b"offline", b"online"])
    assert not ids_on(watcher)
    watcher.say("homeassistant/status", "online")
    wait_for(lambda: ids_on(watcher) == [it["id"] for it in events])


def test_a_broker_that_is_down_at_the_start_gets_the_newest_events(broker, boards, monkeypatch, caplog):
    monkeypatch.setattr(journal, "MOST_EVENTS", 100)
    monkeypatch.setattr(session, "HOLD_SECONDS", 0.2)
    board = boards().add(broker.guarded_port)
    board.publish(events := crossings(Story(), 130))
    wait_for(lambda: "nothing listens there" in caplog.text)
    # That port refuses it, so that nothing is sent before the watcher is there.
    watcher = broker.start("allow_anonymous false").watch()
    board.add(broker.port).close_oldest()
    wait_for(lambda: ids_on(watcher) == [it["id"] for it in events[30:]])
    assert (board.outputs[0].lost, watcher.now[TOTAL]) == (30, b"130")


def test_events_that_a_close_leaves_behind_are_counted(broker, boards, monkeypatch, caplog):
    monkeypatch.setattr(output, "CLOSE_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        board = boards().add(silent.getsockname()[1])
        board.publish(crossings(Story(), 3))
        assert board.close_oldest().lost == 3
    assert "could not deliver 3 event(s)" in caplog.text


def test_a_half_open_connection_loses_nothing(broker, boards, monkeypatch):
    monkeypatch.setattr(link, "KEEPALIVE_SECONDS", 1)
    monkeypatch.setattr(session, "HOLD_SECONDS", 0.2)
    watcher = broker.start().watch()
    with contextlib.closing(Cable(broker.port)) as cable:
        board = boards().add(cable.port)
        watcher.expect(STATUS, b"online")
        cable.cut()
        board.publish(events := crossings(Story(), 70))
        wait_for(lambda: ids_on(watcher) == [it["id"] for it in events])
        assert (watcher.now[TOTAL], board.outputs[0].lost) == (b"70", 0)
        watcher.expect(STATUS, b"online")


def test_the_late_will_of_a_board_that_lost_its_power_does_not_stick(broker, boards, monkeypatch):
    monkeypatch.setattr(survey, "RIVAL_SECONDS", 0.05)
    watcher = broker.start().watch()
    with contextlib.closing(Cable(broker.port)) as cable:
        dead = boards().add(cable.port)
        dead.publish(Story().arrive(0))
        wait_for(lambda: watcher.on(f"{BASE}/event/visit"))
        cable.cut()
        monkeypatch.setattr(output, "CLOSE_SECONDS", 0)
        dead.stop()
        boards().add(broker.port)
        wait_for(lambda: watcher.on(STATUS) == [b"online"] * 2)
        assert watcher.now[f"{BASE}/count"] == b"0"
    wait_for(lambda: watcher.on(STATUS)[2:] == [b"offline", b"online"])


YARD = CameraRules("yard")
CHANGES = {
    "camera": ((DOOR, replace(YARD, name="garden")), {}),
    "places": ((replace(DOOR, zones={}), YARD), {}),
    "node": ((DOOR, YARD), {"node": "attic"}),
    "prefix": ((DOOR, YARD), {"discovery_prefix": "home/ha"}),
    "no discovery": ((DOOR, YARD), {"discovery": False}),
    "everything": ((DOOR,), {"node": "attic", "discovery_prefix": "ha", "pictures": False}),
}


@pytest.mark.parametrize("is_reload", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_leaves_what_a_fresh_broker_would_have(broker, boards, change, is_reload):
    (cameras, options), story = CHANGES[change], Story()
    status = f"sightd/{options.get('node', 'pi')}/status"
    history = [story.arrive(0, label="dog"), story.leave(1), crossings(story, 3)]

    def settle(board):
        watcher = broker.watch()
        board.publish(last := crossings(story, 1))
        wait_for(lambda: last[0]["id"] in ids_on(watcher, status.replace("status", "door/event/line/gate")))
        return broker.retained()

    broker.start()
    board = boards(DOOR, YARD).add(broker.port)
    board.publish(*history)
    broker.watch().expect(TOTAL, b"3")
    if is_reload:
        board.add(broker.port, **options).cameras = cameras
        board.publish([board.hello()])
        board.close_oldest()
    else:
        board.stop()
        board = boards(*cameras).add(broker.port, **options)
    changed = settle(board)
    board.stop()
    broker.stop()
    broker.start()
    board = boards(*cameras).add(broker.port, **options)
    board.publish(*history)
    assert changed == settle(board)
    assert changed[status] == b"online"


def test_a_reload_tells_each_event_once_and_ends_online(broker, boards):
    watcher, board, story = broker.start().watch(), boards().add(broker.port), Story()
    watcher.expect(STATUS, b"online")
    events = crossings(story, 90)
    board.publish(events[:30])
    board.add(broker.port, pictures=False).publish(events[30:60])
    board.close_oldest()
    board.publish(events[60:])
    wait_for(lambda: len(ids_on(watcher)) == 90)
    assert [json.loads(it)["id"] for it in watcher.on(CROSSINGS)] == [it["id"] for it in events]
    assert (watcher.on(STATUS), watcher.now[TOTAL]) == ([b"online", b"offline", b"online"], b"90")


def test_a_second_daemon_with_the_same_node_waits_and_harms_nothing(broker, boards, monkeypatch, caplog):
    monkeypatch.setattr(survey, "RIVAL_SECONDS", 30)
    watcher, first = broker.start().watch(), boards().add(broker.port)
    watcher.expect(STATUS, b"online")
    before = broker.retained()
    boards(YARD).add(broker.port)
    wait_for(lambda: errors(caplog) and len(watcher.on("sightd/pi/claim")) > 12)
    assert [it.partition("again: ")[2] for it in errors(caplog)] == [
        'another sightd is the node "pi" there; give each its own node'
    ]
    assert (broker.retained(), watcher.on(STATUS)) == (before, [b"online"])
    monkeypatch.setattr(survey, "RIVAL_SECONDS", 0.05)
    first.stop()
    watcher.expect("sightd/pi/yard/state", b"online")


def test_other_nodes_are_left_alone(broker, boards, monkeypatch):
    watcher = broker.start().watch()
    watcher.say("sightd/junk/about", "[" * 5000, retain=True)
    for node, board_id, camera in (("far", "another board", DOOR), ("near", "this board", YARD)):
        monkeypatch.setattr(output, "board_id", lambda board_id=board_id: board_id)
        boards(camera).add(broker.port, node=node).close_oldest()
        watcher.expect(f"sightd/{node}/status", b"offline")
    before = broker.retained()
    boards().add(broker.port)
    watcher.expect(STATUS, b"online")
    assert before.items() < broker.retained().items()


def test_the_picture_is_the_latest_events_and_outlives_the_daemon(broker, boards):
    watcher, board, story = broker.start().watch(), boards().add(broker.port), Story()
    for number, colour in enumerate([(200, 0, 0), (0, 0, 200)], 1):
        show(board, story.arrive(number, number), np.full((1080, 1920, 3), colour, np.uint8))
        jpeg = wait_for(lambda number=number: watcher.on(f"{BASE}/picture")[number - 1 :])[0]
        image = Image.open(io.BytesIO(jpeg))
        assert image.size == (960, 540)
        assert np.allclose(image.getpixel((500, 400)), colour, atol=4)
    board.stop()
    watcher.expect(STATUS, b"offline")
    boards().add(broker.port)
    watcher.expect(STATUS, b"online")
    assert broker.retained()[f"{BASE}/picture"] == jpeg


def test_a_picture_that_is_too_large_for_the_broker_is_given_up(broker, boards, caplog):
    watcher, board, story = broker.start(general=["max_packet_size 5000"]).watch(), boards().add(broker.port), Story()
    show(board, story.arrive(0), np.random.default_rng(0).integers(0, 255, (400, 400, 3), np.uint8))
    wait_for(lambda: "set pictures: false" in caplog.text)
    board.publish(crossings(story, 1))
    wait_for(lambda: ids_on(watcher))
    board.close_oldest()
    watcher.catch_up()
    assert watcher.on(STATUS).count(b"online") == 3


def test_logins_and_certificates(broker, boards, tmp_path, caplog, monkeypatch):
    make_certificates(tmp_path)
    watcher = broker.start(
        f"password_file {broker.password_file('cam', 'sesame')}",
        f"cafile {tmp_path}/ca.pem",
        f"certfile {tmp_path}/broker.pem",
        f"keyfile {tmp_path}/broker.key",
        "require_certificate true",
    ).watch()
    files = {"ca_file": tmp_path / "ca.pem", "cert_file": tmp_path / "board.pem", "key_file": tmp_path / "board.key"}
    good = {"username": "cam", "password": Secret("sesame"), **files}
    for advice, change in {
        "check username and password": {"password": Secret("barley")},
        "set username and password": {"username": None, "password": None},
        "set ca_file": {"ca_file": None},
        "for another name": {"host": "localhost"},
        "wants a cert_file": {"cert_file": None, "key_file": None},
        "set tls: true": dict.fromkeys(files),
    }.items():
        caplog.clear()
        board = boards().add(broker.guarded_port, **good | change)
        wait_for(lambda: errors(caplog))
        time.sleep(0.15)
        board.stop()
        assert [advice in it for it in errors(caplog)] == [True], caplog.text
        assert "barley" not in caplog.text
    # OpenSSL's own way to name the system's CAs.
    monkeypatch.setenv("SSL_CERT_FILE", str(files["ca_file"]))
    for node, change in {"own": {}, "system": {"ca_file": None}}.items():
        board = boards().add(broker.guarded_port, node=node, **good | change)
        show(board, Story().arrive(0), np.random.default_rng(0).integers(0, 255, (540, 960, 3), np.uint8))
        assert len(wait_for(lambda node=node: watcher.now.get(f"sightd/{node}/door/picture"))) > 200_000


def guard(broker, *rights):
    (broker.folder / "acl").write_text("\n".join(["user cam", *(f"topic {it}" for it in rights)]) + "\n")
    return broker.start(f"password_file {broker.password_file('cam', 'sesame')}", f"acl_file {broker.folder}/acl")


@pytest.mark.parametrize("right", ["read #", "write homeassistant/#"])
def test_a_user_without_rights_for_entities_is_told(broker, boards, right, caplog):
    guard(broker, "readwrite sightd/#", right)
    boards().add(broker.guarded_port, username="cam", password=Secret("sesame"))
    assert "let this user read and write homeassistant/+/sightd-pi/#" in wait_for(lambda: errors(caplog))[0]


def test_a_user_who_may_only_write_entities_is_told_once_and_goes_on(broker, boards, caplog):
    guard(broker, "readwrite sightd/#", "write homeassistant/#")
    board = boards().add(broker.guarded_port, username="cam", password=Secret("sesame"))
    wait_for(lambda: errors(caplog))
    board.add(broker.guarded_port, username="cam", password=Secret("sesame")).close_oldest()
    board.publish(crossings(Story(), 1))
    assert board.close_oldest().lost == 0
    assert len(errors(caplog)) == 1


def test_the_documented_rights_are_enough(broker, boards, caplog):
    watcher = guard(
        broker, "readwrite sightd/pi/#", "readwrite homeassistant/+/sightd-pi/#", "read homeassistant/status"
    ).watch()
    board = boards().add(broker.guarded_port, username="cam", password=Secret("sesame"))
    watcher.expect(STATUS, b"online")
    assert sum(topic.endswith("/config") for topic in watcher.now) == 16
    board.stop()
    assert not errors(caplog)


@pytest.mark.parametrize("right", ["readwrite other/#", "write sightd/#"])
def test_a_user_without_rights_is_told_and_keeps_its_events(broker, boards, right, caplog, monkeypatch):
    monkeypatch.setattr(survey, "ECHO_SECONDS", 0.1)
    board = boards().add(guard(broker, right).guarded_port, username="cam", password=Secret("sesame"))
    board.publish(crossings(Story(), 2))
    wait_for(lambda: "let this user read and write sightd/pi/#" in caplog.text)
    assert board.close_oldest().lost == 2


def test_a_port_that_speaks_something_else(boards, caplog, monkeypatch):
    monkeypatch.setattr(link, "KEEPALIVE_SECONDS", 1)
    with http_server(lambda _: None) as url:
        boards().add(int(url.rpartition(":")[2]))
        assert "no MQTT answer; check port" in wait_for(lambda: errors(caplog))[0]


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
