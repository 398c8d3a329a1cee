"""States, events and pictures reach the broker, also through outages and reloads."""

import contextlib
import io
import json
import socket
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from sightd.plugins.outputs.mqtt import connection, output, session, sweep
from tests.support.daemon import wait_for
from tests.support.events import EventScript
from tests.support.outputs.mosquitto import Mosquitto, Proxy
from tests.support.outputs.mqtt_board import mqtt
from tests.support.outputs.mqtt_traffic import BASE, CROSSINGS, STATUS, TOTAL, crossings, ids_of, ids_on

pytestmark = pytest.mark.rig


def test_states_follow_events_and_only_states_are_retained(broker, boards):
    subscriber, board, script = broker.start().subscribe(), boards().connect(broker.port), EventScript()
    subscriber.expect(STATUS, b"online")
    assert subscriber.received[-1][0] == STATUS
    board.publish(script.arrive(0), script.arrive(1, 2, label="dog"), script.arrive(2, 2, "zone", "porch", label="dog"))
    subscriber.expect(f"{BASE}/zone/porch/count/dog", b"1")
    wait_for(lambda: subscriber.on(f"{BASE}/event/zone/porch"))
    retained = broker.retained()
    assert [retained[f"{BASE}/{path}"] for path in ("count", "count/dog", "zone/porch/count/person")] == [
        b"2",
        b"1",
        b"0",
    ]
    assert not [topic for topic in retained if topic.startswith(f"{BASE}/event")]
    board.publish(script.leave(3, 1), script.leave(3, 2))
    board.stop()
    subscriber.expect(STATUS, b"offline")
    assert [json.loads(event)["event_type"] for event in subscriber.on(f"{BASE}/event/visit")] == ["start"] * 2 + [
        "end"
    ] * 2
    assert subscriber.latest[f"{BASE}/count"] == b"0"


def test_an_event_never_overtakes_the_states_that_it_changed(broker, boards):
    subscriber, board = broker.start().subscribe(), boards().connect(broker.port)
    subscriber.expect(STATUS, b"online")
    # One by one, so that many arrive while the states of an earlier one are on their way.
    for event in crossings(EventScript(), 300):
        board.publish([event])
    wait_for(lambda: len(subscriber.on(CROSSINGS)) == 300)
    total = told = 0
    for topic, payload, _ in list(subscriber.received):
        total = int(payload) if topic == TOTAL else total
        told += topic == CROSSINGS
        assert told <= total


def test_counts_are_repeated_before_home_assistant_drops_them(broker, boards, monkeypatch):
    usual = session.REPEAT_SECONDS
    monkeypatch.setattr(session, "REPEAT_SECONDS", 0.02)
    subscriber = broker.start().subscribe()
    boards().connect(broker.port)
    subscriber.expect(STATUS, b"online")
    configs = [json.loads(payload) for topic, payload in subscriber.latest.items() if topic.endswith("/config")]
    expiring = [config for config in configs if "expire_after" in config]
    assert [config.get("device_class") for config in expiring] == ["occupancy", None] * 4
    assert all(config["expire_after"] > 2 * usual for config in expiring)
    wait_for(lambda: all(len(subscriber.on(config["state_topic"])) > 3 for config in expiring))
    assert subscriber.on(TOTAL) == [b"0"]


@pytest.mark.parametrize("path", ["detection/set", "detection"])
def test_a_retained_off_is_obeyed_and_stays_until_detection_is_switched_on(broker, boards, path):
    subscriber = broker.start().subscribe()
    subscriber.publish(f"{BASE}/{path}", "OFF", retain=True)
    board = boards().connect(broker.port)
    subscriber.expect(STATUS, b"online")
    assert (board.switched, set(subscriber.on(f"{BASE}/detection"))) == ([("door", False)], {b"OFF"})
    assert broker.retained()[f"{BASE}/{path}"] == b"OFF"
    board.publish([{"type": "camera", "camera": "door", "state": "online"}])
    subscriber.expect(f"{BASE}/detection", b"ON")
    assert f"{BASE}/detection/set" not in broker.retained()


def test_an_old_command_does_not_switch_detection_on_and_junk_does_nothing(broker, boards):
    subscriber = broker.start().subscribe()
    subscriber.publish(f"{BASE}/detection/set", "ON", retain=True)
    board = boards().connect(broker.port)
    subscriber.expect(STATUS, b"online")
    subscriber.publish(f"{BASE}/detection/set", b"\xff maybe")
    subscriber.publish("sightd/pi/nowhere/detection/set", "OFF")
    subscriber.publish(f"{BASE}/detection/set", "on")
    assert wait_for(lambda: board.switched) == [("door", True)]


