"""The web output in the test's own loop, with a stand-in for the daemon, and plain HTTP clients."""

import asyncio
import contextlib
import functools
import http.client
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sightd.core.histogram import Histogram
from sightd.core.messages import message
from sightd.daemon.outputs.manager import HURRIED_CLOSE_SECONDS, OutputManager
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.context import CameraStats, Stats
from tests.support.outputs.runtime import plugin, publish_frame
from tests.support.servers import free_port
from tests.support.toy import cell_box, scene

ODD_NAME = '../<b>"a"/\\\n+#é🚪'


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


def fetch(port, target, method="GET", body=None, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, target, body, {name.replace("_", "-"): text for name, text in headers.items()})
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


async def until(condition):
    while not condition():
        await asyncio.sleep(0.002)


def camera_stats(**changes):
    well = CameraStats("online", True, None, 5.0, 0, 0, 0, {"overtaken": 0}, 0, Histogram(), Histogram())
    return replace(well, **changes)


@dataclass
class FakeDaemon:
    cameras: dict = field(default_factory=lambda: {"door": camera_stats(), ODD_NAME: camera_stats()})
    engine_problem: str | None = None
    state_problem: str | None = None
    armed: bool = True
    options: dict = field(default_factory=dict)
    output_stats: Callable = dict

    def stats(self):
        outputs = self.output_stats(), self.state_problem
        return Stats(self.engine_problem, 0, False, self.cameras, {"answered": 2}, Histogram(), *outputs)

    def set_armed(self, armed):
        self.armed = armed

    def options_of(self, output):
        return self.options.get(output)

    def marks(self):
        return []

    def hello(self):
        cameras = {name: {"state": camera.state} for name, camera in self.cameras.items()}
        return message("hello", version="1", model="toy", backend="numpy", labels=["red", "person"], cameras=cameras)


class Reader:
    """Over HTTP/1.0, so that the stream comes without chunks."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def next(self):
        while not (block := await self.reader.readuntil(b"\n\n")).startswith(b"data: "):
            pass
        content = json.loads(block[6:])
        return content | {"jpeg": await self.reader.readexactly(content["bytes"])} if "bytes" in content else content


class Site:
    def __init__(self, outputs, port):
        self.outputs, self.port, self.daemon = outputs, port, outputs.daemon
        self.writers = []

    async def get(self, target, *more, **headers):
        return await asyncio.to_thread(fetch, self.port, target, *more, **headers)

    async def listen(self, target, headers=""):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers.append(writer)
        writer.write(f"GET {target} HTTP/1.0\r\nHost: localhost\r\n{headers}\r\n".encode())
        assert b" 200 " in await reader.readuntil(b"\r\n\r\n")
        return Reader(reader, writer)

    async def metric(self, name):
        lines = (await self.get("/metrics")).body.decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))

    def show(self, camera="door", column=1, frame=1, picture=None, events=(), box=None):
        """Publishes one analysed frame, and returns how many pictures of it the camera had to encode."""
        picture = scene(column=column) if picture is None else picture
        found = {"label": "red", "score": 0.9, "box": box or cell_box(column), "track": 1}
        size = {"width": picture.shape[1], "height": picture.shape[0]}
        content = message("detections", camera=camera, frame=frame, time=1.0, age_ms=9, detections=[found], **size)
        return publish_frame(self.outputs, frame_from_rgb(picture), content, events)


@contextlib.asynccontextmanager
async def serving(*, is_loaded=True, **options):
    daemon = FakeDaemon()
    outputs = OutputManager(daemon.hello)
    outputs.daemon, daemon.output_stats = daemon, outputs.stats
    site = Site(outputs, free_port())
    try:
        outputs.open([plugin("web", port=site.port, **options)])
        if is_loaded:
            await outputs.start()
        async with asyncio.timeout(60):
            yield site
    finally:
        for writer in site.writers:
            writer.close()
        await outputs.close(HURRIED_CLOSE_SECONDS)


def in_loop(test):
    """Makes a plain test of a coroutine."""

    @functools.wraps(test)
    def run(*arguments, **named):
        asyncio.run(test(*arguments, **named))

    return run
