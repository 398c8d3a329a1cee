"""A real daemon's messages have the fields of the released socket.md, with values of the same types."""

import json
import socket
from pathlib import Path

import pytest

import sightd
from tests.compatibility.release import daemon_running, examples_in, json_lines
from tests.support.daemon import DEADLINE

MESSAGES = {
    message["type"]: message
    for message in (json.loads(text) for place, text in examples_in("json").items() if place.startswith("socket.md"))
}
CONFIG = """
model: model/squares.yaml
cameras:
  door: {source: standing.png, loop: true, fps: 20, zones: {porch: [[0, 0], [1, 0], [1, 1], [0, 1]]}}
  unplugged: {source: /dev/v4l/by-id/no-such-camera}
outputs:
  socket: {path: s.sock}
  jsonl: {path: log.jsonl, types: [camera, event]}
"""


def assert_same_form(example, found, path):
    if isinstance(example, dict):
        assert example.keys() <= found.keys(), path
        for key, value in example.items():
            assert_same_form(value, found[key], f"{path}.{key}")
    elif isinstance(example, list):
        assert isinstance(found, list), path
        assert_same_form(example[0], found[0], f"{path}[0]")
    else:
        assert type(found) in ((float, int) if isinstance(example, float) else (type(example),)), path


def read_until(kind, request=b"", before_reading=lambda: None):
    """The first message of a type that a plain client gets."""
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(DEADLINE)
        client.connect("s.sock")
        client.sendall(request)
        before_reading()
        with client.makefile() as lines:
            return next(message for message in map(json.loads, lines) if message["type"] == kind)


def wait_for_status(is_reached):
    statuses = (
        message for message in sightd.subscribe("s.sock", wait=DEADLINE, types="status") if "cameras" in message
    )
    return next(message for message in statuses if message["type"] == "status" and is_reached(message["cameras"]))


def test_each_message_has_the_released_fields():
    Path("sightd.yaml").write_text(CONFIG)
    with daemon_running():
        status = wait_for_status(lambda cameras: cameras["door"]["analysed"] > 40 and "reason" in cameras["unplugged"])
        found = [status, read_until("hello"), read_until("detections"), read_until("error", b'{"cameras": ["dor"]}\n')]
    logged = json_lines(Path("log.jsonl").read_text())
    found.append(next(message for message in logged if message.get("state") == "offline"))
    start, end = (message for message in logged if message.get("kind") == "zone")

    assert {message["type"] for message in (*found, start)} == MESSAGES.keys() - {"gap"}
    for message in (*found, start):
        assert message["v"] == 1
        assert_same_form(MESSAGES[message["type"]], message, message["type"])
    assert (start["phase"], start["zone"], start["label"], start["count"]) == ("start", "porch", "blue", 1)
    assert (end["phase"], end["id"], end["reason"], end["count"]) == ("end", start["id"], "stopped", 0)
    assert end["duration"] > 0


@pytest.mark.rig
def test_a_slow_reader_gets_the_released_gap():
    def fall_behind():
        start = wait_for_status(bool)["cameras"]["door"]["analysed"]
        wait_for_status(lambda cameras: cameras["door"]["analysed"] > start + 2500)

    Path("sightd.yaml").write_text(CONFIG.replace("fps: 20,", ""))
    with daemon_running():
        wait_for_status(bool)
        assert_same_form(MESSAGES["gap"], read_until("gap", before_reading=fall_behind), "gap")
