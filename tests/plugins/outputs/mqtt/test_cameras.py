"""Names, counts and discovery messages, with no broker."""

import json
import re
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2 import Template

from sightd.core.rules import CameraRules, Line, Zone
from sightd.plugins.outputs.mqtt.cameras import MAX_SEEN_LABELS, CameraTopics, NodeState
from sightd.plugins.outputs.mqtt.names import default_node, slug
from sightd.plugins.outputs.mqtt.node import NodeStatus, node_topics
from sightd.plugins.outputs.mqtt.options import MqttOptions
from sightd.plugins.outputs.mqtt.session import event_message, retained_states
from sightd.plugins.outputs.mqtt.sweep import read_about
from tests.support.events import EventScript
from tests.support.outputs.mqtt_board import DOOR, LABELS, SQUARE, UPRIGHT

AWKWARD = ["a", "A", "á", "a-b", "a--b", "a---b", "a/b", "+", "#", "../a", "{{ 1 }}", "a\nb", "🐕", "count", "status"]
AWKWARD += ["x" * 39 + "-y", "x" * 39 + "-z", slug("A")]
NAMES = st.lists(st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=6), min_size=1, max_size=3, unique=True)


def online(rules=DOOR, saved=None):
    camera = CameraTopics(rules.name, {} if saved is None else saved)
    camera.configure({"state": "online"}, rules, LABELS)
    return camera


def note(camera, *batches):
    for batch in batches:
        for event in batch:
            camera.note_event(event)


def retained(*cameras):
    return retained_states(NodeState({camera.name: camera for camera in cameras}), MqttOptions("broker", node="pi"))


def configs(*cameras):
    return {topic: json.loads(payload) for topic, payload in retained(*cameras).items() if topic.endswith("/config")}


def test_slugs_are_stable_and_distinct():
    assert (slug("back_door-2"), slug("Front door")) == ("back_door-2", "front-door--91b2dbada3")
    assert len(set(map(slug, AWKWARD))) == len(AWKWARD)
    assert not [level for level in map(slug, AWKWARD) if "---" in level or level != level.strip("-")]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(NAMES, NAMES, NAMES)
def test_any_names_give_valid_topics_and_one_entity_each(cameras, places, labels):
    zones, lines = dict.fromkeys(places, Zone(SQUARE)), dict.fromkeys(places, Line(UPRIGHT))
    topics = [online(CameraRules(name, labels=tuple(labels), zones=zones, lines=lines)) for name in cameras]
    found, states = configs(*topics), retained(*topics)
    counts = 2 * (1 + len(places)) * (1 + len(labels))
    assert len(found) == len(cameras) * (counts + 4 * len(places) + 4)
    assert len({(topic.split("/")[1], config["unique_id"]) for topic, config in found.items()}) == len(found)
    assert {config["device"]["name"] for config in found.values()} == set(cameras)
    assert all(re.fullmatch(r"[a-z0-9_-]+(/[a-z0-9_-]+)+", topic) for topic in states)
    with_state = [config for topic, config in found.items() if re.search("sensor/|switch/", topic[:30])]
    assert all(config["state_topic"] in states for config in with_state)


@pytest.mark.parametrize(
    ("host_name", "node"),
    [
        ("Garage.lan", "garage"),
        ("raspberrypi", "raspberrypi-abcdef"),
        ("rock-5b", "rock-5b-abcdef"),
        ("é", "board-abcdef"),
    ],
)
def test_a_host_name_that_many_boards_have_is_made_unique(host_name, node):
    assert default_node(host_name, "abcdef0123") == node


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 4), st.sampled_from(["person", "dog", None]), st.booleans()), max_size=20))
def test_counts_are_those_of_the_open_events(steps):
    camera, script = online(replace(DOOR, labels=("person", "dog"))), EventScript()
    for at, (number, label, is_in_zone) in enumerate(steps):
        if label:
            note(camera, script.arrive(at, number, label=label))
            for kind in ("zone", "loiter") if is_in_zone else ():
                note(camera, script.arrive(at, number, kind, "porch", label=label))
        elif number in script.live:
            note(camera, script.leave(at, number))
        states = camera.states()
        open_now = Counter((event["kind"], event["label"]) for event in script.table.still_open())
        for kind, path in (("visit", "count"), ("zone", "zone/porch/count")):
            people, dogs = open_now[kind, "person"], open_now[kind, "dog"]
            assert [int(states[path + suffix]) for suffix in ("/person", "/dog", "")] == [people, dogs, people + dogs]


def test_a_hello_replaces_what_is_open():
    camera = online()
    note(camera, EventScript().arrive(0))
    entry = {"state": "online", "detecting": False, "events": EventScript(run="two").arrive(0, label="dog")}
    camera.configure(entry, DOOR, LABELS)
    expected = {"count/person": "0", "count/dog": "1", "detection": "OFF", "available": "offline"}
    assert expected.items() <= camera.states().items()