@pytest.mark.parametrize("persistence", [False, True])
def test_all_comes_back_after_the_brokers_restart(broker, boards, persistence, monkeypatch, caplog):
    monkeypatch.setattr(session, "HOLD_SECONDS", 600)
    subscriber, board, script = (
        broker.start(persistence=persistence).subscribe(),
        boards().connect(broker.port),
        EventScript(),
    )
    board.publish(script.arrive(0), crossings(script, 2))
    wait_for(lambda: len(ids_on(subscriber)) == 2)
    before = broker.retained()
    broker.stop()
    board.publish(script.leave(1), missed := crossings(script, 50))
    subscriber = broker.start(persistence=persistence).subscribe()
    subscriber.expect(TOTAL, b"52")
    subscriber.expect(STATUS, b"online")
    assert broker.retained() == before | {TOTAL: b"52", f"{BASE}/count": b"0", f"{BASE}/count/person": b"0"}
    # The events wait for Home Assistant, which then hears everything else again too.
    assert len(ids_on(subscriber)) <= 2
    times = len(subscriber.on(config := next(topic for topic in before if topic.endswith("/config"))))
    subscriber.publish("homeassistant/status", "online")
    wait_for(lambda: ids_on(subscriber)[-50:] == ids_of(missed))
    wait_for(lambda: len(subscriber.on(config)) == times + 1)
    assert "let this user" not in caplog.text


def test_a_reload_goes_on_holding_the_events_of_an_outage(broker, boards, monkeypatch, caplog):
    monkeypatch.setattr(session, "HOLD_SECONDS", 600)
    board = boards().connect(broker.port)
    board.publish(events := crossings(EventScript(), 30))
    wait_for(lambda: "nothing listens there" in caplog.text)
    subscriber = broker.start().subscribe()
    subscriber.expect(STATUS, b"online")
    board.connect(broker.port, pictures=False)
    wait_for(lambda: subscriber.on(STATUS)[-2:] == [b"offline", b"online"])
    assert not ids_on(subscriber)
    subscriber.publish("homeassistant/status", "online")
    wait_for(lambda: ids_on(subscriber) == ids_of(events))


def test_a_broker_that_is_down_at_the_start_gets_the_newest_events(broker, boards, monkeypatch, caplog):
    monkeypatch.setattr(output, "POLICY", replace(output.POLICY, capacity=100))
    monkeypatch.setattr(session, "HOLD_SECONDS", 0.2)
    board = boards().connect(broker.guarded_port)
    wait_for(lambda: "nothing listens there" in caplog.text)
    board.publish(events := crossings(EventScript(), 130))
    # That port refuses it, so that nothing is sent before the subscriber is there.
    subscriber = broker.start("allow_anonymous false").subscribe()
    board.connect(broker.port)
    wait_for(lambda: ids_on(subscriber) == ids_of(events[30:]))
    assert (board.stats().lost, subscriber.latest[TOTAL]) == (30, b"130")


