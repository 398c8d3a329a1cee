"""Logins, certificates, rights and ports, and the advice when one is wrong."""

import gc
import os
import socket

import numpy as np
import pytest

from sightd.core.secret import Secret
from sightd.plugins.outputs.mqtt import connection, sweep
from tests.support.daemon import wait_for
from tests.support.events import EventScript
from tests.support.outputs.mosquitto import make_certificates
from tests.support.outputs.mqtt_traffic import STATUS, crossings, errors, ids_on
from tests.support.servers import http_server

pytestmark = pytest.mark.rig


def test_logins_and_certificates(broker, boards, tmp_path, caplog, monkeypatch):
    make_certificates(tmp_path)
    subscriber = broker.start(
        f"password_file {broker.password_file('cam', 'sesame')}",
        f"cafile {tmp_path}/ca.pem",
        f"certfile {tmp_path}/broker.pem",
        f"keyfile {tmp_path}/broker.key",
        "require_certificate true",
    ).subscribe()
    files = {"ca_file": tmp_path / "ca.pem", "cert_file": tmp_path / "board.pem", "key_file": tmp_path / "board.key"}
    good = {"username": "cam", "password": Secret("sesame"), **files}
    for advice, change in {
        "check username and password": {"password": Secret("barley")},
        "set username and password": {"username": None, "password": None},
        "set ca_file": {"ca_file": None},
        "for another name": {"host": "localhost"},
        "wants a cert_file": {"cert_file": None, "key_file": None},
        "set tls: true": dict.fromkeys(files),
    }.items():
        caplog.clear()
        board = boards().connect(broker.guarded_port, **good | change)
        wait_for(lambda: errors(caplog))
        board.stop()
        assert [advice in error for error in errors(caplog)] == [True], caplog.text
        assert "barley" not in caplog.text
    # OpenSSL's own way to name the system's CAs.
    monkeypatch.setenv("SSL_CERT_FILE", str(files["ca_file"]))
    for node, change in {"own": {}, "system": {"ca_file": None}}.items():
        board = boards().connect(broker.guarded_port, node=node, **good | change)
        board.show(EventScript().arrive(0), np.random.default_rng(0).integers(0, 255, (540, 960, 3), np.uint8))
        assert len(wait_for(lambda node=node: subscriber.latest.get(f"sightd/{node}/door/picture"))) > 200_000


def guard(broker, *rights):
    (broker.folder / "acl").write_text("\n".join(["user cam", *(f"topic {right}" for right in rights)]) + "\n")
    return broker.start(f"password_file {broker.password_file('cam', 'sesame')}", f"acl_file {broker.folder}/acl")


@pytest.mark.parametrize("right", ["read #", "write homeassistant/#"])
def test_a_user_without_rights_for_entities_is_told(broker, boards, right, caplog):
    guard(broker, "readwrite sightd/#", right)
    boards().connect(broker.guarded_port, username="cam", password=Secret("sesame"))
    assert "let this user read and write homeassistant/+/sightd-pi/#" in wait_for(lambda: errors(caplog))[0]


def test_a_user_who_may_only_write_entities_is_told_once_and_goes_on(broker, boards, caplog):
    subscriber = guard(broker, "readwrite sightd/#", "write homeassistant/#").subscribe()
    board = boards().connect(broker.guarded_port, username="cam", password=Secret("sesame"))
    subscriber.expect(STATUS, b"online")
    board.connect(broker.guarded_port, username="cam", password=Secret("sesame"), pictures=False)
    board.publish(crossings(EventScript(), 1))
    wait_for(lambda: ids_on(subscriber))
    assert len(errors(caplog)) == 1


def test_the_documented_rights_are_enough(broker, boards, caplog):
    subscriber = guard(
        broker, "readwrite sightd/pi/#", "readwrite homeassistant/+/sightd-pi/#", "read homeassistant/status"
    ).subscribe()
    board = boards().connect(broker.guarded_port, username="cam", password=Secret("sesame"))
    subscriber.expect(STATUS, b"online")
    assert sum(topic.endswith("/config") for topic in subscriber.latest) == 16 + 3
    board.stop()
    assert not errors(caplog)


@pytest.mark.parametrize("right", ["readwrite other/#", "write sightd/#"])
def test_a_user_without_rights_is_told_and_keeps_its_events(broker, boards, right, caplog, monkeypatch):
    monkeypatch.setattr(sweep, "ECHO_SECONDS", 0.1)
    board = boards().connect(guard(broker, right).guarded_port, username="cam", password=Secret("sesame"))
    board.publish(crossings(EventScript(), 2))
    wait_for(lambda: "let this user read and write sightd/pi/#" in (board.stats().problem or ""))
    assert "let this user read and write sightd/pi/#" in wait_for(lambda: errors(caplog))[0]
    assert (board.stats().queued, board.stats().lost) == (2, 0)


def test_a_port_that_speaks_something_else(boards, caplog, monkeypatch):
    monkeypatch.setattr(connection, "KEEPALIVE_SECONDS", 1)
    with http_server(lambda _: None) as url:
        boards().connect(int(url.rpartition(":")[2]))
        assert "no MQTT answer; check port" in wait_for(lambda: errors(caplog))[0]


@pytest.mark.parametrize("greeting", [b"HTTP/1.1 400 Bad Request\r\n" * 9, b"\x30\x01\x00"])
def test_a_server_that_answers_with_junk(boards, caplog, greeting):
    with socket.create_server(("127.0.0.1", 0)) as server:
        boards().connect(server.getsockname()[1])
        with server.accept()[0] as client:
            client.sendall(greeting)
            assert "no MQTT answer; check port" in wait_for(lambda: errors(caplog))[0]


def test_failed_attempts_are_logged_once_and_leave_no_sockets_open(broker, boards, caplog):
    broker.start("allow_anonymous false")
    gc.disable()
    try:
        before = len(os.listdir("/proc/self/fd"))
        boards().connect(broker.guarded_port)
        wait_for(lambda: (broker.folder / "mosquitto.log").read_text().count("New connection") > 30)
        assert len(os.listdir("/proc/self/fd")) < before + 20
    finally:
        gc.enable()
    assert ["set username and password" in error for error in errors(caplog)] == [True]
