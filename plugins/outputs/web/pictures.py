"""The cameras' live pictures. Each is encoded once for everybody, and only if somebody waits for it."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from sightd.core.messages import Message
from sightd.imaging.jpeg import Picture
from sightd.plugins.outputs.web.options import WebOptions
from sightd.plugins.outputs.web.streams import Viewer, as_event
from sightd.plugins.outputs.web.worker import Worker

log = logging.getLogger(__name__)

CPU_SHARE = 0.04
"""Of all the cores that the daemon may use."""
_FRESH_SECONDS = 1.0


@dataclass(frozen=True)
class _Picture:
    jpeg: bytes
    taken_at: float


@dataclass
class _Camera:
    age_ms: int | None = None
    picture: _Picture | None = None
    is_encoding: bool = False
    due: float = 0.0
    cost: float = 0.0
    requests: set[asyncio.Future[bytes]] = field(default_factory=set)


class Pictures:
    def __init__(self, options: WebOptions, worker: Worker, viewers: Callable[[], list[Viewer]]) -> None:
        self.encoded = 0
        self._options, self._worker, self._viewers = options, worker, viewers
        self._cameras: dict[str, _Camera] = {}
        self._cores = CPU_SHARE * len(os.sched_getaffinity(0))
        self._failures = 0

    def frame_side(self, message: Message) -> int | None:
        name = message["camera"]
        camera = self._cameras.setdefault(name, _Camera())
        camera.age_ms = message["age_ms"]
        is_wanted = camera.requests or any(name not in viewer.pictures for viewer in self._viewers())
        return self._options.longest_side if is_wanted and time.monotonic() >= camera.due else None

    def interrupt(self, name: str) -> None:
        """It leaves its share of the time to the others."""
        if camera := self._cameras.get(name):
            camera.picture, camera.age_ms, camera.cost = None, None, 0.0

    def keep_only(self, names: Collection[str]) -> None:
        self._cameras = {name: it for name, it in self._cameras.items() if name in names}

    def latency_ms(self, name: str) -> int | None:
        return self._cameras[name].age_ms if name in self._cameras else None

    async def latest(self, name: str) -> bytes:
        """Waits for the camera's next frame, unless its last picture is still fresh."""
        camera = self._cameras.setdefault(name, _Camera())
        if camera.picture and time.monotonic() - camera.picture.taken_at < _FRESH_SECONDS:
            return camera.picture.jpeg
        request: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        camera.requests.add(request)
        try:
            return await request
        finally:
            camera.requests.discard(request)

    def see(self, message: Message, picture: Picture) -> None:
        camera, taken_at = self._cameras.setdefault(message["camera"], _Camera()), time.monotonic()
        jpeg, camera.cost = picture.jpeg, picture.cpu_seconds
        self.encoded += 1
        round_cost = sum(it.cost for it in self._cameras.values())
        interval = max(1 / self._options.fps, round_cost / self._cores)
        # A frame comes a little after its turn. Counting from the turn keeps the rate.
        camera.due = max(camera.due, taken_at - interval / 2) + interval
        record = as_event(message | {"type": "picture", "bytes": len(jpeg)}) + jpeg
        camera.picture = _Picture(jpeg, taken_at)
        for viewer in self._viewers():
            viewer.show(message["camera"], record)
        for request in camera.requests:
            if not request.done():
                request.set_result(jpeg)
