"""What a changed configuration leaves on a broker, and several daemons on one."""

import time
from dataclasses import replace

import pytest

from sightd.core.rules import CameraRules
from sightd.plugins.outputs.mqtt import session, sweep
from tests.support.daemon import wait_for
from tests.support.events import EventScript
from tests.support.outputs.mqtt_board import DOOR, mqtt
from tests.support.outputs.mqtt_traffic import STATUS, TOTAL, crossings, errors, ids_on

pytestmark = pytest.mark.rig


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
    (cameras, options), script = CHANGES[change], EventScript()
    status = f"sightd/{options.get('node', 'pi')}/status"
    history = [script.arrive(0, label="dog"), script.leave(1), crossings(script, 3)]

    def settle(board):
        subscriber = broker.subscribe()
        board.publish(last := crossings(script, 1))
        wait_for(lambda: last[0]["id"] in ids_on(subscriber, status.replace("status", "door/event/line/gate")))
        return broker.retained()

    broker.start()
    board = boards(DOOR, YARD).connect(broker.port)
    board.publish(*history)
    broker.subscribe().expect(TOTAL, b"3")
    if is_reload:
        board.connect(broker.port, **options).cameras = cameras
        board.publish([board.hello()])
    else:
        board.stop()
        board = boards(*cameras).connect(broker.port, **options)
    changed = settle(board)
    board.stop()
    broker.stop()
    broker.start()
    board = boards(*cameras).connect(broker.port, **options)
    board.publish(*history)
    assert changed == settle(board)
    assert changed[status] == b"online"


def test_a_second_daemon_with_the_same_node_waits_and_harms_nothing(broker, boards, monkeypatch, caplog):
    monkeypatch.setattr(sweep, "ANSWER_SECONDS", 30)
    subscriber, first = broker.start().subscribe(), boards().connect(broker.port)
    subscriber.expect(STATUS, b"online")
    before = broker.retained()
    boards(YARD).connect(broker.port)
    wait_for(lambda: errors(caplog) and len(subscriber.on("sightd/pi/claim")) > 12)
    assert [error.rpartition(": ")[2] for error in errors(caplog)] == [
        'another sightd is the node "pi" there; give each its own node'
    ]
    assert (broker.retained(), subscriber.on(STATUS)) == (before, [b"online"])
    monkeypatch.setattr(sweep, "ANSWER_SECONDS", 0.05)
    first.stop()
    subscriber.expect("sightd/pi/yard/state", b"online")


def test_other_nodes_are_left_alone(broker, boards, monkeypatch):
    subscriber = broker.start().subscribe()
    subscriber.publish("sightd/junk/about", "[" * 5000, retain=True)
    for node, board_id, camera in (("far", "another board", DOOR), ("near", "this board", YARD)):
        monkeypatch.setattr(session, "board_id", lambda board_id=board_id: board_id)
        board = boards(camera).connect(broker.port, node=node)
        subscriber.expect(f"sightd/{node}/status", b"online")
        board.stop()
        subscriber.expect(f"sightd/{node}/status", b"offline")
    before = broker.retained()
    boards().connect(broker.port)
    subscriber.expect(STATUS, b"online")
    assert before.items() < broker.retained().items()


def test_a_daemon_that_returns_takes_its_name_back_from_a_later_one(broker, boards, caplog):
    # The guarded port refuses the first daemon until a reload gives it the other port.
    subscriber = broker.start("allow_anonymous false").subscribe()
    first = boards().connect(broker.guarded_port)
    wait_for(lambda: errors(caplog))
    time.sleep(0.002)
    boards(YARD).connect(broker.port)
    subscriber.expect(STATUS, b"online")
    first.connect(broker.port)
    subscriber.expect("sightd/pi/door/state", b"online")
    wait_for(lambda: "another sightd" in caplog.text and "sightd/pi/yard/state" not in subscriber.latest)
    subscriber.expect(STATUS, b"online")


@pytest.mark.parametrize("order", [1, -1])
def test_a_second_output_does_not_take_the_first_ones_node_for_its_former_name(broker, boards, order):
    subscriber, board = broker.start("allow_anonymous false").subscribe(), boards().connect(broker.port)
    subscriber.expect(STATUS, b"online")
    board.stop()
    before = broker.retained()
    boards().load(*[mqtt(broker.guarded_port), mqtt(broker.port, node="attic")][::order])
    subscriber.expect("sightd/attic/status", b"online")
    assert before.items() < broker.retained().items()


def test_what_the_released_version_left_is_carried_on_or_cleared(broker, boards, monkeypatch):
    monkeypatch.setattr(session, "board_id", lambda: "b0")
    subscriber = broker.start().subscribe()
    left = {
        "sightd/old/about": '{"board":"b0","cameras":["door","shed"],"discovery_prefix":"ha"}',
        "sightd/old/status": "offline",
        "sightd/old/door/line/gate/in": "41",
        "sightd/old/door/count/dog": "1",
        "sightd/old/shed/count": "0",
        "ha/sensor/sightd-old/shed---count/config": "{}",
        "sightd/pi/door/zone/lawn/count": "1",
        "homeassistant/sensor/sightd-pi/door---zone---lawn---count/config": "{}",
    }
    for topic, payload in left.items():
        subscriber.publish(topic, payload, retain=True)
    boards().connect(broker.port)
    subscriber.expect(STATUS, b"online")
    retained = broker.retained()
    assert not retained.keys() & left.keys()
    assert (retained[TOTAL], retained["sightd/pi/door/count/dog"]) == (b"41", b"0")
