"""Shares the engine between cameras."""

import asyncio

from sightd.daemon.camera import CameraFeed
from sightd.daemon.capture_protocol import Captured


class Scheduler:
    """Of the cameras with a frame waiting, the one that was served longest ago goes next."""

    def __init__(self) -> None:
        self._queue: list[CameraFeed] = []
        self._frame_came = asyncio.Event()

    def add(self, feed: CameraFeed) -> None:
        self._queue.append(feed)

    def wake(self) -> None:
        self._frame_came.set()

    async def next_frame(self) -> tuple[CameraFeed, Captured]:
        while (feed := next((feed for feed in self._queue if feed.newest), None)) is None:
            self._frame_came.clear()
            await self._frame_came.wait()
        self._queue.remove(feed)
        self._queue.append(feed)
        return feed, feed.take()
