"""Tries whether video files play. Unlike a camera, a bad file will not come online later."""

import contextlib
from collections.abc import Iterable
from functools import partial

from sightd.config.schema import Camera, Config
from sightd.core.errors import ConfigError, DeviceError, SightdError
from sightd.daemon.ipc.function_worker import FunctionWorker
from sightd.plugins.registry import SOURCES
from sightd.plugins.sources.address import blame_source


def check_recordings(cameras: Iterable[Camera]) -> None:
    problems = []
    for camera in cameras:
        source = SOURCES.load(camera.source.name)(camera.address, camera.source.options)
        if source.pace == "recording":
            try:
                with blame_source(camera.source.name), contextlib.closing(source.frames()) as frames:
                    next(frames, None)
            except SightdError as error:
                problems.append(f"{camera.source_place}: {error}")
    if problems:
        raise ConfigError("\n".join(problems))


async def check_new_videos(old: Config, new: Config) -> None:
    """In a worker, so that the supervisor stays free of FFmpeg."""
    known = [(camera.source, camera.address) for camera in old.cameras]
    added = (camera for camera in new.cameras if (camera.source, camera.address) not in known)
    if cameras := [camera for camera in added if SOURCES.load(camera.source.name).pace == "recording"]:
        try:
            async with contextlib.aclosing(FunctionWorker()) as worker:
                await worker.call(partial(check_recordings, cameras))
        except DeviceError as error:
            raise SightdError(f"the new video files could not be tried: {error}") from None
