"""What tests give the mqtt output of the node `pi`, and how they read what it publishes."""

import itertools
import json

STATUS, BASE = "sightd/pi/status", "sightd/pi/door"
CROSSINGS, TOTAL = f"{BASE}/event/line/gate", f"{BASE}/line/gate/in"


def crossings(script, count):
    return [script.cross(at, direction="in")[0] for at in range(count)]


def ids_of(events):
    return [event["id"] for event in events]


def ids_on(subscriber, topic=CROSSINGS):
    """A message may come twice."""
    return list(dict.fromkeys(ids_of(map(json.loads, subscriber.on(topic)))))


def occupancy_shown(subscriber, path="count"):
    """Each state that Home Assistant would go through, with None for unavailable."""
    latest, shown = {}, []
    for topic, payload, _ in list(subscriber.received):
        latest[topic] = payload
        is_available = latest.get(STATUS) == latest.get(f"{BASE}/available") == b"online"
        shown.append(latest[f"{BASE}/{path}"] != b"0" if is_available else None)
    return [state for state, _ in itertools.groupby(shown)]


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
