"""What tests give the mqtt output of the node `pi`, and how they read what it says."""

import json

from sightd.imaging.frames import frame_from_rgb

STATUS, BASE = "sightd/pi/status", "sightd/pi/door"
CROSSINGS, TOTAL = f"{BASE}/event/line/gate", f"{BASE}/line/gate/in"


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
