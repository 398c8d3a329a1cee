"""Names, counts and discovery messages, with no broker."""

import json
import re
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightd.core.rules import CameraRules, Line, Zone
from sightd.plugins.outputs.mqtt import state as journal_module
from sightd.plugins.outputs.mqtt.entities import MAX_SEEN_LABELS
from sightd.plugins.outputs.mqtt.names import default_node, slug
from sightd.plugins.outputs.mqtt.options import MqttOptions
from sightd.plugins.outputs.mqtt.retained import RetainedTopics, read_about
from sightd.plugins.outputs.mqtt.state import Backlog, MqttState
from tests.support.events import EventScript
from tests.support.mqtt_board import DOOR, LABELS, SQUARE, UPRIGHT, Cameras

AWKWARD = ["a", "A", "á", "a-b", "a--b", "a---b", "a/b", "+", "#", "../a", "{{ 1 }}", "a\nb", "🐕", "count", "status"]
AWKWARD += ["x" * 39 + "-y", "x" * 39 + "-z", slug("A")]
NAMES = st.lists(st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=6), min_size=1, max_size=3, unique=True)


def started(*cameras):
    journal = MqttState(host := Cameras(*cameras))
    journal.note(host.hello())
    return journal


def tell(journal, *batches):
    for batch in batches:
        for message in batch:
            journal.note(message)


def retained(journal):
    return RetainedTopics(journal, MqttOptions("broker"), "pi", "board").states()


def configs(journal):
    return {topic: json.loads(payload) for topic, payload in retained(journal).items() if topic.endswith("/config")}


def test_slugs_are_stable_and_distinct():
    assert (slug("back_door-2"), slug("Front door")) == ("back_door-2", "front-door--91b2dbada3")
    assert len(set(map(slug, AWKWARD))) == len(AWKWARD)
    assert not [it for it in map(slug, AWKWARD) if "---" in it or it != it.strip("-")]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(NAMES, NAMES, NAMES)
def test_any_names_give_valid_topics_and_one_entity_each(cameras, places, labels):
    zones, lines = dict.fromkeys(places, Zone(SQUARE)), dict.fromkeys(places, Line(UPRIGHT))
    journal = started(*(CameraRules(name, labels=tuple(labels), zones=zones, lines=lines) for name in cameras))
    found, states = configs(journal), retained(journal)
    counts = 2 * (1 + len(places)) * (1 + len(labels))
    assert len(found) == len(cameras) * (counts + 4 * len(places) + 4)
    assert len({(topic.split("/")[1], it["unique_id"]) for topic, it in found.items()}) == len(found)
    assert {it["device"]["name"] for it in found.values()} == set(cameras)
    assert all(re.fullmatch(r"[a-z0-9_-]+(/[a-z0-9_-]+)+", topic) for topic in states)
    assert all(it["state_topic"] in states for topic, it in found.items() if re.search("sensor/|switch/", topic[:30]))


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
    journal, story = started(replace(DOOR, labels=("person", "dog"))), EventScript()
    for at, (number, label, is_in_zone) in enumerate(steps):
        if label:
            tell(journal, story.arrive(at, number, label=label))
            for kind in ("zone", "loiter") if is_in_zone else ():
                tell(journal, story.arrive(at, number, kind, "porch", label=label))
        elif number in story.live:
            tell(journal, story.leave(at, number))
        states, open_now = (
            journal.views["door"].states(),
            Counter((it["kind"], it["label"]) for it in story.book.still_open()),
        )
        for kind, path in (("visit", "count"), ("zone", "zone/porch/count")):
            people, dogs = open_now[kind, "person"], open_now[kind, "dog"]
            assert [int(states[path + it]) for it in ("/person", "/dog", "")] == [people, dogs, people + dogs]


def test_a_hello_replaces_what_is_open():
    journal, story = started(), EventScript()
    tell(journal, story.arrive(0))
    hello = journal.host.hello()
    hello["cameras"]["door"] |= {"detecting": False, "events": EventScript(run="two").arrive(0, label="dog")}
    journal.note(hello)
    states = journal.views["door"].states()
    assert [states[it] for it in ("count/person", "count/dog", "detection", "available")] == [
        "0",
        "1",
        "OFF",
        "offline",
    ]


@pytest.mark.parametrize(("kind", "available"), [("visit", "offline"), ("running", "online")])
def test_only_the_daemons_own_stop_makes_a_camera_unavailable(kind, available):
    journal, story = started(), EventScript()
    tell(journal, story.arrive(0, kind=kind), story.tell(1, lambda: story.book.end(kind, story.live[1], "stopped")))
    assert journal.views["door"].states()["available"] == available


def test_entities_come_as_labels_are_seen_up_to_a_limit():
    journal, story = started(), EventScript()
    notices = RetainedTopics(journal, MqttOptions("broker"), "pi", "board")
    before = sum(it.endswith("/config") for it in notices.states())
    tell(journal, *(story.arrive(0, number, label=label) for number, label in enumerate(LABELS)))
    after = notices.states()
    assert (before, sum(it.endswith("/config") for it in after)) == (16, 16 + 2 * MAX_SEEN_LABELS)
    assert after["sightd/pi/door/count"] == b"80"


@pytest.mark.parametrize(("stored", "total"), [(b"41", "42"), (b"-3", "1"), (b"1e9", "1"), (b"9" * 5000, "1")])
def test_a_line_carries_on_from_the_broker_once(stored, total):
    journal = started()
    tell(journal, EventScript().cross(0, direction="in"))
    for _ in range(2):
        journal.recall({"door/line/gate/in": stored})
    assert journal.views["door"].states()["line/gate/in"] == total


def test_each_event_has_an_entity_that_knows_its_type():
    journal, story = started(replace(DOOR, zones={"porch": Zone(SQUARE, loiter=0)})), EventScript()
    tell(journal, story.arrive(0), story.arrive(0, 1, "zone", "porch"), story.arrive(0, 1, "loiter", "porch"))
    tell(journal, story.arrive(1, label="dog"), story.leave(2), story.cross(3, direction="in"))
    types = {it["state_topic"]: it["event_types"] for it in configs(journal).values() if "event_types" in it}
    batch = journal.backlog.next_batch()
    assert len(batch) == 10
    assert all(json.loads(payload)["event_type"] in types[f"sightd/pi/{path}"] for path, payload in batch)


def test_a_full_backlog_drops_the_oldest_but_not_those_on_their_way(monkeypatch):
    monkeypatch.setattr(journal_module, "MAX_EVENTS", 4)
    backlog, story = Backlog(), EventScript()
    for at in range(7):
        backlog.add(story.cross(at)[0])
        assert [json.loads(payload)["count"] for _, payload in backlog.next_batch()] == [1]
    backlog.confirm()
    assert ([json.loads(payload)["count"] for _, payload in backlog.next_batch()], backlog.lost) == ([5, 6, 7], 3)


@pytest.mark.parametrize("junk", [b"", b"\xff", b"[]", b'{"board":"b","cameras":[],"discovery_prefix":"#"}'])
def test_junk_on_the_broker_is_not_believed(junk):
    assert read_about(junk) is None
