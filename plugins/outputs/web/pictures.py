"""The cameras' live pictures. Each is encoded once for everybody, and only if somebody waits for it."""

import asyncio
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from sightd.core.messages import Message
from sightd.imaging.jpeg import Picture
from sightd.plugins.outputs.web.streams import Viewer, as_event

CPU_SHARE = 0.04
"""Of all the cores that the daemon may use."""
_FRESH_SECONDS = 1.0


@dataclass
class _Camera:
    latency_ms: int | None = None
    jpeg: bytes = b""
    taken_at: float = -math.inf
    due_at: float = 0.0
    cpu_seconds: float = 0.0
    requests: set[asyncio.Event] = field(default_factory=set)


class LivePictures:
    def __init__(self, fps: float, viewers: Callable[[], list[Viewer]]) -> None:
        self.encoded = 0
        self.cameras = defaultdict[str, _Camera](_Camera)
        self._fps, self._viewers = fps, viewers
        self._cores = CPU_SHARE * len(os.sched_getaffinity(0))

    def is_wanted(self, name: str) -> bool:
        camera = self.cameras[name]
        is_awaited = bool(camera.requests) or any(viewer.awaits(name) for viewer in self._viewers())
        return is_awaited and time.monotonic() >= camera.due_at

    def reset(self, name: str) -> None:
        """Forgets the picture of a camera that has stopped, which leaves its share of the CPU to the others."""
        self.cameras[name] = _Camera(requests=self.cameras[name].requests)

    async def latest(self, name: str) -> bytes:
        """Waits for the camera's next frame, unless its last picture is still fresh."""
        while time.monotonic() - self.cameras[name].taken_at >= _FRESH_SECONDS:
            requests, arrived = self.cameras[name].requests, asyncio.Event()
            requests.add(arrived)
            try:
                await arrived.wait()
            finally:
                requests.discard(arrived)
        return self.cameras[name].jpeg

    def add(self, detections: Message, picture: Picture) -> None:
        camera = self.cameras[detections["camera"]]
        camera.jpeg, camera.taken_at, camera.cpu_seconds = picture.jpeg, time.monotonic(), picture.cpu_seconds
        self.encoded += 1
        interval = max(1 / self._fps, sum(other.cpu_seconds for other in self.cameras.values()) / self._cores)
        # A frame comes a little after its turn. Counting from the turn keeps the rate.
        camera.due_at = max(camera.due_at, camera.taken_at - interval / 2) + interval
        record = as_event(detections | {"type": "picture", "bytes": len(picture.jpeg)}) + picture.jpeg
        for viewer in self._viewers():
            viewer.show(detections["camera"], record)
        for request in camera.requests:
            request.set()
