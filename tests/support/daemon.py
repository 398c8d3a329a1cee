"""The real daemon in its own process, and a plain client on its socket."""

import contextlib
import json
import socket
import subprocess
import sys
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

    def expect(self, kind, **fields):
        for message in self.messages():
            if message["type"] == kind and fields.items() <= message.items():
                return message
        raise AssertionError(f"the daemon stopped:\n{self.log}")

    def workers(self, kind=""):
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        return [int(pid) for pid in children if kind in Path(f"/proc/{pid}/cmdline").read_text()]

    def close(self):
        self._connection.close()
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def running_daemon(folder, model, cameras, **settings):
    config = {
        **({"model": model} if model else {}),
        "cameras": cameras,
        "outputs": {"socket": {"path": "s.sock"}},
        **settings,
    }
    (folder / "sightd.yaml").write_text(json.dumps(config, default=str))
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([*SIGHTD, "run", folder / "sightd.yaml"], stderr=log)
    with contextlib.closing(Daemon(process, folder)) as daemon:
        yield daemon
