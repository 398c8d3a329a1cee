"""Opens a camera as the daemon would, with the same worker, deadlines and reasons, and watches it briefly."""

import asyncio
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sightd.config.schema import Camera
from sightd.core.errors import SightdError
from sightd.daemon.cameras import capture as feeds
from sightd.daemon.cameras.messages import Captured
from sightd.daemon.configuration import camera_for, resolve_config
from sightd.plugins.registry import SOURCES

_WATCH_SECONDS = 3.0
_LOGIN = re.compile(r"(?is)^[\w+.-]*:.*(@|%40|(pass(word|wd)?|pwd|pw|token|secret|key|auth)\s*(=|%3d))")


def cameras_to_probe(targets: Sequence[str]) -> list[Camera]:
    """Each target is a source, or a configuration that stands for all of its cameras."""
    # This check comes first and does not repeat the URL, so that no error can quote a login.
    if any(_LOGIN.search(target) and not os.path.lexists(target) for target in targets):
        raise SightdError(
            "a URL with a login is refused here, as every user can read a command's arguments; "
            'put the camera in a configuration with "username" and "password", and run "sightd doctor FILE.yaml"'
        )
    cameras: list[Camera] = []
    for target in targets:
        if "://" not in target and target.lower().endswith((".yaml", ".yml")):
            cameras += resolve_config(Path(target)).config.cameras
        else:
            # Some cameras take the password in the URL's path.
            cameras.append(replace(camera_for(target), name=re.sub(r"(://[^/?#]*).*", r"\1", target, flags=re.S)))
    return cameras


async def probe(camera: Camera) -> dict[str, Any]:
    frames, failure, damaged = await _watch(replace(camera, settings=replace(camera.settings, fps=None)))
    section = {"section": "probe", "ok": not failure, "camera": camera.name, "source": camera.source.name}
    if failure:
        return section | {"reason": failure}
    layout = frames[-1].format
    width, height = layout.upright_size
    rate = None if SOURCES.load(camera.source.name).pace == "stills" else _rate(frames)
    return section | {"width": width, "height": height, "format": layout.pixels, "fps": rate, "damaged": damaged}


async def _watch(camera: Camera) -> tuple[list[Captured], str | None, int]:
    frames: list[Captured] = []
    ready, enough = asyncio.Event(), asyncio.Event()
    ready.set()

    def on_state(feed: feeds.CameraFeed) -> None:
        if feed.state != "online":
            enough.set()

    def on_frame() -> None:
        frames.append(feed.take())
        feed.release(frames[-1])
        if frames[-1].monotonic_time - frames[0].monotonic_time >= _WATCH_SECONDS:
            enough.set()

    feed = feeds.CameraFeed(camera, on_state, on_frame)
    # The report says it all.
    feeds.log.setLevel(logging.ERROR)
    tasks = [asyncio.create_task(feed.run(ready)), asyncio.create_task(enough.wait())]
    try:
        finished, _ = await asyncio.wait(tasks, timeout=_deadline(camera), return_when=asyncio.FIRST_COMPLETED)
        for task in finished:
            task.result()
        return frames, feed.reason or (None if frames else "it gave no frame"), feed.damaged
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        feeds.log.setLevel(logging.NOTSET)
        for slot in feed.slots:
            os.close(slot)


def _deadline(camera: Camera) -> float:
    """For a file, which has no frame deadline of its own. A camera's comes sooner."""
    return 60 + _WATCH_SECONDS + 3 * camera.settings.timeout


def _rate(frames: list[Captured]) -> float | None:
    """Without the first third of the time, in which a stream catches up on what its server had buffered."""
    start, last = frames[0].monotonic_time, frames[-1]
    first = [frame for frame in frames if frame.monotonic_time <= start + (last.monotonic_time - start) / 3][-1]
    seconds = last.monotonic_time - first.monotonic_time
    return round((last.index - first.index) / seconds, 2) if seconds else None
