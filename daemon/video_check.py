"""Tries whether video files play. The supervisor runs this as a worker, and so stays free of FFmpeg."""

import contextlib
from collections.abc import Iterable

from sightd.config.schema import Camera
from sightd.core.errors import ConfigError, SightdError
from sightd.daemon.ipc.channel import Channel, serve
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


def _check(channel: Channel) -> None:
    cameras = channel.receive()
    assert isinstance(cameras, list)
    check_recordings(cameras)
    channel.send(None)


if __name__ == "__main__":
    serve(_check)
