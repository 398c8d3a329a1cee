"""The supervisor in the test's own process, with real workers, and a source and a stage that the test writes."""

import asyncio
import json
import textwrap
import time

from sightd.daemon.configuration import resolve_config
from sightd.daemon.supervisor import Supervisor
from tests.support.daemon import DEADLINE

_PLUGINS = """
import dataclasses, itertools, os, pathlib, sys, time
import numpy as np
from sightd import SightdError
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.protocols import Offer

FOLDER = pathlib.Path(__file__).parent

def noise(seed, width=32):
    return frame_from_rgb(np.random.default_rng(seed).integers(0, 256, (24, width, 3), np.uint8))

def square(width=256):
    rgb = np.zeros((128, width, 3), np.uint8)
    rgb[64:96, width // 4 : width // 2, 0] = 255
    return frame_from_rgb(rgb)

def ticks(seconds=0.01):
    for tick in itertools.count():
        time.sleep(seconds)
        yield tick

class Source:
    pace, Options = {pace!r}, dataclasses.make_dataclass("Options", [])

    def __init__(self, address, options):
        pass

    def frames(self):
        with (FOLDER / "pids").open("a") as file:
            print(os.getpid(), file=file)
        attempt = len((FOLDER / "pids").read_text().split())
{source}

Options = Source.Options
Options.__module__ = __name__

class Stage:
    Options = Options

    def __init__(self, options, camera):
        self.camera = camera.name

    def process(self, scene):
{stage}
"""
SOURCE = {"source": "scripted:"}


def write_plugins(folder, source, stage="pass", pace="camera"):
    """`source` is the body of a generator of frames, and `stage` that of `process`."""
    source, stage = (textwrap.indent(textwrap.dedent(body), " " * 8) for body in (source, stage))
    (folder / "scripted.py").write_text(_PLUGINS.format(pace=pace, source=source, stage=stage))
    (info := folder / "scripted-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: scripted\nVersion: 1\n")
    entries = "[sightd.sources]\nscripted = scripted:Source\n[sightd.stages]\nscripted = scripted:Stage\n"
    (info / "entry_points.txt").write_text(entries)
    (folder / "pids").touch()


class LocalDaemon:
    """It is also the daemon's only output, which keeps every message."""

    wants_context = True

    def __init__(self, folder, model, cameras, **settings):
        self.folder, self.messages = folder, []
        self._config = folder / "sightd.yaml"
        self._config.write_text(json.dumps({"model": str(model), "cameras": cameras, **settings}))

    def open(self):
        pass

    async def start(self, hello):
        self.hello = hello

    def publish(self, message):
        self.messages.append(message)

    async def close(self):
        pass

    def of(self, kind, **fields):
        return [message for message in self.messages if ({"type": kind} | fields).items() <= message.items()]

    @property
    def states(self):
        return [message.get("reason", message["state"]) for message in self.of("camera")]

    @property
    def frames(self):
        return [message["frame"] for message in self.of("detections")]

    @property
    def pids(self):
        """For each time that the source was opened, the process that did it."""
        return [int(pid) for pid in (self.folder / "pids").read_text().split()]

    def stats(self, camera="door"):
        return self.context.daemon.stats().cameras[camera]

    def run(self, *steps):
        """Waits for each step in turn to give something true, and then stops the daemon."""

        async def follow(serving):
            deadline = time.monotonic() + DEADLINE
            for step in steps:
                while not step():
                    assert not serving.done() or step(), self.states
                    assert time.monotonic() < deadline, self.states
                    await asyncio.sleep(0.01)

        async def run():
            async with Supervisor(resolve_config(self._config), lambda _: self) as supervisor:
                serving = asyncio.create_task(supervisor.serve())
                try:
                    await follow(serving)
                finally:
                    supervisor.stop()
                    (self.failure,) = await asyncio.gather(serving, return_exceptions=True)

        asyncio.run(run())
        return self
