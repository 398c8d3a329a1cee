"""Options that cannot work, and a broker that cannot be found."""

import re
import socket
import threading
from pathlib import Path

import pytest

from sightd.core.errors import SightdError
from sightd.core.secret import Secret
from sightd.plugins import delivery
from sightd.plugins.outputs.mqtt.options import MqttOptions
from sightd.plugins.outputs.mqtt.output import MqttOutput
from tests.support.daemon import wait_for
from tests.support.outputs.mqtt_board import Board
from tests.support.outputs.mqtt_traffic import errors


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("host", {"host": "mqtt://cam:sesame@broker"}),
        ("host", {"host": "broker:1883"}),
        ("host", {"host": ""}),
        ("password", {"password": Secret("sesame")}),
        ("key_file", {"key_file": Path("k")}),
        ("ca_file", {"ca_file": Path("c"), "tls": False}),
        ("node", {"node": "a/#"}),
        ("discovery_prefix", {"discovery_prefix": "ha/+"}),
        ("discovery_prefix", {"discovery_prefix": "sightd/pi"}),
    ],
)
def test_bad_options_name_their_key(key, options):
    with pytest.raises(ValueError, match=f"^{key}: ") as caught:
        MqttOptions(**{"host": "broker", **options})
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "place"),
    [
        ({"username": "cam", "password": Secret("sesame")}, "mqtt://broker:1883"),
        ({"host": "::1"}, "mqtt://[::1]:1883"),
        ({"tls": True}, "mqtts://broker:8883"),
        ({"port": 8883}, "mqtts://broker:8883"),
        ({"ca_file": Path("c"), "port": 1884}, "mqtts://broker:1884"),
    ],
)
def test_the_port_and_tls_follow_each_other(options, place):
    assert str(MqttOutput(MqttOptions(**{"host": "broker", "node": "pi", **options}))) == f"{place}/sightd/pi"


@pytest.mark.parametrize("key", ["ca_file", "cert_file"])
@pytest.mark.parametrize(("name", "why"), [("gone", "No such file"), (".", "not a file"), ("junk", "PEM")])
def test_a_bad_certificate_file_stops_the_start(tmp_path, key, name, why):
    (tmp_path / "junk").write_text("junk")
    with pytest.raises(SightdError, match=f"{key}: .*{re.escape(str(tmp_path))}.*{why}"):
        MqttOutput(MqttOptions("broker", **{key: tmp_path / name})).open()


def test_an_unknown_host_is_logged_once_and_a_hanging_lookup_holds_nothing_up(monkeypatch, caplog):
    lookups, released = [], threading.Event()

    def look_up(*_, **__):
        lookups.append(threading.current_thread())
        if len(lookups) > 3:
            released.wait()
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0.001)
    board = Board().connect(1883, host="broker.invalid")
    wait_for(lambda: len(lookups) > 3)
    board.stop(0.1)
    assert lookups[-1].daemon
    released.set()
    assert [error.rpartition(": ")[2] for error in errors(caplog)] == [
        "its name cannot be found; check host, or give its address"
    ]
