"""Home Assistant's own core and MQTT integration, in an environment and a process of their own."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from tests.rigs.support.cache import RIGS, made_once
from tests.support.needs import program

VERSION = "2026.12.4"
_AGENT = Path(__file__).with_name("home_assistant_agent.py")


def environment():
    """Of the integrations' libraries it has only those that MQTT's imports."""

    def install(folder):
        python = program("python3.14")
        uv = sys.executable, "-m", "uv", "--quiet", "--system-certs"
        subprocess.run([*uv, "venv", "--python", python, folder], check=True)
        packages = f"homeassistant=={VERSION}", "paho-mqtt==2.1.0", "aiohasupervisor==0.11.0"
        subprocess.run([*uv, "pip", "install", "--python", folder / "bin/python", *packages], check=True)

    return made_once(RIGS / f"home-assistant-{VERSION}", install)


class HomeAssistant:
    def __init__(self, process):
        self._process = process

    def states(self):
        """Each entity's state and attributes, by its id."""
        return self._ask("states")

    def move_devices_to(self, area):
        self._ask("move_devices_to", area)

    def call(self, service, entity_id):
        self._ask("call", service, entity_id)

    def automate(self, blueprint, **inputs):
        """Makes an automation of a blueprint's file. `notify.phone` then notes its calls."""
        self._ask("automate", str(blueprint), inputs)

    def notifications(self):
        return self._ask("notifications")

    def _ask(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, "Home Assistant has stopped"
        return json.loads(answer)


@contextlib.contextmanager
def home_assistant(folder, broker_port):
    (folder / "configuration.yaml").touch()
    command = environment() / "bin/python", "-I", _AGENT, folder, str(broker_port)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield HomeAssistant(process)
        finally:
            process.kill()
