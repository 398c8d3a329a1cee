"""What the real Home Assistant makes of the discovery messages."""

import re
from dataclasses import replace

import pytest

from sightd.core.rules import CameraRules, Zone
from tests.rigs.support.home_assistant import home_assistant
from tests.support.daemon import wait_for
from tests.support.events import EventScript
from tests.support.needs import ROOT
from tests.support.outputs.mqtt_board import DOOR, SQUARE

pytestmark = pytest.mark.rig

PORCH = "binary_sensor.door_porch_person_occupancy"
DOCUMENTED = {
    "binary_sensor.door_occupancy",
    PORCH,
    "event.door_gate_crossing",
    "event.door_porch_visit",
    "event.door_visit",
    "image.door_last_picture",
    "sensor.door_count",
    "sensor.door_gate_in",
    "sensor.door_gate_right",
    "sensor.door_person_count",
    "sensor.door_state",
    "switch.door_detection",
    "switch.sightd_pi_armed",
}


def test_entities_work_and_keep_their_documented_ids_once_the_camera_has_an_area(broker, boards, tmp_path, capfd):
    def state(entity_id):
        return hass.states().get(entity_id, {}).get("state")

    board, script = boards(DOOR, CameraRules("Haustür 2.0")).connect(broker.start().port), EventScript()
    with home_assistant(tmp_path, broker.port) as hass:
        # An entity exists a moment before it has subscribed, and would miss an event until it is available.
        wait_for(lambda: {None, "unavailable"}.isdisjoint(map(state, [*DOCUMENTED, "sensor.haustur_2_0_state"])))
        wait_for(lambda: state(PORCH) == "off")

        board.publish(script.arrive(0), script.arrive(1, 1, "zone", "porch"), script.cross(2, direction="in"))
        wait_for(lambda: (state(PORCH), state("sensor.door_count"), state("sensor.door_gate_in")) == ("on", "1", "1"))
        wait_for(lambda: hass.states()["event.door_porch_visit"].get("label") == "person")
        hass.call("switch.turn_off", "switch.door_detection")
        wait_for(lambda: board.switched == [("door", False)])
        hass.call("switch.turn_off", "switch.sightd_pi_armed")
        wait_for(lambda: (board.daemon.armed, state("switch.sightd_pi_armed")) == (False, "off"))

        hass.move_devices_to("Garden")
        before = set(hass.states())
        board.cameras = (replace(DOOR, zones={**DOOR.zones, "lawn": Zone(SQUARE)}), *board.cameras[1:])
        board.publish([board.hello()])
        wait_for(lambda: len(hass.states()) == len(before) + 5)
        assert set(hass.states()) - before == {
            "binary_sensor.door_lawn_occupancy",
            "binary_sensor.door_lawn_person_occupancy",
            "event.door_lawn_visit",
            "sensor.door_lawn_count",
            "sensor.door_lawn_person_count",
        }
        check_the_blueprint(hass, board, script, broker.port)

        board.stop()
        wait_for(lambda: state(PORCH) == "unavailable")
    assert not re.search(r"homeassistant\.(components\.(mqtt|automation)|helpers\.template)", capfd.readouterr().err)


def check_the_blueprint(hass, board, script, port):
    """The first visitor is still on the porch."""

    def step_on(number, label="person", **fields):
        (event,) = script.arrive(number, number, "zone", "porch", label=label)
        board.publish([event | fields])

    entities = ["event.door_porch_visit", "event.door_gate_crossing"]
    hass.automate(ROOT / "docs/blueprint.yaml", events=entities, phone="notify.phone")
    links = {"picture_url": "http://pi/events/a-2/picture.jpg?signature=1.x", "page_url": "http://pi/#event=a-2"}
    step_on(2, **links)
    step_on(3, "dog")
    step_on(4, disarmed=True)
    step_on(5, late=True)
    board.publish(script.leave(6, 2), script.relabel(7, "person", 3), script.cross(8, direction="in"))
    wait_for(lambda: len(hass.notifications()) >= 3)
    second, relabelled, crossing = hass.notifications()
    assert re.fullmatch(r"Person at the door \(porch\), \d\d:\d\d", second["message"])
    assert (second["data"]["image"], second["data"]["url"]) == tuple(links.values())
    assert ("image" in relabelled["data"], "(gate)" in crossing["message"]) == (False, True)
    assert len({sent["data"]["tag"] for sent in (second, relabelled, crossing)}) == 3

    # An entity that comes back shows its last event again.
    board.load()
    wait_for(lambda: hass.states()[entities[1]]["state"] == "unavailable")
    board.connect(port)
    wait_for(lambda: hass.states()[entities[1]]["state"] != "unavailable")
    step_on(9)
    wait_for(lambda: hass.notifications()[-1]["data"]["tag"].endswith("-9"))
    assert len(hass.notifications()) == 4