def test_events_that_a_close_leaves_behind_are_counted(boards, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        board = boards().connect(silent.getsockname()[1])
        board.publish(crossings(EventScript(), 3))
        board.stop(0.1)
    assert "could not deliver 3 item(s)" in caplog.text


def test_a_half_open_connection_loses_nothing(broker, boards, monkeypatch):
    monkeypatch.setattr(connection, "KEEPALIVE_SECONDS", 1)
    monkeypatch.setattr(session, "HOLD_SECONDS", 0.2)
    subscriber = broker.start().subscribe()
    with contextlib.closing(Proxy(broker.port)) as proxy:
        board = boards().connect(proxy.port)
        subscriber.expect(STATUS, b"online")
        proxy.cut()
        board.publish(events := crossings(EventScript(), 70))
        wait_for(lambda: ids_on(subscriber) == ids_of(events))
        assert (subscriber.latest[TOTAL], board.stats().lost) == (b"70", 0)
        subscriber.expect(STATUS, b"online")


def test_the_late_will_of_a_board_that_lost_its_power_does_not_stick(broker, boards, monkeypatch):
    monkeypatch.setattr(sweep, "ANSWER_SECONDS", 0.05)
    subscriber = broker.start().subscribe()
    with contextlib.closing(Proxy(broker.port)) as proxy:
        dead = boards().connect(proxy.port)
        dead.publish(EventScript().arrive(0))
        wait_for(lambda: subscriber.on(f"{BASE}/event/visit"))
        proxy.cut()
        dead.stop(0.1)
        boards().connect(broker.port)
        wait_for(lambda: subscriber.on(STATUS) == [b"online"] * 2)
        assert subscriber.latest[f"{BASE}/count"] == b"0"
    wait_for(lambda: subscriber.on(STATUS)[2:] == [b"offline", b"online"])


def test_a_reload_sends_each_event_once_and_ends_online(broker, boards):
    subscriber, board, script = broker.start().subscribe(), boards().connect(broker.port), EventScript()
    subscriber.expect(STATUS, b"online")
    events = crossings(script, 90)
    board.publish(events[:30])
    board.connect(broker.port, pictures=False).publish(events[30:])
    wait_for(lambda: len(ids_on(subscriber)) == 90)
    assert ids_of(map(json.loads, subscriber.on(CROSSINGS))) == ids_of(events)
    assert (subscriber.on(STATUS), subscriber.latest[TOTAL]) == ([b"online", b"offline", b"online"], b"90")


def test_the_picture_is_the_latest_events_and_outlives_the_daemon(broker, boards):
    subscriber, board, script = broker.start().subscribe(), boards().connect(broker.port), EventScript()
    for number, colour in enumerate([(200, 0, 0), (0, 0, 200)], 1):
        board.show(script.arrive(number, number), np.full((1080, 1920, 3), colour, np.uint8))
        jpeg = wait_for(lambda number=number: subscriber.on(f"{BASE}/picture")[number - 1 :])[0]
        image = Image.open(io.BytesIO(jpeg))
        assert image.size == (960, 540)
        assert np.allclose(image.getpixel((500, 400)), colour, atol=4)
    board.stop()
    subscriber.expect(STATUS, b"offline")
    boards().connect(broker.port)
    subscriber.expect(STATUS, b"online")
    assert broker.retained()[f"{BASE}/picture"] == jpeg


def test_a_picture_that_is_too_large_for_the_broker_is_given_up(broker, boards, caplog):
    subscriber, board, script = (
        broker.start(general=["max_packet_size 5000"]).subscribe(),
        boards().connect(broker.port),
        EventScript(),
    )
    board.show(script.arrive(0), np.random.default_rng(0).integers(0, 255, (400, 400, 3), np.uint8))
    wait_for(lambda: "set pictures: false" in caplog.text)
    board.publish(crossings(script, 1))
    wait_for(lambda: ids_on(subscriber))
    board.stop()
    subscriber.catch_up()
    assert subscriber.on(STATUS).count(b"online") == 2


def test_held_events_are_sent_when_the_daemon_stops(broker, boards, monkeypatch, caplog):
    monkeypatch.setattr(session, "HOLD_SECONDS", 600)
    board = boards().connect(broker.port)
    wait_for(lambda: "nothing listens there" in caplog.text)
    board.publish(events := crossings(EventScript(), 30))
    subscriber = broker.start().subscribe()
    subscriber.expect(STATUS, b"online")
    assert not ids_on(subscriber)
    board.stop()
    subscriber.expect(STATUS, b"offline")
    assert ids_on(subscriber) == ids_of(events)


def test_a_broker_that_is_away_does_not_hold_up_another(broker, boards, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "HOLD_SECONDS", 600)
    (tmp_path / "second").mkdir()
    second, subscriber = Mosquitto(tmp_path / "second"), broker.start().subscribe()
    board = boards().load(mqtt(broker.port), mqtt(second.port))
    board.publish(events := crossings(EventScript(), 30))
    wait_for(lambda: ids_on(subscriber) == ids_of(events) and board.stats("mqtt-2").problem)
    assert (board.stats().problem, board.stats("mqtt-2").queued) == (None, 30)
    try:
        late = second.start().subscribe()
        late.expect(STATUS, b"online")
        late.publish("homeassistant/status", "online")
        wait_for(lambda: ids_on(late) == ids_of(events))
        assert (late.latest[TOTAL], second.retained().keys()) == (b"30", broker.retained().keys())
    finally:
        second.stop()


def test_pictures_in_quick_succession_end_with_the_latest(broker, boards, monkeypatch):
    monkeypatch.setattr(session, "PICTURE_PAUSE_SECONDS", 0.3)
    subscriber, board, script = broker.start().subscribe(), boards().connect(broker.port), EventScript()
    for width in (100, 200, 300):
        board.show(script.arrive(width, width), np.zeros((400, width, 3), np.uint8))
        wait_for(lambda: subscriber.on(f"{BASE}/picture"))
    wait_for(lambda: Image.open(io.BytesIO(subscriber.latest[f"{BASE}/picture"])).width == 300)
