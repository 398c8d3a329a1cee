"""What a changed configuration leaves on a broker, and several daemons on one."""

from dataclasses import replace

import pytest

from sightd.core.rules import CameraRules
from sightd.plugins.outputs.mqtt import output, sync
from tests.support.daemon import wait_for
from tests.support.events import EventScript
from tests.support.mqtt_board import DOOR
from tests.support.mqtt_traffic import STATUS, TOTAL, crossings, errors, ids_on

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
    (cameras, options), story = CHANGES[change], EventScript()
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


def test_a_second_daemon_with_the_same_node_waits_and_harms_nothing(broker, boards, monkeypatch, caplog):
    monkeypatch.setattr(sync, "RIVAL_SECONDS", 30)
    watcher, first = broker.start().watch(), boards().add(broker.port)
    watcher.expect(STATUS, b"online")
    before = broker.retained()
    boards(YARD).add(broker.port)
    wait_for(lambda: errors(caplog) and len(watcher.on("sightd/pi/claim")) > 12)
    assert [it.partition("again: ")[2] for it in errors(caplog)] == [
        'another sightd is the node "pi" there; give each its own node'
    ]
    assert (broker.retained(), watcher.on(STATUS)) == (before, [b"online"])
    monkeypatch.setattr(sync, "RIVAL_SECONDS", 0.05)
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
