"""A real mosquitto, and boards whose mqtt outputs do not wait long."""

import pytest

from sightd.plugins.outputs.mqtt import output, pictures, session
from tests.support.mosquitto import Mosquitto
from tests.support.mqtt_board import Board


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setattr(output, "FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(output, "MAX_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(session, "HOLD_SECONDS", 0)
    monkeypatch.setattr(pictures, "REST_SECONDS", 0)


@pytest.fixture
def broker(tmp_path):
    yield (mosquitto := Mosquitto(tmp_path))
    mosquitto.stop()


@pytest.fixture
def boards(broker, monkeypatch):
    """Makes them. A close has time enough on a loaded machine."""
    monkeypatch.setattr(output, "CLOSE_SECONDS", 20)
    made = []
    yield lambda *cameras: made.append(Board(*cameras)) or made[-1]
    monkeypatch.setattr(output, "CLOSE_SECONDS", 0)
    for board in made:
        board.stop()
