"""States, events and pictures reach the broker, also through outages and reloads."""

import contextlib
import io
import json
import socket

import numpy as np
import pytest
from PIL import Image

from sightd.plugins.outputs.mqtt import connection, output, session, state, sync
from tests.support.daemon import wait_for
from tests.support.events import EventScript
from tests.support.mosquitto import Cable
from tests.support.mqtt_traffic import BASE, CROSSINGS, STATUS, TOTAL, crossings, ids_on, show

pytestmark = pytest.mark.rig


def test_states_follow_events_and_only_states_are_retained(broker, boards):
    watcher, board, story = broker.start().watch(), boards().add(broker.port), EventScript()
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
    for event in crossings(EventScript(), 300):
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
    watcher, board, story = broker.start(persistence=persistence).watch(), boards().add(broker.port), EventScript()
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
    board.publish(events := crossings(EventScript(), 30))
    wait_for(lambda: "nothing listens there" in caplog.text)
    watcher = broker.start().watch()
    watcher.expect(STATUS, b"online")
    board.add(broker.port, pictures=False).close_oldest()
    wait_for(lambda: watcher.on(STATUS)[-2:] == [b"offline", b"online"])
    assert not ids_on(watcher)
    watcher.say("homeassistant/status", "online")
    wait_for(lambda: ids_on(watcher) == [it["id"] for it in events])


def test_a_broker_that_is_down_at_the_start_gets_the_newest_events(broker, boards, monkeypatch, caplog):
    monkeypatch.setattr(state, "MAX_EVENTS", 100)
    monkeypatch.setattr(session, "HOLD_SECONDS", 0.2)
    board = boards().add(broker.guarded_port)
    board.publish(events := crossings(EventScript(), 130))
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
        board.publish(crossings(EventScript(), 3))
        assert board.close_oldest().lost == 3
    assert "could not deliver 3 event(s)" in caplog.text


def test_a_half_open_connection_loses_nothing(broker, boards, monkeypatch):
    monkeypatch.setattr(connection, "KEEPALIVE_SECONDS", 1)
    monkeypatch.setattr(session, "HOLD_SECONDS", 0.2)
    watcher = broker.start().watch()
    with contextlib.closing(Cable(broker.port)) as cable:
        board = boards().add(cable.port)
        watcher.expect(STATUS, b"online")
        cable.cut()
        board.publish(events := crossings(EventScript(), 70))
        wait_for(lambda: ids_on(watcher) == [it["id"] for it in events])
        assert (watcher.now[TOTAL], board.outputs[0].lost) == (b"70", 0)
        watcher.expect(STATUS, b"online")


def test_the_late_will_of_a_board_that_lost_its_power_does_not_stick(broker, boards, monkeypatch):
    monkeypatch.setattr(sync, "RIVAL_SECONDS", 0.05)
    watcher = broker.start().watch()
    with contextlib.closing(Cable(broker.port)) as cable:
        dead = boards().add(cable.port)
        dead.publish(EventScript().arrive(0))
        wait_for(lambda: watcher.on(f"{BASE}/event/visit"))
        cable.cut()
        monkeypatch.setattr(output, "CLOSE_SECONDS", 0)
        dead.stop()
        boards().add(broker.port)
        wait_for(lambda: watcher.on(STATUS) == [b"online"] * 2)
        assert watcher.now[f"{BASE}/count"] == b"0"
    wait_for(lambda: watcher.on(STATUS)[2:] == [b"offline", b"online"])


def test_a_reload_tells_each_event_once_and_ends_online(broker, boards):
    watcher, board, story = broker.start().watch(), boards().add(broker.port), EventScript()
    watcher.expect(STATUS, b"online")
    events = crossings(story, 90)
    board.publish(events[:30])
    board.add(broker.port, pictures=False).publish(events[30:60])
    board.close_oldest()
    board.publish(events[60:])
    wait_for(lambda: len(ids_on(watcher)) == 90)
    assert [json.loads(it)["id"] for it in watcher.on(CROSSINGS)] == [it["id"] for it in events]
    assert (watcher.on(STATUS), watcher.now[TOTAL]) == ([b"online", b"offline", b"online"], b"90")


def test_the_picture_is_the_latest_events_and_outlives_the_daemon(broker, boards):
    watcher, board, story = broker.start().watch(), boards().add(broker.port), EventScript()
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
    watcher, board, story = (
        broker.start(general=["max_packet_size 5000"]).watch(),
        boards().add(broker.port),
        EventScript(),
    )
    show(board, story.arrive(0), np.random.default_rng(0).integers(0, 255, (400, 400, 3), np.uint8))
    wait_for(lambda: "set pictures: false" in caplog.text)
    board.publish(crossings(story, 1))
    wait_for(lambda: ids_on(watcher))
    board.close_oldest()
    watcher.catch_up()
    assert watcher.on(STATUS).count(b"online") == 3
