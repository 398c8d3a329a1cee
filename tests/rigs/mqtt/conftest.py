"""A real mosquitto, and boards whose mqtt outputs do not wait long."""

from dataclasses import replace

import pytest

from sightd.plugins import delivery
from sightd.plugins.outputs.mqtt import output, session
from tests.support.outputs.mosquitto import Mosquitto
from tests.support.outputs.mqtt_board import Board


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(output, "POLICY", replace(output.POLICY, max_pause=0.05))
    monkeypatch.setattr(session, "HOLD_SECONDS", 0)
    monkeypatch.setattr(session, "PICTURE_PAUSE_SECONDS", 0)


@pytest.fixture
def broker(tmp_path):
    yield (mosquitto := Mosquitto(tmp_path))
    mosquitto.stop()


@pytest.fixture
def boards(broker):
    """Makes a board with the given cameras."""
    made = []
    yield lambda *cameras: made.append(Board(*cameras)) or made[-1]
    for board in made:
        board.stop(0.1)
