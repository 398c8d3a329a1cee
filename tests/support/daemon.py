"""The real daemon in its own process, and a plain client on its socket."""

import contextlib
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

DEADLINE = 60
SIGHTD = (sys.executable, "-P", "-m", "sightd")


def wait_for(condition):
    deadline = time.monotonic() + DEADLINE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def _command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""


def children(parent, module):
    """Those of its main thread that run a module whose name starts so. Other threads may end while they are read."""
    pids = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    return [int(pid) for pid in pids if f"\0{module}" in _command_line(pid)]


class Daemon:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder
        self.path = folder / "s.sock"
        self._connection = socket.socket(socket.AF_UNIX)
        self._lines = None

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def messages(self):
        """Connects at the first call; later calls go on where the last one stopped."""
        if self._lines is None:
            wait_for(lambda: self._connection.connect_ex(str(self.path)) == 0 or self.process.poll() is not None)
            self._connection.settimeout(DEADLINE)
            self._lines = self._connection.makefile("rb")
        deadline = time.monotonic() + DEADLINE
        while line := self._lines.readline():
            assert time.monotonic() < deadline, self.log
            yield json.loads(line)

    def expect(self, kind, /, **fields):
        for message in self.messages():
            if message["type"] == kind and fields.items() <= message.items():
                return message
        raise AssertionError(f"the daemon stopped:\n{self.log}")

    def hello(self):
        """As a new subscriber gets it."""
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(DEADLINE)
            client.connect(str(self.path))
            with client.makefile() as lines:
                return json.loads(lines.readline())

    def reload(self):
        """Returns what it logs until it has done so, or has refused."""
        before = len(self.log)
        self.process.send_signal(signal.SIGHUP)
        wait_for(
            lambda: re.search("reloaded: |the reload failed", self.log[before:]) or self.process.poll() is not None
        )
        return self.log[before:]

    def workers(self, kind=""):
        return children(self.process.pid, f"sightd.daemon.{kind}")

    def close(self):
        self._connection.close()
        self.process.kill()
        self.process.wait()


def write_config(folder, model, cameras, **settings):
    config = {
        **({"model": model} if model else {}),
        "cameras": cameras,
        "outputs": {"socket": {"path": "s.sock"}},
        **settings,
    }
    (folder / "sightd.yaml").write_text(json.dumps(config, default=str))


@contextlib.contextmanager
def running_daemon(folder, model, cameras, **settings):
    write_config(folder, model, cameras, **settings)
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([*SIGHTD, "run", folder / "sightd.yaml"], stderr=log)
    with contextlib.closing(Daemon(process, folder)) as daemon:
        yield daemon


class Notifications:
    """Each line that a daemon has sent to systemd."""

    def __init__(self):
        self.lines = []
        self._looked_at = 0

    def count(self, line):
        return self.lines.count(line)

    def expect(self, pattern):
        """The next line that starts with it."""

        def look():
            for number in range(self._looked_at, len(self.lines)):
                if re.match(pattern, self.lines[number]):
                    self._looked_at = number + 1
                    return self.lines[number]
            return None

        return wait_for(look)


@contextlib.contextmanager
def hearing_systemd(folder, monkeypatch):
    """Reads all the time, since a daemon drops the notifications that do not fit."""
    heard, address = Notifications(), str(folder / "notify")
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    monkeypatch.setenv("WATCHDOG_USEC", "400000")

    def listen():
        while datagram := listener.recv(4096):
            heard.lines += datagram.decode().split("\n")

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(address)
        thread = threading.Thread(target=listen, daemon=True)
        thread.start()
        try:
            yield heard
        finally:
            listener.sendto(b"", address)
            thread.join()
