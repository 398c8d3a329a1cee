"""A real broker on the loopback address, a subscriber to all its topics, and a proxy that can go silent."""

import contextlib
import getpass
import os
import select
import shutil
import socket
import subprocess
import threading
import uuid

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.daemon import wait_for
from tests.support.needs import program
from tests.support.servers import free_port


class Mosquitto:
    """Anyone may use `port`. The `settings` of `start` are those of a second listener, on `guarded_port`."""

    def __init__(self, folder):
        self.folder, self.port, self.guarded_port = folder, free_port(), free_port()
        self._program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        self._process, self._subscribers = None, []
        if not self._program:
            pytest.skip("needs the program mosquitto")

    def start(self, *settings, persistence=False, general=()):
        lines = [f"user {getpass.getuser()}", "per_listener_settings true", "set_tcp_nodelay true", *general]
        lines += ["max_queued_messages 0", f"persistence {str(persistence).lower()}"]
        lines += [f"persistence_location {self.folder}/", f"listener {self.guarded_port} 127.0.0.1", *settings]
        lines += [f"listener {self.port} 127.0.0.1", "allow_anonymous true"]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        with (self.folder / "mosquitto.log").open("a") as log:
            self._process = subprocess.Popen([self._program, "-c", self.folder / "mosquitto.conf"], stderr=log)
        wait_for(self._listens)
        return self

    def stop(self):
        while self._subscribers:
            self._subscribers.pop().close()
        if self._process:
            self._process.terminate()
            self._process.wait()

    def subscribe(self):
        self._subscribers.append(Subscriber(self.port))
        return self._subscribers[-1]

    def retained(self):
        with contextlib.closing(Subscriber(self.port)) as subscriber:
            return {topic: payload for topic, payload, is_retained in subscriber.received if is_retained}

    def password_file(self, user, password):
        path = self.folder / "passwords"
        subprocess.run([program("mosquitto_passwd"), "-c", "-b", path, user, password], check=True)
        return path

    def _listens(self):
        assert self._process.poll() is None, (self.folder / "mosquitto.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Subscriber:
    """Receives every topic. `latest` has the last payload of each, without those that were cleared."""

    def __init__(self, port):
        self.received, self.latest, self._marks = [], {}, set()
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.on_message = self._receive
        self._client.connect("127.0.0.1", port)
        self._client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client.subscribe("#")
        self._client.loop_start()
        self.catch_up()

    def catch_up(self):
        self._client.publish(mark := f"mark/{uuid.uuid4()}")
        wait_for(lambda: mark in self._marks)

    def publish(self, topic, payload, retain=False):
        self._client.publish(topic, payload, retain=retain)
        self.catch_up()

    def expect(self, topic, payload):
        wait_for(lambda: self.latest.get(topic) == payload)

    def on(self, topic):
        return [payload for name, payload, _ in list(self.received) if name == topic]

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()

    def _receive(self, _client, _data, message):
        if message.topic.startswith("mark/"):
            self._marks.add(message.topic)
            return
        self.received.append((message.topic, bytes(message.payload), message.retain))
        latest = self.latest | {message.topic: bytes(message.payload)}
        self.latest = {topic: payload for topic, payload in latest.items() if payload}


class Proxy:
    """Passes TCP on to a port. After `cut`, the open connections swallow everything and neither end is told."""

    def __init__(self, to_port):
        self._to_port, self._server = to_port, socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        self._peers, self._dead, self._is_open = {}, [], True
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._forward, daemon=True)
        self._thread.start()

    def cut(self):
        with self._lock:
            self._dead += self._peers
            self._peers = {}

    def close(self):
        self._is_open = False
        self._thread.join()
        for end in (self._server, *self._peers, *self._dead):
            end.close()

    def _forward(self):
        while self._is_open:
            ready = select.select([self._server, *self._peers], [], [], 0.02)[0]
            with self._lock:
                for end in ready:
                    if end is self._server:
                        near, far = end.accept()[0], socket.create_connection(("127.0.0.1", self._to_port))
                        self._peers |= {near: far, far: near}
                    elif end in self._peers:
                        self._pass_on(end)

    def _pass_on(self, end):
        with contextlib.suppress(OSError):
            if data := end.recv(65536):
                self._peers[end].sendall(data)
                return
        other = self._peers.pop(end)
        del self._peers[other]
        end.close()
        other.close()


def make_certificates(folder):
    """`ca.pem`, and signed by it `broker.pem` for 127.0.0.1 and `board.pem`, each with its `.key`."""
    for name, extra in (("ca", ()), ("broker", ("-addext", "subjectAltName=IP:127.0.0.1")), ("board", ())):
        signer = () if name == "ca" else ("-CA", "ca.pem", "-CAkey", "ca.key")
        key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"
        command = program("openssl"), "req", "-x509", *key, "-out", f"{name}.pem", "-subj", f"/CN={name}"
        subprocess.run([*command, *signer, *extra], cwd=folder, check=True, capture_output=True)