@pytest.mark.parametrize(
    ("kind", "zone", "reason", "available"),
    [
        ("visit", None, "stopped", "offline"),
        ("zone", "porch", "stopped", "offline"),
        ("visit", None, "reloaded", "offline"),
        ("zone", "porch", "reloaded", "online"),
        ("running", None, "stopped", "online"),
    ],
)
def test_a_camera_is_unavailable_once_the_daemon_has_ended_its_visits(kind, zone, reason, available):
    camera, script = online(), EventScript()
    note(camera, script.arrive(0, kind=kind, zone=zone), script.table.end_all(reason, script.start + 1))
    assert camera.states()["available"] == available


def test_entities_come_as_labels_are_seen_up_to_a_limit():
    camera, script = online(), EventScript()
    assert len(configs(camera)) == 16
    note(camera, *(script.arrive(0, number, label=label) for number, label in enumerate(LABELS)))
    assert (len(configs(camera)), camera.states()["count"]) == (16 + 2 * MAX_SEEN_LABELS, "80")


@pytest.mark.parametrize(("stored", "total"), [(b"41", "42"), (b"-3", "1"), (b"1e9", "1"), (b"9" * 5000, "1")])
def test_a_line_carries_on_from_the_broker(stored, total):
    camera = online()
    note(camera, EventScript().cross(0, direction="in"))
    camera.restore({"door/line/gate/in": stored})
    assert camera.states()["line/gate/in"] == total


@pytest.mark.parametrize(
    ("retained", "total"),
    [
        ({}, 18),
        ({"door/line/gate/in": b"9", "status": b"offline"}, 18),
        ({"door/line/gate/in": b"10", "status": b"offline"}, 18),
        ({"door/line/gate/in": b"4", "status": b"online"}, 18),
        ({"door/line/gate/in": b"0", "status": b"offline"}, 9),
        ({"door/line/gate/in": b"100", "status": b"offline"}, 109),
    ],
    ids=["broker forgot", "as left", "unconfirmed", "broker went back", "user reset", "user set"],
)
def test_a_line_keeps_the_crossings_of_an_outage_across_a_restart(retained, total):
    camera, script = online(saved=(saved := {})), EventScript()
    note(camera, *(script.cross(at, direction="in") for at in range(9)))
    camera.confirm(camera.totals())
    note(camera, *(script.cross(at, direction="in") for at in range(9)))
    camera = online(saved=saved)
    camera.restore(retained)
    assert camera.totals()["line/gate/in"] == total


def test_home_assistant_makes_no_event_of_a_late_one():
    (event,), entities = (
        EventScript().arrive(0),
        [config for config in configs(online()).values() if "event_types" in config],
    )
    assert len(entities) == 3
    for template in (Template(config["value_template"]) for config in entities):
        fresh, late = (event_message(content)[1].decode() for content in (event, event | {"late": True}))
        assert [template.render(value=text, value_json=json.loads(text)) for text in (fresh, late)] == [fresh, ""]


def test_each_output_and_the_state_have_a_problem_entity_with_its_reason():
    problems = {"state": None, "webhook-2_output": 'it said "{{ no }}"'}
    topics = node_topics(NodeStatus(problems, armed=True), MqttOptions("broker", node="pi"), "1")
    shown = []
    for config in (json.loads(payload) for topic, payload in topics.items() if "/binary_sensor/" in topic):
        content = json.loads(topics[config["state_topic"]])
        state, attributes = (
            Template(config[f"{key}_template"]).render(value_json=content) for key in ("value", "json_attributes")
        )
        shown.append((config["name"], state, json.loads(attributes)["reason"]))
    assert shown == [("State problem", "OFF", None), ("Webhook-2 output problem", "ON", problems["webhook-2_output"])]


def test_each_event_has_an_entity_that_knows_its_type():
    camera, script = online(replace(DOOR, zones={"porch": Zone(SQUARE, loiter=0)})), EventScript()
    events = [*script.arrive(0), *script.arrive(0, 1, "zone", "porch"), *script.arrive(0, 1, "loiter", "porch")]
    events += [*script.arrive(1, label="dog"), *script.leave(2), *script.cross(3, direction="in")]
    types = {config.get("state_topic"): config.get("event_types") for config in configs(camera).values()}
    assert len(events) == 10
    for event in events:
        path, payload = event_message(event)
        assert json.loads(payload)["event_type"] in types[f"sightd/pi/{path}"]


@pytest.mark.parametrize("junk", [b"", b"\xff", b"[]", b'{"board":"b","cameras":[],"discovery_prefix":"#"}'])
def test_junk_on_the_broker_is_not_believed(junk):
    assert read_about(junk) is None
